// Dot products of the bytes in words.
#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>

#include "target/cpu/emitter.h"

namespace supple::cpu {

namespace intrinsic = llvm::Intrinsic;

llvm::Value* Emitter::emit_byte_dot(const Expr& dot, llvm::Value* total) {
  llvm::Value* a = emit(dot->operands[0]);
  llvm::Value* b = emit(dot->operands[1]);
  const int lanes = dot->lanes;
  const bool is_mixed = dot->op != ScalarOp::DotSigned;
  const bool is_native = lanes == machine_.lanes() && is_mixed == (machine_.architecture == "x86-64");
  const auto by_width = [&](intrinsic::ID narrow, intrinsic::ID middle, intrinsic::ID wide) {
    return std::array{narrow, middle, wide}[lanes / 8];
  };
  llvm::Type* bytes = type_of(DType::I8, 4 * lanes);
  if (is_native && machine_.dots_bytes) {
    const intrinsic::ID id =
        is_mixed ? by_width(intrinsic::x86_avx512_vpdpbusd_128, intrinsic::x86_avx512_vpdpbusd_256,
                            intrinsic::x86_avx512_vpdpbusd_512)
                 : intrinsic::aarch64_neon_sdot;
    return ir_.CreateIntrinsic(total->getType(), id,
                               {total, ir_.CreateBitCast(a, bytes), ir_.CreateBitCast(b, bytes)});
  }
  // x86 multiplies pairs of 16-bit numbers and adds them. Its instruction for bytes saturates, unless they
  // are small.
  const auto add_pairs = [&](llvm::Value* left, llvm::Value* right) {
    return ir_.CreateIntrinsic(total->getType(),
                               by_width(intrinsic::x86_sse2_pmadd_wd, intrinsic::x86_avx2_pmadd_wd,
                                        intrinsic::x86_avx512_pmaddw_d_512),
                               {left, right});
  };
  if (is_native && dot->op == ScalarOp::DotSmall && machine_.favours_small_bytes()) {
    llvm::Type* halves = type_of(DType::I16, 2 * lanes);
    const intrinsic::ID id =
        lanes == 8 ? intrinsic::x86_avx2_pmadd_ub_sw : intrinsic::x86_avx512_pmaddubs_w_512;
    llvm::Value* pairs =
        ir_.CreateIntrinsic(halves, id, {ir_.CreateBitCast(a, bytes), ir_.CreateBitCast(b, bytes)});
    return ir_.CreateAdd(total, add_pairs(pairs, llvm::ConstantInt::get(halves, 1)));
  }
  const bool in_pairs = is_native && is_mixed;
  const int bits = in_pairs ? 16 : 32;
  llvm::Type* type = in_pairs ? type_of(DType::I16, 2 * lanes) : a->getType();
  for (int first = 0; first < bits; first += 8) {
    const auto byte_of = [&](llvm::Value* word, bool is_signed) {
      llvm::Value* high = ir_.CreateShl(ir_.CreateBitCast(word, type), bits - 8 - first);
      return is_signed ? ir_.CreateAShr(high, bits - 8) : ir_.CreateLShr(high, bits - 8);
    };
    llvm::Value* left = byte_of(a, !is_mixed);
    llvm::Value* right = byte_of(b, true);
    total = ir_.CreateAdd(total, in_pairs ? add_pairs(left, right) : ir_.CreateMul(left, right));
  }
  return total;
}

}  // namespace supple::cpu

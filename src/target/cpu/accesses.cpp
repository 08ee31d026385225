// Loads and stores. A gather or a scatter takes its lanes one by one, so whole vectors and shuffles stand in
// for it where the elements lie close together.
#include <llvm/IR/IntrinsicsX86.h>

#include <algorithm>

#include "target/cpu/emitter.h"

namespace supple::cpu {
namespace {

bool is_short(const Dim& stride) {
  return stride.is_constant() && stride.constant_term() > 1 &&
         stride.constant_term() <= Machine::kLongestShortStride;
}

/// Where the vector of that number starts, among those that cover `lanes` elements `stride` apart. The last
/// ends with the last element.
int start_of(int number, int lanes, int stride) {
  return std::min(number * lanes, (stride - 1) * (lanes - 1));
}

/// For each element of that vector, its lane among the strided ones, or `lanes` if it lies between them.
std::vector<int> lanes_within(int start, int lanes, int stride) {
  std::vector<int> picks;
  for (int at = start; at < start + lanes; ++at) picks.push_back(at % stride == 0 ? at / stride : lanes);
  return picks;
}

}  // namespace

llvm::Value* Emitter::address_of(const std::string& buffer, const Expr& offset) {
  const Pointer& base = buffers_.at(buffer);
  llvm::Type* element = memory_type(base.dtype);
  const Dim* direct = as_dim(offset);
  if (direct == nullptr) return ir_.CreateGEP(element, base.address, emit(offset));
  // The constant goes last, where it becomes part of the instruction.
  llvm::Value* moved = ir_.CreateGEP(element, base.address, emit(*direct - direct->constant_term()));
  return ir_.CreateGEP(element, moved, ir_.getInt64(direct->constant_term()));
}

llvm::Value* Emitter::lane_addresses(llvm::Value* first, DType dtype, const Dim& stride, int lanes) {
  llvm::Value* steps = ir_.CreateMul(ir_.CreateStepVector(type_of(DType::I64, lanes)),
                                     ir_.CreateVectorSplat(lanes, emit(stride)));
  return ir_.CreateGEP(memory_type(dtype), first, steps);
}

llvm::Value* Emitter::load_strided(llvm::Value* first, DType dtype, int lanes, int stride,
                                   llvm::Value* mask) {
  llvm::Type* type = memory_type(dtype, lanes);
  const llvm::Align alignment(size_of(dtype));
  llvm::Value* result = llvm::Constant::getNullValue(type);
  for (int number = 0; number < stride; ++number) {
    const int start = start_of(number, lanes, stride);
    llvm::Value* address = ir_.CreateConstGEP1_64(memory_type(dtype), first, start);
    llvm::Value* part = nullptr;
    if (mask == nullptr) {
      part = ir_.CreateAlignedLoad(type, address, alignment);
    } else {
      llvm::Value* own = ir_.CreateShuffleVector(mask, llvm::Constant::getNullValue(mask->getType()),
                                                 lanes_within(start, lanes, stride));
      part = ir_.CreateMaskedLoad(type, address, alignment, own, llvm::Constant::getNullValue(type));
    }
    std::vector<int> picks;
    for (int lane = 0; lane < lanes; ++lane) {
      const int at = (lane * stride) - start;
      picks.push_back(at >= 0 && at < lanes ? lanes + at : lane);
    }
    result = ir_.CreateShuffleVector(result, part, picks);
  }
  return result;
}

void Emitter::store_strided(llvm::Value* value, llvm::Value* first, DType dtype, int lanes, int stride,
                            llvm::Value* mask) {
  llvm::Type* flags = type_of(DType::Bool, lanes);
  for (int number = 0; number < stride; ++number) {
    const int start = start_of(number, lanes, stride);
    const std::vector<int> picks = lanes_within(start, lanes, stride);
    llvm::Value* own =
        ir_.CreateShuffleVector(mask != nullptr ? mask : llvm::Constant::getAllOnesValue(flags),
                                llvm::Constant::getNullValue(flags), picks);
    ir_.CreateMaskedStore(ir_.CreateShuffleVector(value, value, picks),
                          ir_.CreateConstGEP1_64(memory_type(dtype), first, start),
                          llvm::Align(size_of(dtype)), own);
  }
}

llvm::Value* Emitter::load_if_near(const Expr& load, llvm::Value* mask,
                                   const std::function<llvm::Value*()>& otherwise) {
  const int lanes = load->lanes;
  const auto spread = [&](llvm::Value* scalar) { return ir_.CreateVectorSplat(lanes, scalar); };
  // What all lanes share is kept apart, so that a loop which changes only that need not repeat the rest.
  const Expr& offset = load->operands[0];
  const bool is_shifted = offset->kind == ExprKind::Apply && offset->op == ScalarOp::Add &&
                          offset->operands[1]->kind == ExprKind::Splat;
  llvm::Value* shared = is_shifted ? emit(offset->operands[1]->operands[0]) : ir_.getInt64(0);
  llvm::Value* offsets = emit(is_shifted ? offset->operands[0] : offset);
  llvm::Value* first = ir_.CreateExtractElement(offsets, std::uint64_t{0});
  llvm::Value* apart = ir_.CreateSub(offsets, spread(first));
  if (mask != nullptr) apart = ir_.CreateSelect(mask, apart, spread(ir_.getInt64(0)));
  // A few may lie before the first, as they do where padding is reflected.
  const int slack = lanes / 4;
  llvm::Value* shifted = ir_.CreateAdd(apart, spread(ir_.getInt64(slack)));
  llvm::Value* is_near = ir_.CreateAndReduce(ir_.CreateICmpULT(shifted, spread(ir_.getInt64(lanes + slack))));
  if (mask != nullptr) is_near = ir_.CreateAnd(is_near, ir_.CreateExtractElement(mask, std::uint64_t{0}));
  const auto permuted = [&]() -> llvm::Value* {
    llvm::Type* words = type_of(DType::I32, lanes);
    llvm::Value* places = ir_.CreateTrunc(apart, words);
    llvm::Value* least = ir_.CreateIntMinReduce(places, /*IsSigned=*/true);
    llvm::Value* span = ir_.CreateSub(ir_.CreateIntMaxReduce(places, /*IsSigned=*/true), least);
    return branch(
        ir_.CreateICmpULT(span, ir_.getInt32(lanes)),
        [&] {
          llvm::Type* reals = type_of(DType::F32, lanes);
          llvm::Value* start =
              ir_.CreateAdd(shared, ir_.CreateAdd(first, ir_.CreateSExt(least, ir_.getInt64Ty())));
          llvm::Value* window = ir_.CreateMaskedLoad(
              reals, ir_.CreateGEP(ir_.getFloatTy(), buffers_.at(load->name).address, start),
              llvm::Align(sizeof(float)), ir_.CreateICmpULE(ir_.CreateStepVector(words), spread(span)),
              llvm::Constant::getNullValue(reals));
          llvm::Value* value = ir_.CreateIntrinsic(
              lanes == 16 ? llvm::Intrinsic::x86_avx512_permvar_sf_512 : llvm::Intrinsic::x86_avx2_permps,
              {window, ir_.CreateSub(places, spread(least))});
          if (mask != nullptr) value = ir_.CreateSelect(mask, value, llvm::Constant::getNullValue(reals));
          return ir_.CreateBitCast(value, memory_type(load->dtype, lanes));
        },
        otherwise);
  };
  return branch(is_near, permuted, otherwise);
}

llvm::Value* Emitter::emit_load(const Expr& expr) {
  llvm::Type* type = memory_type(expr->dtype, expr->lanes);
  llvm::Value* zero = llvm::Constant::getNullValue(type);
  llvm::Value* address = address_of(expr->name, expr->operands[0]);
  llvm::Value* mask = expr->operands.size() > 1 ? emit(expr->operands[1]) : nullptr;
  const llvm::Align alignment(size_of(expr->dtype));
  const auto contiguous = [&]() -> llvm::Value* {
    if (mask == nullptr) return ir_.CreateAlignedLoad(type, address, alignment);
    return ir_.CreateMaskedLoad(type, address, alignment, mask, zero);
  };
  const auto gathered = [&]() -> llvm::Value* {
    llvm::Value* addresses =
        expr->operands[0]->lanes > 1 ? address : lane_addresses(address, expr->dtype, expr->dim, expr->lanes);
    return ir_.CreateMaskedGather(type, addresses, alignment, mask, zero);
  };
  llvm::Value* value = nullptr;
  if (expr->lanes == 1 || (expr->operands[0]->lanes == 1 && expr->dim == 1)) {
    value = contiguous();
  } else if (expr->operands[0]->lanes == 1 && expr->dim == -1 && mask == nullptr) {
    address = ir_.CreateGEP(memory_type(expr->dtype), address, ir_.getInt64(1 - expr->lanes));
    value = ir_.CreateVectorReverse(contiguous());
  } else if (expr->operands[0]->lanes == 1 && is_short(expr->dim)) {
    value =
        load_strided(address, expr->dtype, expr->lanes, static_cast<int>(expr->dim.constant_term()), mask);
  } else if (expr->operands[0]->lanes == machine_.lanes() && machine_.permutes() &&
             size_of(expr->dtype) == 4) {
    value = load_if_near(expr, mask, gathered);
  } else if (expr->dim.is_constant()) {
    value = gathered();
  } else {
    // A broadcast that is decided at run time: nearly always there is none, and the stride is 1.
    value = branch(ir_.CreateICmpEQ(emit(expr->dim), ir_.getInt64(1)), contiguous, gathered);
  }
  return expr->dtype == DType::Bool ? ir_.CreateICmpNE(value, zero) : value;
}

void Emitter::emit_store(const loop::Stmt& stmt) {
  const DType dtype = stmt.value->dtype;
  const int lanes = stmt.value->lanes;
  llvm::Value* value = ir_.CreateZExtOrBitCast(emit(stmt.value), memory_type(dtype, lanes));
  llvm::Value* address = address_of(stmt.name, stmt.offset);
  llvm::Value* mask = stmt.condition ? emit(stmt.condition) : nullptr;
  const llvm::Align alignment(size_of(dtype));
  if (stmt.offset->lanes > 1) {
    ir_.CreateMaskedScatter(value, address, alignment, mask);
  } else if (lanes > 1 && is_short(stmt.stride) && machine_.masks_stores()) {
    store_strided(value, address, dtype, lanes, static_cast<int>(stmt.stride.constant_term()), mask);
  } else if (lanes > 1 && stmt.stride != 1) {
    ir_.CreateMaskedScatter(value, lane_addresses(address, dtype, stmt.stride, lanes), alignment, mask);
  } else if (mask != nullptr) {
    ir_.CreateMaskedStore(value, address, alignment, mask);
  } else {
    ir_.CreateAlignedStore(value, address, alignment);
  }
}

}  // namespace supple::cpu

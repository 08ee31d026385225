#include <llvm/IR/IntrinsicsX86.h>

#include <algorithm>
#include <array>

#include "abi/abi.h"
#include "base/error.h"
#include "target/cpu/emitter.h"

namespace supple::cpu {
namespace {

namespace intrinsic = llvm::Intrinsic;

#define SUPPLE_NAME(function) std::string_view(#function),
constexpr std::array kLibraryFunctions = {SUPPLE_MATH_FUNCTIONS(SUPPLE_NAME, SUPPLE_NAME)};
#undef SUPPLE_NAME

bool is_byte_dot(const Expr& expr) { return expr->kind == ExprKind::Apply && supple::is_byte_dot(expr->op); }

llvm::Type* with_lanes(llvm::Type* type, int lanes) {
  return lanes == 1 ? type : llvm::FixedVectorType::get(type, lanes);
}

}  // namespace

llvm::Type* Emitter::type_of(DType dtype, int lanes) {
  return dtype == DType::Bool ? with_lanes(ir_.getInt1Ty(), lanes) : memory_type(dtype, lanes);
}

llvm::Type* Emitter::memory_type(DType dtype, int lanes) {
  SUPPLE_CHECK(dtype != DType::BF16, "bfloat16 has not been widened");
  if (dtype == DType::F16) return with_lanes(ir_.getHalfTy(), lanes);
  if (!is_float(dtype)) return with_lanes(ir_.getIntNTy(8 * size_of(dtype)), lanes);
  return with_lanes(dtype == DType::F32 ? ir_.getFloatTy() : ir_.getDoubleTy(), lanes);
}

llvm::Value* Emitter::emit_check(const Expr& expr) {
  std::vector<llvm::Value*> operands;
  for (const Expr& operand : expr->operands) operands.push_back(emit(operand));
  const bool is_vector = expr->lanes > 1;
  llvm::Value* failed = ir_.CreateNot(operands[0]);
  if (is_vector) failed = ir_.CreateBitCast(failed, ir_.getIntNTy(expr->lanes));
  return_unless(ir_.CreateIsNull(failed), expr->number + 1, [&] {
    llvm::Value* lane =
        is_vector ? ir_.CreateBinaryIntrinsic(intrinsic::cttz, failed, ir_.getTrue()) : nullptr;
    for (size_t i = 2; i < operands.size(); ++i) {
      ir_.CreateStore(is_vector ? ir_.CreateExtractElement(operands[i], lane) : operands[i],
                      field(worker(), offsetof(abi::Worker, failure_sizes) + ((i - 2) * sizeof(abi::Word))));
    }
  });
  return operands[1];
}

llvm::Value* Emitter::call_library(std::string_view name, const std::vector<llvm::Value*>& x) {
  const auto* found = std::ranges::find(kLibraryFunctions, name);
  SUPPLE_CHECK(found != kLibraryFunctions.end(), "no code for " + std::string(name));
  llvm::Type* real = ir_.getDoubleTy();
  llvm::FunctionType* signature = llvm::FunctionType::get(real, {ir_.getInt64Ty(), real, real}, false);
  llvm::Value* library = ir_.CreateLoad(ir_.getPtrTy(), field(worker(), offsetof(abi::Worker, math)));
  const auto call = [&](llvm::Value* a, llvm::Value* b) {
    llvm::Value* number = ir_.getInt64(found - kLibraryFunctions.begin());
    return ir_.CreateFPCast(
        ir_.CreateCall(signature, library, {number, ir_.CreateFPCast(a, real), ir_.CreateFPCast(b, real)}),
        a->getType());
  };
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(x[0]->getType());
  if (vector == nullptr) return call(x.front(), x.back());
  llvm::Value* result = x[0];
  for (unsigned lane = 0; lane < vector->getNumElements(); ++lane) {
    result = ir_.CreateInsertElement(
        result, call(ir_.CreateExtractElement(x.front(), lane), ir_.CreateExtractElement(x.back(), lane)),
        lane);
  }
  return result;
}

llvm::Value* Emitter::emit_float_operation(ScalarOp op, const std::vector<llvm::Value*>& x) {
  const auto rounding = [&](intrinsic::ID id, std::string_view name) {
    return machine_.rounds ? ir_.CreateUnaryIntrinsic(id, x[0]) : call_library(name, x);
  };
  switch (op) {
    case ScalarOp::Add: return ir_.CreateFAdd(x[0], x[1]);
    case ScalarOp::Sub: return ir_.CreateFSub(x[0], x[1]);
    case ScalarOp::Mul: return ir_.CreateFMul(x[0], x[1]);
    case ScalarOp::Div: return ir_.CreateFDiv(x[0], x[1]);
    case ScalarOp::Rem: return call_library("fmod", x);
    case ScalarOp::Neg: return ir_.CreateFNeg(x[0]);
    case ScalarOp::Abs: return ir_.CreateUnaryIntrinsic(intrinsic::fabs, x[0]);
    case ScalarOp::Sqrt: return ir_.CreateUnaryIntrinsic(intrinsic::sqrt, x[0]);
    case ScalarOp::Floor: return rounding(intrinsic::floor, "floor");
    case ScalarOp::Ceil: return rounding(intrinsic::ceil, "ceil");
    case ScalarOp::Round: return rounding(intrinsic::roundeven, "nearbyint");
    case ScalarOp::Scale:
      // Every lane, in the present rounding mode.
      return ir_.CreateIntrinsic(intrinsic::x86_avx512_mask_scalef_ps_512,
                                 {x[0], x[1], x[0], ir_.getInt16(0xffff), ir_.getInt32(4)});
    case ScalarOp::MulAdd: return ir_.CreateIntrinsic(intrinsic::fmuladd, {x[0]->getType()}, x);
    case ScalarOp::Equal: return ir_.CreateFCmpOEQ(x[0], x[1]);
    case ScalarOp::Less: return ir_.CreateFCmpOLT(x[0], x[1]);
    case ScalarOp::LessEqual: return ir_.CreateFCmpOLE(x[0], x[1]);
    default: return call_library(info(op).name, x);
  }
}

/// No vector instruction divides integers. But a float with a bit more than they have never rounds their
/// quotient up to a whole number, and most integers are small.
llvm::Value* Emitter::divide(llvm::Value* a, llvm::Value* b, bool is_signed) {
  llvm::Type* type = a->getType();
  const auto plainly = [&] { return is_signed ? ir_.CreateSDiv(a, b) : ir_.CreateUDiv(a, b); };
  if (!type->isVectorTy() || llvm::isa<llvm::Constant>(b)) return plainly();
  const auto in_floats = [&] {
    llvm::Type* words = type->getWithNewType(ir_.getInt32Ty());
    const auto real = [&](llvm::Value* x) {
      return ir_.CreateSIToFP(ir_.CreateIntCast(x, words, is_signed), type->getWithNewType(ir_.getFloatTy()));
    };
    llvm::Value* dividend = real(a);
    return ir_.CreateIntCast(ir_.CreateFPToSI(ir_.CreateFDiv(dividend, real(b)), words), type, is_signed);
  };
  if (type->getScalarSizeInBits() <= 16) return in_floats();
  const auto size = [&](llvm::Value* x) {
    return is_signed ? ir_.CreateBinaryIntrinsic(intrinsic::abs, x, ir_.getFalse()) : x;
  };
  llvm::Value* sizes = size(a);
  llvm::Value* are_small =
      ir_.CreateICmpULT(ir_.CreateOr(sizes, size(b)), llvm::ConstantInt::get(type, 1 << 23));
  return branch(ir_.CreateAndReduce(are_small), in_floats, plainly);
}

llvm::Value* Emitter::emit_integer_operation(ScalarOp op, const std::vector<llvm::Value*>& x,
                                             bool is_signed) {
  llvm::Type* type = x[0]->getType();
  const auto number = [&](int64_t value) { return llvm::ConstantInt::get(type, value, value < 0); };
  const int64_t bits = type->getScalarSizeInBits();
  // The instruction traps on a divisor of 0, which masked lanes hold, and on the least integer over -1.
  const auto quotient = [&] {
    llvm::Value* divisor = ir_.CreateSelect(ir_.CreateICmpEQ(x[1], number(0)), number(1), x[1]);
    if (!is_signed) return divide(x[0], divisor, false);
    llvm::Value* negates = ir_.CreateICmpEQ(x[1], number(-1));
    return ir_.CreateSelect(negates, ir_.CreateNeg(x[0]),
                            divide(x[0], ir_.CreateSelect(negates, number(1), divisor), true));
  };
  const auto unless_shifted_out = [&](llvm::Value* shifted) {
    return ir_.CreateSelect(ir_.CreateICmpULE(x[1], number(bits - 1)), shifted, number(0));
  };
  switch (op) {
    case ScalarOp::Add: return ir_.CreateAdd(x[0], x[1]);
    case ScalarOp::Sub: return ir_.CreateSub(x[0], x[1]);
    case ScalarOp::Mul: return ir_.CreateMul(x[0], x[1]);
    case ScalarOp::Div: return quotient();
    case ScalarOp::Rem: return ir_.CreateSub(x[0], ir_.CreateMul(quotient(), x[1]));
    case ScalarOp::Min:
      return ir_.CreateBinaryIntrinsic(is_signed ? intrinsic::smin : intrinsic::umin, x[0], x[1]);
    case ScalarOp::Max:
      return ir_.CreateBinaryIntrinsic(is_signed ? intrinsic::smax : intrinsic::umax, x[0], x[1]);
    case ScalarOp::Neg: return ir_.CreateNeg(x[0]);
    case ScalarOp::Abs:
      return is_signed ? ir_.CreateBinaryIntrinsic(intrinsic::abs, x[0], ir_.getFalse()) : x[0];
    case ScalarOp::Equal: return ir_.CreateICmpEQ(x[0], x[1]);
    case ScalarOp::Less: return is_signed ? ir_.CreateICmpSLT(x[0], x[1]) : ir_.CreateICmpULT(x[0], x[1]);
    case ScalarOp::LessEqual:
      return is_signed ? ir_.CreateICmpSLE(x[0], x[1]) : ir_.CreateICmpULE(x[0], x[1]);
    case ScalarOp::And: return ir_.CreateAnd(x[0], x[1]);
    case ScalarOp::Or: return ir_.CreateOr(x[0], x[1]);
    case ScalarOp::Xor: return ir_.CreateXor(x[0], x[1]);
    case ScalarOp::Not: return ir_.CreateNot(x[0]);
    case ScalarOp::ShiftLeft: return unless_shifted_out(ir_.CreateShl(x[0], x[1]));
    case ScalarOp::ShiftRight:
      if (!is_signed) return unless_shifted_out(ir_.CreateLShr(x[0], x[1]));
      return ir_.CreateAShr(x[0], ir_.CreateBinaryIntrinsic(intrinsic::umin, x[1], number(bits - 1)));
    default: SUPPLE_BUG("no integer code for " + std::string(info(op).name));
  }
}

llvm::Value* Emitter::emit_cast(llvm::Value* value, DType from, DType to, int lanes) {
  llvm::Type* type = type_of(to, lanes);
  if (to == DType::Bool) {
    llvm::Value* zero = llvm::Constant::getNullValue(value->getType());
    return is_float(from) ? ir_.CreateFCmpUNE(value, zero) : ir_.CreateICmpNE(value, zero);
  }
  if (is_float(to)) {
    if (is_float(from)) return ir_.CreateFPCast(value, type);
    return is_signed(from) ? ir_.CreateSIToFP(value, type) : ir_.CreateUIToFP(value, type);
  }
  if (!is_float(from)) return ir_.CreateIntCast(value, type, is_signed(from));
  // As `convert` defines it.
  llvm::Type* wide = type_of(size_of(to) == 8 || to == DType::U32 ? DType::I64 : DType::I32, lanes);
  if (wide->getScalarSizeInBits() == 32 && machine_.architecture == "x86-64") {
    // LLVM would take the saturating form apart, lane by lane.
    const auto real = [&](double number) { return llvm::ConstantFP::get(value->getType(), number); };
    const double most = from == DType::F32 ? 0x1p31 - 128 : 0x1p31 - 1;
    llvm::Value* bounded = ir_.CreateSelect(ir_.CreateFCmpOGT(value, real(-0x1p31)), value, real(-0x1p31));
    llvm::Value* whole =
        ir_.CreateSelect(ir_.CreateFCmpOGT(value, real(most)), llvm::ConstantInt::get(wide, INT32_MAX),
                         ir_.CreateFPToSI(bounded, wide));
    return ir_.CreateTruncOrBitCast(
        ir_.CreateSelect(ir_.CreateFCmpORD(value, value), whole, llvm::Constant::getNullValue(wide)), type);
  }
  const intrinsic::ID saturating = to == DType::U64 ? intrinsic::fptoui_sat : intrinsic::fptosi_sat;
  return ir_.CreateTruncOrBitCast(ir_.CreateIntrinsic(saturating, {wide, value->getType()}, {value}), type);
}

llvm::Value* Emitter::emit_operation(const Expr& expr) {
  if (is_byte_dot(expr))
    return emit_byte_dot(expr, llvm::Constant::getNullValue(type_of(expr->dtype, expr->lanes)));
  if (expr->op == ScalarOp::Add && is_byte_dot(expr->operands[1]))
    return emit_byte_dot(expr->operands[1], emit(expr->operands[0]));
  std::vector<llvm::Value*> x;
  for (const Expr& operand : expr->operands) x.push_back(emit(operand));
  const DType operand = expr->operands.back()->dtype;
  if (expr->op == ScalarOp::Select) return ir_.CreateSelect(x[0], x[1], x[2]);
  if (expr->op == ScalarOp::Cast) return emit_cast(x[0], operand, expr->dtype, expr->lanes);
  if (expr->op == ScalarOp::Bitcast) return ir_.CreateBitCast(x[0], type_of(expr->dtype, expr->lanes));
  return is_float(operand) ? emit_float_operation(expr->op, x)
                           : emit_integer_operation(expr->op, x, is_signed(operand));
}

llvm::Value* Emitter::compute(const Expr& expr) {
  llvm::Type* type = type_of(expr->dtype, expr->lanes);
  const std::vector<Expr>& operands = expr->operands;
  switch (expr->kind) {
    case ExprKind::Constant:
      if (is_float(expr->dtype)) return llvm::ConstantFP::get(type, expr->value.real);
      return llvm::ConstantInt::get(type, expr->value.integer, is_signed(expr->dtype));
    case ExprKind::Index: return emit(expr->dim);
    case ExprKind::Apply: return emit_operation(expr);
    case ExprKind::Guard:
      return branch(emit(operands[0]), [&] { return emit(operands[1]); }, [&] { return emit(operands[2]); });
    case ExprKind::Check: return emit_check(expr);
    case ExprKind::Variable: return ir_.CreateLoad(type, variables_.at(expr->name));
    case ExprKind::Load: return emit_load(expr);
    case ExprKind::Splat: return ir_.CreateVectorSplat(expr->lanes, emit(operands[0]));
    case ExprKind::Ramp: return ir_.CreateStepVector(type);
    case ExprKind::Shuffle: {
      llvm::Value* first = emit(operands[0]);
      return expr->lanes == 1 ? ir_.CreateExtractElement(first, expr->picks[0])
                              : ir_.CreateShuffleVector(first, emit(operands[1]), expr->picks);
    }
    default: SUPPLE_BUG("an expression has not been lowered");
  }
}

llvm::Value* Emitter::emit(const Expr& expr) {
  if (const auto found = known_.find(expr.get()); found != known_.end()) return found->second;
  llvm::Value* value = compute(expr);
  return known_[expr.get()] = value;
}

}  // namespace supple::cpu

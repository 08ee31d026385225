#include "loop/widen_halves.h"

#include <algorithm>
#include <unordered_map>

namespace supple::loop {
namespace {

Expr word(std::uint32_t value) { return literal(Scalar::of_integer(value), DType::U32); }
Expr bits_of(const Expr& real) { return operation(ScalarOp::Bitcast, {real}, DType::U32); }
Expr real_of(const Expr& bits) { return operation(ScalarOp::Bitcast, {bits}, DType::F32); }
Expr masked(const Expr& bits, std::uint32_t mask) { return operation(ScalarOp::And, {bits, word(mask)}); }
Expr merged(const Expr& a, const Expr& b) { return operation(ScalarOp::Or, {a, b}); }
Expr left(const Expr& bits, int count) { return operation(ScalarOp::ShiftLeft, {bits, word(count)}); }
Expr right(const Expr& bits, int count) { return operation(ScalarOp::ShiftRight, {bits, word(count)}); }

/// Drops the low `count` bits, rounding to nearest even.
Expr round_off(const Expr& bits, int count) {
  return right(bits + word((1U << (count - 1)) - 1) + masked(right(bits, count), 1), count);
}

constexpr std::uint32_t kInfinity = 0x7f800000;
/// The difference between the exponent biases of float32 and float16, in float32's exponent field.
constexpr std::uint32_t kRebias = 112U << 23;

Expr decode_bits(const Expr& stored, DType half) {
  const Expr bits = cast(stored, DType::U32);
  if (half == DType::BF16) return real_of(left(bits, 16));
  const Expr magnitude = masked(bits, 0x7fff);
  const Expr subnormal =
      bits_of(cast(cast(magnitude, DType::I32), DType::F32) * literal(0x1p-24, DType::F32));
  const Expr normal =
      left(magnitude, 13) + select(less(magnitude, word(0x7c00)), word(kRebias), word(2 * kRebias));
  return real_of(
      merged(select(less(magnitude, word(0x400)), subnormal, normal), left(masked(bits, 0x8000), 16)));
}

Expr encode_bits(const Expr& real, DType half) {
  const Expr bits = bits_of(real);
  const Expr magnitude = masked(bits, 0x7fffffff);
  const Expr is_nan = less(word(kInfinity), magnitude);
  if (half == DType::BF16) return cast(select(is_nan, word(0x7fc0), round_off(bits, 16)), DType::U16);
  // Beside 0.5, a float32's last bit is worth 2^-24, so the addition does the rounding.
  const Expr subnormal = bits_of(real_of(magnitude) + literal(0.5, DType::F32)) - word(126U << 23);
  const Expr normal = operation(ScalarOp::Min, {round_off(magnitude - word(kRebias), 13), word(0x7c00)});
  const Expr finite = select(less(magnitude, word(kRebias + (1U << 23))), subnormal, normal);
  return cast(merged(select(is_nan, word(0x7e00), finite), masked(right(bits, 16), 0x8000)), DType::U16);
}

/// Narrows to float32 so that an inexact result is odd. A second rounding then gives what a single one would.
Expr round_to_odd(const Expr& wide) {
  const Expr narrow = cast(wide, DType::F32);
  const Expr back = cast(narrow, DType::F64);
  const Expr overshot = less(operation(ScalarOp::Abs, {wide}), operation(ScalarOp::Abs, {back}));
  return select(equal(back, wide), narrow,
                real_of(merged(bits_of(narrow) - cast(overshot, DType::U32), word(1))));
}

bool is_exact(ScalarOp op) {
  using enum ScalarOp;
  return op == Min || op == Max || op == Neg || op == Abs || op == Select;
}

class Widener {
 public:
  explicit Widener(bool converts) : converts_(converts) {}

  Expr decode(const Expr& stored, DType half) {
    const Expr real = converts_ && half == DType::F16
                          ? cast(operation(ScalarOp::Bitcast, {stored}, half), DType::F32)
                          : decode_bits(stored, half);
    return decoded_.emplace(std::pair(real.get(), half), std::pair(real, stored)).first->second.first;
  }

  Expr encode(const Expr& real, DType half) const {
    if (const auto found = decoded_.find({real.get(), half}); found != decoded_.end())
      return found->second.second;
    if (!converts_ || half != DType::F16) return encode_bits(real, half);
    return operation(ScalarOp::Bitcast, {cast(real, half)}, DType::U16);
  }

  Expr widen(const Expr& expr) {
    if (const auto found = known_.find(expr.get()); found != known_.end()) return found->second;
    return known_.emplace(expr.get(), compute(expr)).first->second;
  }

 private:
  Expr compute(const Expr& expr) {
    std::vector<Expr> operands;
    for (const Expr& operand : expr->operands) operands.push_back(widen(operand));
    const DType dtype = expr->dtype;
    if (expr->kind == ExprKind::Apply && expr->op == ScalarOp::Bitcast) {
      const DType from = expr->operands[0]->dtype;
      const Expr bits = is_half(from) ? encode(operands[0], from) : operands[0];
      const Expr result = operation(ScalarOp::Bitcast, {bits}, is_half(dtype) ? DType::U16 : dtype);
      return is_half(dtype) ? decode(result, dtype) : result;
    }
    if (!is_half(dtype)) return with_operands(expr, std::move(operands));
    if (expr->kind == ExprKind::Apply) {
      const bool from_wide =
          expr->op == ScalarOp::Cast && size_of(operands[0]->dtype) >= 4 && operands[0]->dtype != DType::F32;
      const Expr result =
          from_wide ? round_to_odd(cast(operands[0], DType::F64)) : operation(expr->op, operands, DType::F32);
      return splat(is_exact(expr->op) ? result : decode(encode(result, dtype), dtype), expr->lanes);
    }
    ExprNode node = *expr.get();
    node.operands = std::move(operands);
    node.dtype = expr->kind == ExprKind::Load ? DType::U16 : DType::F32;
    return expr->kind == ExprKind::Load ? decode(Expr(std::move(node)), dtype) : Expr(std::move(node));
  }

  /// Whether the machine converts float16 itself.
  bool converts_;
  std::unordered_map<const ExprNode*, Expr> known_;
  /// Each decoded value, which this keeps alive, and its bits.
  std::map<std::pair<const ExprNode*, DType>, std::pair<Expr, Expr>> decoded_;
};

void widen(Block& block, bool converts) {
  for (Stmt& stmt : block) {
    const DType stored = stmt.kind == StmtKind::Store ? stmt.value->dtype : DType::F32;
    for (Expr* expr : {&stmt.value, &stmt.offset, &stmt.condition}) {
      if (!*expr) continue;
      Widener widener(converts);
      *expr = widener.widen(*expr);
      if (expr == &stmt.value && is_half(stored)) *expr = widener.encode(*expr, stored);
    }
    widen(stmt.body, converts);
    widen(stmt.otherwise, converts);
  }
}

}  // namespace

void widen_halves(Function& function, const Machine& machine) {
  const auto converts = [](const std::string& feature) { return feature == "f16c" || feature == "neon"; };
  widen(function.body, std::ranges::any_of(machine.features, converts) ||
                           (machine.gpu && machine.gpu->dialect == Gpu::Dialect::Cuda));
  for (Buffer& buffer : function.buffers) {
    if (is_half(buffer.dtype)) buffer.dtype = DType::U16;
  }
}

}  // namespace supple::loop

#include "gradient/composites.h"

#include <algorithm>

#include "gradient/rules.h"
#include "graph/queries.h"
#include "ops/math.h"
#include "ops/normalization.h"
#include "ops/reductions.h"

namespace supple::gradient {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)

Value unstretched(Value value) { return value.as<Broadcast>() != nullptr ? value->operands[0] : value; }

/// The axes, if `value` repeats a reduction of `x` by `op`.
const Integers* reduced_axes(Value value, ScalarOp op, Value x) {
  value = unstretched(value);
  const auto* reduce = value.as<Reduce>();
  return reduce != nullptr && reduce->op == op && value->operands[0] == x ? &reduce->axes : nullptr;
}

/// `x` without what is subtracted from whole rows of it, which changes no softmax.
Value unshifted(Value x, const Integers& axes) {
  if (!is_op(x, ScalarOp::Sub)) return x;
  const Value shift = unstretched(x->operands[1]);
  return std::ranges::all_of(axes, [&](int64_t axis) { return shift.size(axis) == 1; }) ? x->operands[0] : x;
}

std::optional<Shortcut> of_softmax(Value y, Value gradient) {
  const Value powers = y->operands[0];
  Value divisor = y->operands[1];
  if (!is_op(powers, ScalarOp::Exp)) return std::nullopt;
  if (is_op(y, ScalarOp::Mul)) {
    const Value inverse = unstretched(divisor);
    if (!is_op(inverse, ScalarOp::Div) || uniform_number(inverse->operands[0]) != 1) return std::nullopt;
    divisor = inverse->operands[1];
  }
  const Integers* axes = reduced_axes(divisor, ScalarOp::Add, powers);
  if (axes == nullptr) return std::nullopt;
  const Value mean = ops::reduce_sum(times(gradient, y), *axes);
  return Shortcut{unshifted(powers->operands[0], *axes), times(gradient - mean, y)};
}

std::optional<Shortcut> of_log_softmax(Value y, Value gradient) {
  const Value shifted = y->operands[0];
  if (!is_op(shifted, ScalarOp::Sub)) return std::nullopt;
  const Value x = shifted->operands[0];
  const Integers* axes = reduced_axes(shifted->operands[1], ScalarOp::Max, x);
  // Equal nodes are one node, so building it again tells.
  if (axes == nullptr || ops::log_softmax(x, *axes) != y) return std::nullopt;
  return Shortcut{x, gradient - times(ops::reduce_sum(gradient, *axes), ops::exp(y))};
}

}  // namespace

std::optional<Shortcut> find_shortcut(Value result, Value gradient) {
  if (is_half(result.dtype())) return std::nullopt;
  if (is_op(result, ScalarOp::Mul) || is_op(result, ScalarOp::Div)) return of_softmax(result, gradient);
  return is_op(result, ScalarOp::Sub) ? of_log_softmax(result, gradient) : std::nullopt;
}

}  // namespace supple::gradient

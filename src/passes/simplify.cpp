#include "passes/simplify.h"

#include <algorithm>
#include <cmath>

#include "graph/symbolic.h"
#include "ops/basic.h"
#include "passes/views.h"
#include "reference/reference.h"

namespace supple::passes {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)
using Values = std::vector<Value>;

Value power(Value x, double exponent) {
  const Value one = ops::scalar_like(x, 1);
  if (exponent == 1) return x;
  if (exponent == 2) return x * x;
  if (exponent == -1) return one / x;
  // Several roundings in a 16-bit type would show, and its intermediate results overflow early.
  if (is_half(x.dtype())) return {};
  if (exponent == 3) return x * x * x;
  if (exponent == 4) return (x * x) * (x * x);
  if (std::abs(exponent) != 0.5) return {};
  // Unlike sqrt, pow gives +0 for -0 and +inf for -inf.
  const Value lowest = ops::scalar_like(x, -INFINITY);
  const Value root =
      ops::elementwise(ScalarOp::Select, {ops::elementwise(ScalarOp::Equal, {x, lowest}), -x,
                                          ops::elementwise(ScalarOp::Sqrt, {x}) + ops::scalar_like(x, 0)});
  return exponent > 0 ? root : one / root;
}

/// Whether `1 / divisor` is exact in every float type.
bool has_exact_inverse(double divisor) {
  int exponent = 0;
  return std::abs(std::frexp(divisor, &exponent)) == 0.5 && std::abs(exponent) < 14;
}

/// Rules that hold for every value, NaN and signed zeros included. Null if none applies.
Value apply_algebra(ScalarOp op, const Values& x) {
  const std::optional<double> first = uniform_number(x.front());
  const std::optional<double> last = uniform_number(x.back());
  const bool integral = !is_float(x.back().dtype());
  const bool logical = x.back().dtype() == DType::Bool;
  const auto without = [&](double identity) {
    if (last == identity) return x[0];
    return first == identity ? x[1] : Value();
  };
  switch (op) {
    case ScalarOp::Add:
    case ScalarOp::Or: return integral ? without(0) : Value();
    case ScalarOp::Sub: return last == 0 && !std::signbit(*last) ? x[0] : Value();
    case ScalarOp::Mul: return without(1);
    case ScalarOp::And: return logical ? without(1) : Value();
    case ScalarOp::Pow: return last ? power(x[0], *last) : Value();
    case ScalarOp::Select: return first ? x[*first != 0 ? 1 : 2] : Value();
    case ScalarOp::Div:
      if (last == 1) return x[0];
      return !integral && last && has_exact_inverse(*last) ? x[0] * ops::scalar_like(x[0], 1 / *last)
                                                           : Value();
    default: return {};
  }
}

Value add_view(const Primitive& view, Value x) {
  if (const auto* reshape = dynamic_cast<const Reshape*>(&view)) return ops::reshape(x, reshape->shape);
  if (const auto* transpose = dynamic_cast<const Transpose*>(&view))
    return ops::transpose(x, transpose->order);
  if (const auto* broadcast = dynamic_cast<const Broadcast*>(&view))
    return ops::broadcast_to(x, broadcast->shape);
  return {};
}

/// Adds an elementwise node. If its operands are all one view of other values, or uniform, the view goes
/// after it: a broadcast then repeats less work, and arithmetic stays next to the contraction that it can
/// join.
Value add_elementwise(const Elementwise& primitive, Values operands) {
  const auto varying = std::ranges::find_if(operands, [](Value operand) { return !uniform_source(operand); });
  const Value model = varying == operands.end() ? operands[0] : *varying;
  const auto is_same_view = [&](Value operand) {
    return uniform_source(operand) || (same_primitive(*operand->primitive, *model->primitive) &&
                                       operand->operands[0].shape() == model->operands[0].shape());
  };
  const bool is_view =
      model.as<Reshape>() != nullptr || model.as<Transpose>() != nullptr || model.as<Broadcast>() != nullptr;
  if (!is_view || !std::ranges::all_of(operands, is_same_view)) return model.graph().add(primitive, operands);
  for (Value& operand : operands) {
    const Value source = uniform_source(operand);
    operand = source ? ops::broadcast_to(ops::reshape(source, {}), model->operands[0].shape())
                     : operand->operands[0];
  }
  return add_view(*model->primitive, add_elementwise(primitive, operands));
}

Value add_simplified(Graph& into, Value old, Values operands) {
  if (const auto* elementwise = old.as<Elementwise>()) {
    if (const Value simpler = apply_algebra(elementwise->op, operands)) return simpler;
    // Computing before a broadcast could meet a zero divisor that an empty result never would.
    const bool may_fail =
        is_integer(old.dtype()) && (elementwise->op == ScalarOp::Div || elementwise->op == ScalarOp::Rem);
    if (!may_fail) return add_elementwise(*elementwise, operands);
  }
  if (const Value view = operands.empty() ? Value() : add_view(*old->primitive, operands[0])) return view;
  if (const auto* concat = old.as<Concat>()) {
    const Value first = operands[0];
    std::erase_if(operands, [&](Value part) { return part.size(concat->axis) == 0; });
    if (operands.size() <= 1) return operands.empty() ? first : operands[0];
  }
  const Value result = into.add(*old->primitive, operands);
  const auto all_are = [](const auto& items, int64_t value) {
    return std::ranges::all_of(items, [&](const auto& item) { return item == value; });
  };
  const auto* slice = result.as<Slice>();
  const auto* pad = result.as<Pad>();
  const bool keeps_all =
      (slice != nullptr && all_are(slice->steps, 1) && result.shape() == operands[0].shape()) ||
      (pad != nullptr && all_are(pad->before, 0) && all_are(pad->after, 0));
  return keeps_all ? operands[0] : result;
}

/// The constant that a small node computes from small constants, or null. Weights wait for `fold_constants`.
Value fold_small(Value value) {
  const auto is_small = [](Value part) {
    return part->type.count().is_constant() && part->type.count().constant_term() <= kMostSymbolicElements;
  };
  if (value.as<Broadcast>() != nullptr) {
    const Value source = fold_small(value->operands[0]);
    return source ? ops::broadcast_to(source, value.shape()) : Value();
  }
  const auto is_known = [&](Value operand) {
    while (operand->primitive->role() == Role::View && operand->operands.size() == 1 && is_small(operand))
      operand = operand->operands[0];
    return operand.as<Constant>() != nullptr && is_small(operand);
  };
  if (value->operands.empty() || !is_small(value) || !std::ranges::all_of(value->operands, is_known))
    return {};
  const std::optional<Tensor> tensor = reference::constant_value(value);
  return tensor ? ops::constant(value.graph(), tensor->dense()) : Value();
}

}  // namespace

std::unique_ptr<Graph> simplify(const Graph& graph) {
  SymbolicEvaluator evaluator;
  return rewrite(graph, [&](Graph& into, Value old, const Values& operands) {
    if (operands.empty() || old->primitive->defined_size()) return Value();
    const Value result = add_simplified(into, old, operands);
    const std::optional<Integers> shape = constant_shape(result.shape());
    const bool is_computed = result.as<Constant>() == nullptr && !uniform_source(result);
    if (const auto elements = is_computed ? evaluator.elements(result) : std::nullopt; elements && shape) {
      const Value sizes = ops::cast(ops::sizes(into, *shape, *elements), result.dtype());
      const Value folded = fold_small(sizes);
      return folded ? folded : sizes;
    }
    const Value folded = fold_small(result);
    return folded ? folded : result;
  });
}

}  // namespace supple::passes

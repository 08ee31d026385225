#include "passes/unscale_caches.h"

#include <algorithm>
#include <cmath>

#include "ops/basic.h"
#include "passes/views.h"

namespace supple::passes {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)

/// The value that `value` is a view of, or else itself.
Value viewed(Value value) {
  while (value->primitive->role() == Role::View && value->operands.size() == 1) value = value->operands[0];
  return value;
}

/// The same view as `view`, of `source`.
Value view_of(Value source, Value view) {
  return view == viewed(view) ? source
                              : view.graph().add(*view->primitive, {view_of(source, view->operands[0])});
}

/// The factor that a product or quotient applies to its operand `scaled`, if it is one that can move: it
/// shrinks, so that nothing new overflows, but not so far that much could underflow.
std::optional<double> factor_on(Value value, size_t scaled) {
  constexpr double kLeastFactor = 0x1p-16;
  const auto* elementwise = value.as<Elementwise>();
  if (elementwise == nullptr || !is_float(value.dtype()) || is_half(value.dtype())) return std::nullopt;
  const bool divides = elementwise->op == ScalarOp::Div && scaled == 0;
  if (elementwise->op != ScalarOp::Mul && !divides) return std::nullopt;
  const std::optional<Scalar> other = uniform_value(value->operands[1 - scaled]);
  if (!other) return std::nullopt;
  const double factor = divides ? 1 / other->real : other->real;
  return std::abs(factor) <= 1 && std::abs(factor) >= kLeastFactor ? std::optional(factor) : std::nullopt;
}

}  // namespace

std::unique_ptr<Graph> unscale_caches(const Graph& graph) {
  const auto is_cache = [&](Value value) {
    return std::ranges::any_of(
        graph.outputs(), [&](const Output& output) { return output.takes_over && output.value == value; });
  };
  return rewrite(graph, [&](Graph& into, Value old, const std::vector<Value>& operands) {
    if (old.as<Dot>() == nullptr) return Value();
    const Value product = viewed(old->operands[1]);
    for (const size_t scaled : {0, 1}) {
      const std::optional<double> factor = factor_on(product, scaled);
      if (!factor || !is_cache(viewed(product->operands[scaled]))) continue;
      return into.add(Dot(), {operands[0] * ops::scalar_like(operands[0], *factor),
                              view_of(viewed(operands[1])->operands[scaled], operands[1])});
    }
    return Value();
  });
}

}  // namespace supple::passes

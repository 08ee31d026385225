#include "passes/fold_scales.h"

#include <cmath>

#include "graph/queries.h"
#include "ops/basic.h"
#include "passes/fold_constants.h"
#include "reference/reference.h"

namespace supple::passes {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)

/// The finite constant vector along the last axis that `value` broadcasts, or null.
Value channel_vector(Value value) {
  if (value.as<Broadcast>() == nullptr) return {};
  const Value source = value->operands[0];
  if (source->type.count() != value.size(-1) || source.size(-1) != value.size(-1)) return {};
  const std::optional<Tensor> elements = reference::constant_value(source);
  for (int64_t i = 0; elements && i < elements->count(); ++i) {
    if (!std::isfinite(elements->at(i).real)) return {};
  }
  return elements ? source : Value();
}

/// `image * scale` with the scale in the weights, if `image` is a convolution, perhaps with a bias; else
/// null. `old` is the node that `image` replaces.
Value scale_image(Value image, Value old, Value scale, const std::function<bool(Value)>& is_private,
                  const std::vector<bool>& constant) {
  if (!is_private(old)) return {};
  if (is_op(old, ScalarOp::Add) && is_op(image, ScalarOp::Add)) {
    const Value bias = channel_vector(image->operands[1]);
    const Value scaled =
        bias ? scale_image(image->operands[0], old->operands[0], scale, is_private, constant) : Value();
    return scaled ? scaled + bias * scale : Value();
  }
  if (old.as<Reshape>() == nullptr || image.as<Reshape>() == nullptr) return {};
  const Value old_conv = old->operands[0];
  const Value conv = image->operands[0];
  if (old_conv.as<Conv>() == nullptr || conv.as<Conv>() == nullptr || !is_private(old_conv)) return {};
  if (!constant[old_conv->operands[1]->id] || conv.size(-2) * conv.size(-1) != image.size(-1)) return {};
  const Value weight = conv->operands[1];
  Shape shape(weight.rank(), 1);
  shape.front() = weight.size(0);
  shape.back() = weight.size(-1);
  return ops::reshape(
      image.graph().add(*conv->primitive, {conv->operands[0], weight * ops::reshape(scale, shape)}),
      image.shape());
}

}  // namespace

std::unique_ptr<Graph> fold_scales(const Graph& graph) {
  std::vector<size_t> uses;
  for (const std::vector<Value>& users : users_of(graph)) uses.push_back(users.size());
  for (const Output& output : graph.outputs()) ++uses[output.value->id];
  const auto is_private = [&](Value value) { return uses[value->id] == 1; };
  const std::vector<bool> constant = constant_nodes(graph);

  return rewrite(graph, [&](Graph& /*into*/, Value old, const std::vector<Value>& operands) {
    // Scaled weights would lose too much in a 16-bit type.
    if (!is_op(old, ScalarOp::Mul) || !is_float(old.dtype()) || is_half(old.dtype()) || old.rank() < 3)
      return Value();
    const Value old_scale = old->operands[1];
    if (old_scale.as<Broadcast>() == nullptr || !constant[old_scale->operands[0]->id]) return Value();
    const Value scale = channel_vector(operands[1]);
    return scale ? scale_image(operands[0], old->operands[0], scale, is_private, constant) : Value();
  });
}

}  // namespace supple::passes

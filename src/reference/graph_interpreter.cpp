#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "graph/lowering.h"
#include "graph/reshaping.h"
#include "reference/reference.h"
#include "reference/weight_arithmetic.h"
#include "shape/bounds.h"

namespace supple::reference {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)

Integers bound_shape(const Shape& shape, const Bindings& sizes) {
  Integers result;
  for (const Dim& size : shape) result.push_back(substitute(size, sizes).constant_term());
  return result;
}

Tensor pack(const Tensor& source, const Integers& shape) {
  const int64_t width = shape[3];
  const int64_t columns = source.shape()[2];
  Tensor packed(source.dtype(), shape);
  if (columns % width != 0) std::memset(packed.data(), 0, packed.bytes());
  const Integers& to = packed.strides();
  for (int64_t panel = 0; panel < shape[1]; ++panel) {
    const Integers part = {shape[0], shape[2], std::min(width, columns - (panel * width))};
    source.view(part, source.strides(), panel * width * source.strides()[2])
        .copy_to(packed.view(part, {to[0], to[2], 1}, panel * to[1]));
  }
  return packed;
}

/// The result of a primitive that only changes strides or copies runs. Weights take these paths, and are
/// large.
std::optional<Tensor> rearrange(Value value, const Tensor& x, const Integers& shape) {
  if (const auto* transpose = value.as<Transpose>())
    return x.view(shape, permute(x.strides(), transpose->order));
  if (value.as<Pack>() != nullptr) return pack(x, shape);
  if (value.as<Broadcast>() != nullptr) {
    Integers strides = x.strides();
    for (int axis = 0; axis < x.rank(); ++axis) strides[axis] *= x.shape()[axis] == 1 ? 0 : 1;
    return x.view(shape, strides);
  }
  if (value.as<Reshape>() == nullptr) return std::nullopt;
  // Adding or dropping axes of size 1 keeps the other strides.
  Integers strides(shape.size(), 0);
  int from = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    while (from < x.rank() && x.shape()[from] == 1) ++from;
    if (from == x.rank() || x.shape()[from] != shape[axis])
      return x.dense().view(shape, dense_strides(shape));
    strides[axis] = x.strides()[from++];
  }
  return x.view(shape, strides);
}

void bind_input(Value input, const Tensor& tensor, Bindings& sizes) {
  const Input& declared = *input.as<Input>();
  bool suits = tensor.dtype() == declared.dtype && tensor.rank() == input.rank();
  for (int axis = 0; suits && axis < tensor.rank(); ++axis) {
    const Dim& size = declared.shape[axis];
    if (Symbol::from(size)) sizes.emplace(size, tensor.shape()[axis]);
    suits = substitute(size, sizes) == tensor.shape()[axis] && tensor.shape()[axis] <= interval_of(size).high;
  }
  if (suits) return;
  throw InputError(fmt::format("input {} is {}[{}], not {}", quote(declared.label),
                               short_name(tensor.dtype()), join(tensor.shape()), input->type.str()));
}

/// Tests the requirements whose symbols all have values.
void check_requirements(const Facts& facts, const Bindings& sizes) {
  for (const Requirement& requirement : facts.requirements()) {
    const std::optional<int64_t> value = substitute(requirement.value, sizes).constant();
    if (!value || (requirement.kind == Requirement::Kind::Zero ? *value == 0 : *value >= 0)) continue;
    const Message& message = requirement.message;
    std::string text = message.texts()[0];
    for (size_t i = 0; i < message.sizes().size(); ++i) {
      text += substitute(message.sizes()[i], sizes).str() + message.texts()[i + 1];
    }
    throw InputError(text);
  }
}

}  // namespace

Tensor run(Value value, const std::vector<Tensor>& operands, const Bindings& sizes, Mode mode) {
  if (const auto* constant = value.as<Constant>()) return constant->value;
  if (operands.size() == 1) {
    if (auto moved = rearrange(value, operands[0], bound_shape(value.shape(), sizes))) return *moved;
  }
  return run(kernel_of(value), operands, sizes, mode)[0];
}

std::vector<Tensor> run(const Graph& graph, const std::vector<Tensor>& inputs, Mode mode) {
  if (inputs.size() != graph.inputs().size()) {
    throw InputError(fmt::format("the graph takes {} inputs, not {}", graph.inputs().size(), inputs.size()));
  }
  std::vector<Tensor> values(graph.nodes().size());
  Bindings sizes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    bind_input(graph.inputs()[i], inputs[i], sizes);
    values[graph.inputs()[i]->id] = inputs[i];
  }
  check_requirements(graph.facts(), sizes);

  const std::vector<bool> live = live_nodes(graph);
  for (const Node& node : graph.nodes()) {
    const Value value(&node);
    if (!live[node.id] || value.as<Input>() != nullptr) continue;
    std::vector<Tensor> operands;
    for (const Value& operand : node.operands) operands.push_back(values[operand->id]);
    values[node.id] = run(value, operands, sizes, mode);
    if (const auto* readback = value.as<ReadSize>()) {
      sizes.emplace(readback->size, values[node.id].at(0).integer);
      check_requirements(graph.facts(), sizes);
    }
  }
  std::vector<Tensor> outputs;
  for (const Output& output : graph.outputs()) outputs.push_back(values[output.value->id].dense());
  return outputs;
}

bool is_foldable(Value value) {
  if (value.as<Input>() != nullptr || value.as<ReadSize>() != nullptr || !constant_shape(value.shape()))
    return false;
  return std::ranges::all_of(value->primitive->read_attributes(), [&](const Attribute& attribute) {
    auto* const* shape = std::get_if<Shape*>(&attribute.field);
    return shape == nullptr || constant_shape(value.graph().facts().simplify(**shape));
  });
}

std::optional<Tensor> constant_value(Value value) {
  std::map<int, Value> needed = {{value->id, value}};
  for (std::vector<Value> pending = {value}; !pending.empty();) {
    const Value next = pending.back();
    pending.pop_back();
    if (!is_foldable(next)) return std::nullopt;
    for (const Value& operand : next->operands) {
      if (needed.emplace(operand->id, operand).second) pending.push_back(operand);
    }
  }
  std::unordered_map<int, Tensor> values;
  for (const auto& [id, node] : needed) {
    std::vector<Tensor> operands;
    for (const Value& operand : node->operands) operands.push_back(values[operand->id]);
    try {
      const std::optional<Tensor> quick = compute_on_weights(node, operands);
      values[id] = quick ? *quick : run(node, operands, {});
    } catch (const InputError& error) {
      throw ModelError(error.what());  // No input is involved, so the model is at fault.
    }
  }
  return values[value->id];
}

}  // namespace supple::reference

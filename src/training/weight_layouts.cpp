#include "training/weight_layouts.h"

#include <algorithm>

#include "graph/reshaping.h"
#include "ops/movement.h"

namespace supple::training {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)

Tensor converted(const Tensor& dense, DType dtype) {
  if (dense.dtype() == dtype) return dense;
  const Tensor result(dtype, dense.shape());
  for (int64_t i = 0; i < dense.count(); ++i) result.set(i, convert(dense.at(i), dense.dtype(), dtype));
  return result;
}

/// The stored elements, in the order of the weight's own.
Tensor in_own_order(const WeightLayout& layout, const Tensor& stored) {
  return stored.view(layout.parted, permute(dense_strides(layout.stored_shape()), inverse(layout.order)));
}

}  // namespace

Integers WeightLayout::stored_shape() const { return permute(parted, order); }

void WeightLayout::store(const Tensor& value, const Tensor& stored) const {
  converted(value, stored.dtype()).view(parted, dense_strides(parted)).copy_to(in_own_order(*this, stored));
}

Tensor WeightLayout::read(const Tensor& stored, DType type) const {
  return converted(in_own_order(*this, stored).dense().view(shape, dense_strides(shape)), type);
}

std::unique_ptr<Graph> choose_layouts(const Graph& graph, std::map<std::string, WeightLayout>& layouts) {
  const std::vector<std::vector<Value>> users = users_of(graph);
  const auto only_user = [&](Value value) {
    const bool is_output = std::ranges::count(graph.outputs(), value, &Output::value) != 0;
    return users[value->id].size() == 1 && !is_output ? users[value->id][0] : value;
  };
  return rewrite(*rewrite(graph, [&](Graph& into, Value old, const std::vector<Value>& operands) {
    // Each undoes what the weight's layout adds.
    if (const auto* reshape = old.as<Reshape>()) return ops::reshape(operands[0], reshape->shape);
    if (const auto* transpose = old.as<Transpose>()) return ops::transpose(operands[0], transpose->order);
    const auto* input = old.as<Input>();
    if (input == nullptr || !input->parameter) return Value();
    const Integers shape = constant_shape(input->shape).value();
    WeightLayout& layout =
        layouts[input->label] = {input->dtype, shape, shape, ops::axis_range(0, old.rank())};
    const Value parted = only_user(old).as<Reshape>() != nullptr ? only_user(old) : old;
    if (const auto* transpose = only_user(parted).as<Transpose>();
        transpose != nullptr && constant_shape(parted.shape())) {
      layout.parted = constant_shape(parted.shape()).value();
      layout.order = transpose->order;
    }
    const Integers sizes = layout.stored_shape();
    const Value stored =
        into.add(Input(input->label, layout.stored_dtype(), {sizes.begin(), sizes.end()}, true));
    return ops::reshape(ops::transpose(ops::cast(stored, input->dtype), inverse(layout.order)), input->shape);
  }));
}

}  // namespace supple::training

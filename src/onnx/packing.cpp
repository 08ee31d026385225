#include "onnx/packing.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "onnx/sequences.h"
#include "ops/control.h"

namespace supple::onnx {

Packing::Packing(const Binding& binding) {
  if (binding.value) {
    kind_ = Kind::Tensor;
    dtype_ = binding.value.dtype();
    shapes_ = {binding.value.shape()};
  } else if (binding.sequence && is_list(*binding.sequence)) {
    kind_ = Kind::List;
    dtype_ = binding.sequence->dtype;
    for (const Value& item : binding.sequence->items) shapes_.push_back(item.shape());
  } else if (binding.sequence) {
    kind_ = Kind::Stack;
    dtype_ = binding.sequence->dtype;
    const ops::Ragged list = *ragged_of(*binding.sequence);
    const Shape shape = list.padded.shape();
    shapes_ = {{shape.begin() + 1, shape.end()}};
    for (const Value& lengths : list.lengths) is_padded_.push_back(static_cast<bool>(lengths));
  }
}

bool Packing::has_ranks_of(const Packing& other) const {
  return std::ranges::equal(shapes_, other.shapes_, {}, &Shape::size, &Shape::size);
}

std::optional<Packing> Packing::merged(const Packing& other, const ops::Region& region) const {
  if (!shapes_.empty() && !other.shapes_.empty() && dtype_ != other.dtype_) return std::nullopt;
  if (kind_ == other.kind_ && kind_ != Kind::Stack && has_ranks_of(other)) return *this;
  if (kind_ < Kind::List || other.kind_ < Kind::List) return std::nullopt;

  const Packing& model = shapes_.empty() ? other : *this;
  Packing stack = model;
  stack.kind_ = Kind::Stack;
  stack.shapes_.resize(1);
  const size_t rank = stack.shapes_[0].size();
  stack.is_padded_.resize(rank);
  for (const Packing* side : {this, &other}) {
    for (const Shape& shape : side->shapes_) {
      if (shape.size() != rank) return std::nullopt;
      for (size_t axis = 0; axis < rank; ++axis) {
        if (side->kind_ == Kind::Stack ? side->is_padded_[axis] : shape[axis] != side->shapes_[0][axis])
          stack.is_padded_[axis] = true;
      }
    }
  }
  // An empty sequence is given these sizes, so that it agrees with the items to come wherever it can.
  for (Dim& size : stack.shapes_[0]) size = region.is_outer(size) ? max(size, 0) : 0;
  return stack;
}

std::string Packing::str() const {
  if (kind_ == Kind::None) return "an empty optional";
  if (shapes_.empty()) return "an empty sequence";
  std::set<size_t> ranks;
  for (const Shape& shape : shapes_) ranks.insert(shape.size());
  return fmt::format("a {} of {} and rank {}", kind_ == Kind::Tensor ? "tensor" : "sequence",
                     long_name(dtype_), join(ranks));
}

void Packing::pack(const Binding& binding, Graph& graph, std::vector<Value>& tensors) const {
  if (kind_ == Kind::Tensor) tensors.push_back(binding.value);
  if (kind_ == Kind::List) std::ranges::copy(binding.sequence->items, std::back_inserter(tensors));
  if (kind_ != Kind::Stack) return;
  Shape empty = shapes_[0];
  empty.insert(empty.begin(), 0);
  const ops::Ragged list = length_of(*binding.sequence) == 0
                               ? ops::unstack(ops::broadcast_to(ops::scalar(graph, 0, dtype_), empty))
                               : *ragged_of(*binding.sequence);
  tensors.push_back(list.padded);
  for (int axis = 0; axis < list.rank(); ++axis) {
    if (is_padded_[axis]) tensors.push_back(list.lengths_along(axis));
  }
}

Binding Packing::unpack(std::span<const Value>& tensors) const {
  const auto take = [&] { return std::exchange(tensors, tensors.subspan(1)).front(); };
  if (kind_ == Kind::None) return {{}, false, std::nullopt, true};
  if (kind_ == Kind::Tensor) return {take()};
  if (kind_ == Kind::List) {
    Sequence list = {dtype_};
    while (list.items.size() < shapes_.size()) list.items.push_back(take());
    return binding_of(list);
  }
  ops::Ragged list = ops::unstack(take());
  for (int axis = 0; axis < list.rank(); ++axis) {
    if (!is_padded_[axis]) continue;
    list.lengths[axis] = take();
    // Each tensor comes through with symbols of its own.
    require_same_shape(list.lengths[axis].shape(), {list.count()}, list.padded.graph().facts());
  }
  return binding_of(stacked_sequence(list));
}

}  // namespace supple::onnx

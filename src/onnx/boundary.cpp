#include "onnx/boundary.h"

#include <algorithm>

#include "base/text.h"

namespace supple::onnx {
namespace {

bool same_bits(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  const Tensor first = a.dense();
  const Tensor second = b.dense();
  return std::equal(first.data(), first.data() + first.bytes(), second.data());
}

Tensor item_of(const Tensor& stacked, const Tensor& shapes, int64_t position) {
  const int rank = stacked.rank() - 1;
  Integers shape;
  for (int axis = 0; axis < rank; ++axis) shape.push_back(shapes.at((position * rank) + axis).integer);
  const Integers& strides = stacked.strides();
  return stacked.view(shape, {strides.begin() + 1, strides.end()}, position * strides[0]).dense();
}

}  // namespace

bool Assumption::holds_for(const Tensor& tensor) const {
  const auto within = [](int64_t size, const Interval& range) {
    return range.low <= size && size <= range.high;
  };
  return std::ranges::equal(tensor.shape(), sizes, within) && (!value || same_bits(*value, tensor));
}

bool Boundary::is_plain() const { return std::ranges::count(outputs, Form()) == std::ssize(outputs); }

bool Boundary::admits(const Arguments& arguments) const {
  return arguments.forms == inputs &&
         std::ranges::equal(assumptions, arguments.tensors, &Assumption::holds_for);
}

Arguments Boundary::results(std::span<const Tensor> tensors) const {
  Arguments result;
  for (const Form& form : outputs) {
    if (form.kind == Form::Kind::Stacked) {
      const int64_t count = tensors[1].shape()[0];
      result.forms.push_back({Form::Kind::Sequence, static_cast<int>(count)});
      for (int64_t i = 0; i < count; ++i) result.tensors.push_back(item_of(tensors[0], tensors[1], i));
    } else {
      result.forms.push_back(form);
      result.tensors.insert(result.tensors.end(), tensors.begin(), tensors.begin() + form.count);
    }
    tensors = tensors.subspan(form.count);
  }
  return result;
}

std::string item_name(std::string_view sequence, int64_t position) {
  return fmt::format("{}[{}]", sequence, position);
}

}  // namespace supple::onnx

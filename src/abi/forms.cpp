#include "abi/forms.h"

#include "base/text.h"

namespace supple {
namespace {

Tensor item_of(const Tensor& stacked, const Tensor& shapes, int64_t position) {
  const int rank = stacked.rank() - 1;
  Integers shape;
  for (int axis = 0; axis < rank; ++axis) shape.push_back(shapes.at((position * rank) + axis).integer);
  const Integers& strides = stacked.strides();
  return stacked.view(shape, {strides.begin() + 1, strides.end()}, position * strides[0]).dense();
}

}  // namespace

FormedTensors form_results(std::span<const Result> results, std::span<const Tensor> tensors) {
  FormedTensors formed;
  for (const auto& [name, form] : results) {
    if (form.kind == Form::Kind::Stacked) {
      const int64_t count = tensors[1].shape()[0];
      formed.forms.push_back({Form::Kind::Sequence, static_cast<int>(count)});
      for (int64_t i = 0; i < count; ++i) formed.tensors.push_back(item_of(tensors[0], tensors[1], i));
    } else {
      formed.forms.push_back(form);
      formed.tensors.insert(formed.tensors.end(), tensors.begin(), tensors.begin() + form.count);
    }
    tensors = tensors.subspan(form.count);
  }
  return formed;
}

std::string item_name(std::string_view sequence, int64_t position) {
  return fmt::format("{}[{}]", sequence, position);
}

}  // namespace supple

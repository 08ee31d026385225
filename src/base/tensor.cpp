#include "base/tensor.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace supple {
namespace {

/// One loop of a copy, with strides in bytes.
struct CopyAxis {
  int64_t size;
  int64_t from;
  int64_t to;
};

template <size_t kSize>
void copy_axes(std::span<const CopyAxis> axes, const std::byte* from, std::byte* to) {
  const CopyAxis axis = axes.front();
  if (axes.size() > 1) {
    for (int64_t i = 0; i < axis.size; ++i) {
      copy_axes<kSize>(axes.subspan(1), from + (i * axis.from), to + (i * axis.to));
    }
  } else if (std::cmp_equal(axis.from, kSize) && std::cmp_equal(axis.to, kSize)) {
    std::memcpy(to, from, axis.size * kSize);
  } else {
    for (int64_t i = 0; i < axis.size; ++i) std::memcpy(to + (i * axis.to), from + (i * axis.from), kSize);
  }
}

int64_t checked_count(const Integers& shape) {
  if (!is_possible_shape(shape))
    throw ModelError(fmt::format("no tensor can have the shape [{}]", join(shape)));
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return count;
}

}  // namespace

bool is_possible_shape(std::span<const int64_t> shape) {
  // Empty axes count as 1 here, so that strides cannot overflow either.
  int64_t bound = 8;
  return std::ranges::none_of(shape, [&](int64_t size) {
    return size < 0 || __builtin_mul_overflow(bound, std::max<int64_t>(size, 1), &bound);
  });
}

size_t View::bytes() const {
  size_t count = size_of(dtype);
  for (const int64_t size : shape) count *= size;
  return count;
}

bool View::is_dense() const {
  int64_t expected = 1;
  for (size_t axis = shape.size(); strides != nullptr && axis-- > 0;) {
    if (shape[axis] != 1 && strides[axis] != expected) return bytes() == 0;
    expected *= shape[axis];
  }
  return true;
}

Integers dense_strides(const Integers& shape) {
  Integers strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

Tensor::Tensor(DType dtype, const Integers& shape)
    : Tensor(dtype, shape, nullptr, allocate(checked_count(shape) * size_of(dtype))) {
  data_ = owner_->data();
}

Tensor::Tensor(DType dtype, const Integers& shape, std::byte* data, std::shared_ptr<Storage> owner)
    : dtype_(dtype), shape_(shape), data_(data), owner_(std::move(owner)) {
  checked_count(shape);
  strides_ = dense_strides(shape);
}

Tensor Tensor::of(const View& view) {
  Tensor tensor(view.dtype, {view.shape.begin(), view.shape.end()}, view.data, nullptr);
  if (view.strides != nullptr) tensor.strides_.assign(view.strides, view.strides + view.shape.size());
  return tensor;
}

Tensor Tensor::of(DType dtype, const Integers& shape, const std::vector<Scalar>& values) {
  Tensor tensor(dtype, shape);
  SUPPLE_CHECK(std::ssize(values) == tensor.count(), "a tensor needs one value for each element");
  for (int64_t i = 0; i < tensor.count(); ++i) tensor.set(i, values[i]);
  return tensor;
}

int64_t Tensor::count() const {
  int64_t count = 1;
  for (const int64_t size : shape_) count *= size;
  return count;
}

std::byte* Tensor::address(int64_t position) const {
  int64_t offset = 0;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    offset += position % shape_[axis] * strides_[axis];
    position /= shape_[axis];
  }
  return data_ + (offset * size_of(dtype_));
}

Scalar Tensor::at(int64_t position) const { return load_scalar(address(position), dtype_); }
void Tensor::set(int64_t position, Scalar value) const { store_scalar(address(position), dtype_, value); }

Tensor Tensor::view(const Integers& shape, const Integers& strides, int64_t offset) const {
  Tensor view(dtype_, shape, data_ + (offset * size_of(dtype_)), owner_);
  view.strides_ = strides;
  return view;
}

Tensor Tensor::dense() const { return is_dense() ? view(shape_, dense_strides(shape_)) : copy(); }

Tensor Tensor::copy() const {
  Tensor result(dtype_, shape_);
  copy_to(result);
  return result;
}

void Tensor::copy_to(const Tensor& destination) const {
  SUPPLE_CHECK(destination.dtype_ == dtype_ && destination.shape_ == shape_, "a copy between unlike tensors");
  if (count() == 0) return;
  const int64_t element = size_of(dtype_);
  std::vector<CopyAxis> axes = {{1, element, element}};
  for (int axis = 0; axis < rank(); ++axis) {
    const CopyAxis next{shape_[axis], strides_[axis] * element, destination.strides_[axis] * element};
    if (next.size == 1) continue;
    CopyAxis& last = axes.back();
    if (last.size == 1 || (last.from == next.from * next.size && last.to == next.to * next.size)) {
      last = {last.size * next.size, next.from, next.to};
    } else {
      axes.push_back(next);
    }
  }
  switch (element) {
    case 1: copy_axes<1>(axes, data_, destination.data_); break;
    case 2: copy_axes<2>(axes, data_, destination.data_); break;
    case 4: copy_axes<4>(axes, data_, destination.data_); break;
    default: copy_axes<8>(axes, data_, destination.data_);
  }
}

}  // namespace supple

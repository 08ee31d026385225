#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/dtype.h"
#include "base/memory.h"

namespace supple {

using std::int64_t;
using Integers = std::vector<int64_t>;

/// The strides, in elements, of a row-major array.
Integers dense_strides(const Integers& shape);

/// An array that someone else owns, shape and all. Making one allocates nothing.
struct View {
  DType dtype = DType::F32;
  std::span<const int64_t> shape;
  std::byte* data = nullptr;
  /// In elements. Null means row-major.
  const int64_t* strides = nullptr;

  /// What the elements take when they are dense.
  size_t bytes() const;
  bool is_dense() const;
};

/// Whether no size is negative, and no count of bytes or stride of such an array can overflow.
bool is_possible_shape(std::span<const int64_t> shape);

/// A strided array in host memory. Copies share the elements.
class Tensor {
 public:
  Tensor() = default;
  /// Allocates a dense, uninitialised tensor.
  Tensor(DType dtype, const Integers& shape);
  /// A dense view of `data`, at any alignment. `owner` keeps it alive, and is null where the caller does.
  Tensor(DType dtype, const Integers& shape, std::byte* data, std::shared_ptr<Storage> owner);

  /// A tensor of the same memory, with no owner.
  static Tensor of(const View& view);
  /// A dense tensor of the given values, in row-major order.
  static Tensor of(DType dtype, const Integers& shape, const std::vector<Scalar>& values);

  DType dtype() const { return dtype_; }
  const Integers& shape() const { return shape_; }
  const Integers& strides() const { return strides_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t count() const;
  size_t bytes() const { return count() * size_of(dtype_); }
  std::byte* data() const { return data_; }
  const std::shared_ptr<Storage>& owner() const { return owner_; }
  bool is_dense() const { return borrowed().is_dense(); }
  /// Valid while this tensor is.
  View borrowed() const { return {dtype_, shape_, data_, strides_.data()}; }
  /// The elements of a dense tensor.
  Bytes contents() const { return {data_, bytes()}; }

  /// The element at a row-major position.
  Scalar at(int64_t position) const;
  void set(int64_t position, Scalar value) const;

  /// The same memory under another shape and strides, starting `offset` elements in.
  Tensor view(const Integers& shape, const Integers& strides, int64_t offset = 0) const;
  /// This tensor if it is dense, or else a dense copy.
  Tensor dense() const;
  /// A dense copy.
  Tensor copy() const;
  /// Copies the elements into `destination`, which has the same dtype and shape.
  void copy_to(const Tensor& destination) const;

 private:
  std::byte* address(int64_t position) const;

  DType dtype_ = DType::F32;
  Integers shape_;
  Integers strides_;
  std::byte* data_ = nullptr;
  std::shared_ptr<Storage> owner_;
};

}  // namespace supple

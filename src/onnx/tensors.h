#pragma once

#include <filesystem>
#include <map>

#include "base/tensor.h"
#include "onnx/proto.h"

namespace supple::onnx {

/// The dtype with this number in `TensorProto.DataType`. Throws UnsupportedError for strings and complex
/// numbers.
DType dtype_of(int64_t data_type);
/// The inverse.
int64_t data_type_of(DType dtype);

/// Turns the tensors of one model into host tensors, which view the model's files wherever they can.
class TensorLoader {
 public:
  /// `path` is where `model` was read from, if it is a file.
  TensorLoader(std::shared_ptr<Storage> model, std::optional<std::filesystem::path> path)
      : model_(std::move(model)), path_(std::move(path)) {}

  /// Throws ModelError unless the data is all there, and of the stated size. Packed codes get a byte
  /// each, and a sparse tensor is made dense.
  Tensor load(const proto::Tensor& tensor);

  /// The bytes of an external tensor, as they lie in their file.
  Tensor external_bytes(const proto::Tensor& tensor);

  /// The external file that the model calls `location`. Throws ModelError if it cannot be used.
  const std::shared_ptr<Storage>& external_file(std::string_view location);
  /// Gives the contents of an external file, which is then not looked for.
  void provide(std::string_view location, std::shared_ptr<Storage> file) {
    files_[std::filesystem::path(location).lexically_normal()] = std::move(file);
  }

 private:
  // `layout` is a view of nothing, with the type and shape to read.
  Tensor load_sparse(const proto::Tensor& tensor, const Tensor& layout);
  Tensor load_embedded(const proto::Tensor& tensor, const Tensor& layout) const;
  Tensor load_external(const proto::Tensor& tensor, const Tensor& layout);

  std::shared_ptr<Storage> model_;
  std::optional<std::filesystem::path> path_;
  std::map<std::filesystem::path, std::shared_ptr<Storage>> files_;
  /// What the sparse tensors so far take, once dense.
  size_t sparse_bytes_ = 0;
};

}  // namespace supple::onnx

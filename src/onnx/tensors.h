#pragma once

#include <filesystem>
#include <map>

#include "base/tensor.h"
#include "onnx/proto.h"

namespace supple::onnx {

/// The dtype with this number in `TensorProto.DataType`. Throws UnsupportedError for strings, complex numbers
/// and types of under a byte or 8-bit floats.
DType dtype_of(int64_t data_type);

/// Turns the tensors of one model into host tensors, which view the model's files wherever they can.
class TensorLoader {
 public:
  /// `path` is where `model` was read from, if it is a file.
  TensorLoader(std::shared_ptr<Storage> model, std::optional<std::filesystem::path> path)
      : model_(std::move(model)), path_(std::move(path)) {}

  /// Throws ModelError unless the data is all there, and of the stated size.
  Tensor load(const proto::Tensor& tensor);

 private:
  Tensor load_embedded(const proto::Tensor& tensor, DType dtype, size_t bytes) const;
  Tensor load_external(const proto::Tensor& tensor, DType dtype, size_t bytes);
  const std::shared_ptr<Storage>& external_file(std::string_view location);

  std::shared_ptr<Storage> model_;
  std::optional<std::filesystem::path> path_;
  std::map<std::string_view, std::shared_ptr<Storage>> files_;
};

}  // namespace supple::onnx

#include "onnx/tensors.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "base/error.h"
#include "base/text.h"

namespace supple::onnx {
namespace {

namespace fs = std::filesystem;

/// `TensorProto.DataType` from 1 on, by NumPy's names.
constexpr auto kTypeNames = std::to_array<std::string_view>({
    "float32",    "uint8",          "int8",       "uint16",     "int16",        "int32",
    "int64",      "string",         "bool",       "float16",    "float64",      "uint32",
    "uint64",     "complex64",      "complex128", "bfloat16",   "float8e4m3fn", "float8e4m3fnuz",
    "float8e5m2", "float8e5m2fnuz", "uint4",      "int4",       "float4e2m1",   "float8e8m0",
    "uint2",      "int2",           "float6e2m3", "float6e3m2",
});

void expect_length(const proto::Tensor& tensor, size_t found, size_t needed, std::string_view unit) {
  if (found == needed) return;
  throw ModelError(fmt::format("the tensor {} has {} {} of data, but its shape [{}] needs {}",
                               quote(tensor.name), found, unit, join(tensor.dims), needed));
}

std::optional<std::string_view> external_field(const proto::Tensor& tensor, std::string_view key) {
  for (const auto& [name, value] : tensor.external_data) {
    if (name == key) return value;
  }
  return std::nullopt;
}

size_t external_number(const proto::Tensor& tensor, std::string_view key, size_t fallback) {
  const std::optional<std::string_view> text = external_field(tensor, key);
  if (!text) return fallback;
  size_t number = 0;
  const auto [end, error] = std::from_chars(text->begin(), text->end(), number);
  if (error == std::errc() && end == text->end()) return number;
  throw ModelError(fmt::format("the tensor {} has the invalid {} {}", quote(tensor.name), key, quote(*text)));
}

bool is_inside(const fs::path& path, const fs::path& folder) {
  const fs::path relative = path.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

/// Whether `file` lies, once links are followed, in the folder of `model` or of the file that `model` links
/// to. A download cache links both the model and its data into one store.
bool is_beside(const fs::path& file, const fs::path& model) {
  std::error_code error;
  const fs::path target = fs::canonical(file, error);
  if (error) return true;  // Opening it reports the cause.
  return is_inside(target, fs::canonical(model.parent_path(), error)) ||
         is_inside(target, fs::canonical(model, error).parent_path());
}

/// Generated code relies on every bool being the byte 0 or 1.
Tensor with_plain_bools(const Tensor& tensor) {
  const auto is_plain = [](std::byte byte) { return byte <= std::byte{1}; };
  if (std::all_of(tensor.data(), tensor.data() + tensor.bytes(), is_plain)) return tensor;
  Tensor plain(DType::Bool, tensor.shape());
  for (int64_t i = 0; i < tensor.count(); ++i) plain.set(i, tensor.at(i));
  return plain;
}

}  // namespace

DType dtype_of(int64_t data_type) {
  if (data_type <= 0) throw ModelError(fmt::format("{} is not an element type", data_type));
  if (data_type > std::ssize(kTypeNames))
    throw UnsupportedError(fmt::format("the element type number {} is not supported", data_type));
  const std::string_view name = kTypeNames[data_type - 1];
  if (const std::optional<DType> dtype = parse_dtype(name)) return *dtype;
  throw UnsupportedError(fmt::format("the element type {} is not supported", name));
}

Tensor TensorLoader::load(const proto::Tensor& tensor) {
  if (tensor.is_sparse) throw UnsupportedError("sparse tensors are not supported");
  const DType dtype = dtype_of(tensor.data_type);
  // A view of nothing checks the shape before any memory is taken for it.
  const size_t bytes = Tensor(dtype, tensor.dims, nullptr, nullptr).bytes();
  const Tensor loaded =
      tensor.is_external ? load_external(tensor, dtype, bytes) : load_embedded(tensor, dtype, bytes);
  return dtype == DType::Bool ? with_plain_bools(loaded) : loaded;
}

Tensor TensorLoader::load_embedded(const proto::Tensor& tensor, DType dtype, size_t bytes) const {
  const size_t element = size_of(dtype);
  if (!tensor.integers.empty() && dtype != DType::F32 && dtype != DType::F64) {
    expect_length(tensor, tensor.integers.size(), bytes / element, "elements");
    // The low bytes of each integer are the element, even where that is a 16-bit float.
    Tensor copy(dtype, tensor.dims);
    for (size_t i = 0; i < tensor.integers.size(); ++i)
      std::memcpy(copy.data() + (i * element), &tensor.integers[i], element);
    return copy;
  }
  size_t found = 0;
  for (const std::string_view run : tensor.bytes) found += run.size();
  expect_length(tensor, found, bytes, "bytes");
  if (tensor.bytes.size() == 1) {
    const auto offset = tensor.bytes[0].data() - reinterpret_cast<const char*>(model_->data());
    return {dtype, tensor.dims, model_->data() + offset, model_};
  }
  Tensor copy(dtype, tensor.dims);
  char* end = reinterpret_cast<char*>(copy.data());
  for (const std::string_view run : tensor.bytes) end = std::ranges::copy(run, end).out;
  return copy;
}

Tensor TensorLoader::load_external(const proto::Tensor& tensor, DType dtype, size_t bytes) {
  const std::string_view location = external_field(tensor, "location").value_or("");
  if (location.empty())
    throw ModelError(fmt::format("the external tensor {} names no file", quote(tensor.name)));
  const std::shared_ptr<Storage>& file = external_file(location);
  expect_length(tensor, external_number(tensor, "length", bytes), bytes, "bytes");
  const size_t offset = external_number(tensor, "offset", 0);
  if (offset > file->size() || bytes > file->size() - offset) {
    throw ModelError(
        fmt::format("the tensor {} needs {} bytes at offset {} of {}, which has only {}: it may be "
                    "truncated",
                    quote(tensor.name), bytes, offset, quote(location), file->size()));
  }
  return {dtype, tensor.dims, file->data() + offset, file};
}

const std::shared_ptr<Storage>& TensorLoader::external_file(std::string_view location) {
  if (const auto found = files_.find(location); found != files_.end()) return found->second;
  if (!path_) {
    throw ModelError(fmt::format(
        "the model keeps data in the external file {}, so it must be given as a path", quote(location)));
  }
  const fs::path model = fs::path(".") / *path_;
  const fs::path relative = fs::path(location).lexically_normal();
  const fs::path file = model.parent_path() / relative;
  if (location.find('\0') != std::string_view::npos || !is_inside(relative, ".") || !is_beside(file, model))
    throw ModelError(fmt::format("the external file {} lies outside the model's folder", quote(location)));
  return files_.emplace(location, map_file(file)).first->second;
}

}  // namespace supple::onnx

#include "onnx/tensors.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "onnx/foreign_files.h"
#include "ops/packing.h"

namespace supple::onnx {
namespace {

namespace fs = std::filesystem;

/// `TensorProto.DataType` from 1 on, by NumPy's names.
constexpr auto kTypeNames = std::to_array<std::string_view>({
    "float32",       "uint8",
    "int8",          "uint16",
    "int16",         "int32",
    "int64",         "string",
    "bool",          "float16",
    "float64",       "uint32",
    "uint64",        "complex64",
    "complex128",    "bfloat16",
    "float8_e4m3fn", "float8_e4m3fnuz",
    "float8_e5m2",   "float8_e5m2fnuz",
    "uint4",         "int4",
    "float4_e2m1fn", "float8_e8m0fnu",
    "uint2",         "int2",
    "float6_e2m3fn", "float6_e3m2fn",
});

/// A few bytes of a file can describe sparse tensors of any size.
constexpr size_t kMostSparseBytes = size_t{1} << 30;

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
         (model.has_filename() && is_inside(target, fs::canonical(model, error).parent_path()));
}

/// Generated code relies on every bool being the byte 0 or 1.
Tensor with_plain_bools(const Tensor& tensor) {
  const auto is_plain = [](std::byte byte) { return byte <= std::byte{1}; };
  if (std::all_of(tensor.data(), tensor.data() + tensor.bytes(), is_plain)) return tensor;
  Tensor plain(DType::Bool, tensor.shape());
  for (int64_t i = 0; i < tensor.count(); ++i) plain.set(i, tensor.at(i));
  return plain;
}

/// The row-major position of a sparse tensor's value. `indices` holds either that or a row of subscripts.
int64_t sparse_position(const proto::Tensor& tensor, const Tensor& indices, int64_t value, int64_t count) {
  const Integers sizes = indices.rank() == 1 ? Integers{count} : tensor.dims;
  int64_t position = 0;
  for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
    const int64_t index = indices.at((value * std::ssize(sizes)) + axis).integer;
    if (index < 0 || index >= sizes[axis]) {
      throw ModelError(fmt::format("the sparse tensor {} has the index {}, outside its shape [{}]",
                                   quote(tensor.name), index, join(tensor.dims)));
    }
    position = (position * sizes[axis]) + index;
  }
  return position;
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

int64_t data_type_of(DType dtype) {
  return std::ranges::find(kTypeNames, dtype, parse_dtype) - kTypeNames.begin() + 1;
}

Tensor TensorLoader::load(const proto::Tensor& tensor) {
  const DType dtype = dtype_of(tensor.data_type);
  // A view of nothing checks the shape before any memory is taken for it.
  const Tensor layout(dtype, tensor.dims, nullptr, nullptr);
  if (tensor.is_sparse) return load_sparse(tensor, layout);
  if ((tensor.has_float_data && dtype != DType::F32) || (tensor.has_double_data && dtype != DType::F64)) {
    throw ModelError(fmt::format("the tensor {} is {}, but its data is in the field for another type",
                                 quote(tensor.name), long_name(dtype)));
  }
  const auto read = [&](const Tensor& stored) {
    return tensor.is_external ? load_external(tensor, stored) : load_embedded(tensor, stored);
  };
  if (dtype == DType::Bool) return with_plain_bools(read(layout));
  // Six-bit codes are packed in raw data only.
  const bool one_to_an_integer = bit_count(dtype) == 6 && !tensor.integers.empty();
  if (bit_count(dtype) >= 8 || one_to_an_integer) return read(layout);
  const auto bytes = static_cast<int64_t>(ops::packed_bytes(layout.count(), dtype));
  return ops::unpack_bytes(read({DType::U8, {bytes}, nullptr, nullptr}).data(), dtype, tensor.dims);
}

Tensor TensorLoader::external_bytes(const proto::Tensor& tensor) {
  const Tensor layout(dtype_of(tensor.data_type), tensor.dims, nullptr, nullptr);
  const size_t bytes = bit_count(layout.dtype()) < 8 && layout.dtype() != DType::Bool
                           ? ops::packed_bytes(layout.count(), layout.dtype())
                           : layout.bytes();
  return load_external(tensor, {DType::U8, {static_cast<int64_t>(bytes)}, nullptr, nullptr});
}

Tensor TensorLoader::load_sparse(const proto::Tensor& tensor, const Tensor& layout) {
  if (layout.bytes() > kMostSparseBytes - sparse_bytes_) {
    throw UnsupportedError(
        fmt::format("the sparse tensor {} would take {} bytes, and the limit is {} for all such",
                    quote(tensor.name), layout.bytes(), kMostSparseBytes));
  }
  sparse_bytes_ += layout.bytes();
  const Tensor values = load(tensor.parts.at(0));
  const int64_t count = values.count();
  const std::shared_ptr<Storage> zeros = allocate_pages(layout.bytes());
  Tensor dense(layout.dtype(), layout.shape(), zeros->data(), zeros);
  if (count == 0) return dense;
  const Tensor indices = load(tensor.parts.at(1));
  if (!is_signed(indices.dtype()) ||
      (indices.shape() != Integers{count} && indices.shape() != Integers{count, layout.rank()})) {
    throw ModelError(fmt::format("the sparse tensor {} needs an integer index for each of its {} values",
                                 quote(tensor.name), count));
  }
  const size_t element = size_of(layout.dtype());
  for (int64_t i = 0; i < count; ++i) {
    const int64_t position = sparse_position(tensor, indices, i, layout.count());
    std::memcpy(dense.data() + (position * element), values.data() + (i * element), element);
  }
  return dense;
}

Tensor TensorLoader::load_embedded(const proto::Tensor& tensor, const Tensor& layout) const {
  const DType dtype = layout.dtype();
  const size_t element = size_of(dtype);
  if (!tensor.integers.empty() && dtype != DType::F32 && dtype != DType::F64) {
    expect_length(tensor, tensor.integers.size(), layout.count(), "elements");
    // The low bytes of each integer are the element, even where that is a 16-bit float.
    Tensor copy(dtype, layout.shape());
    for (size_t i = 0; i < tensor.integers.size(); ++i)
      std::memcpy(copy.data() + (i * element), &tensor.integers[i], element);
    return copy;
  }
  size_t found = 0;
  for (const std::string_view run : tensor.bytes) found += run.size();
  expect_length(tensor, found, layout.bytes(), "bytes");
  if (tensor.bytes.size() == 1) {
    const auto offset = tensor.bytes[0].data() - reinterpret_cast<const char*>(model_->data());
    return {dtype, layout.shape(), model_->data() + offset, model_};
  }
  Tensor copy(dtype, layout.shape());
  char* end = reinterpret_cast<char*>(copy.data());
  for (const std::string_view run : tensor.bytes) end = std::ranges::copy(run, end).out;
  return copy;
}

Tensor TensorLoader::load_external(const proto::Tensor& tensor, const Tensor& layout) {
  const size_t bytes = layout.bytes();
  const std::string_view location = external_field(tensor, "location").value_or("");
  if (location.empty())
    throw ModelError(fmt::format("the external tensor {} names no file", quote(tensor.name)));
  const std::shared_ptr<Storage>& file = external_file(location);
  // Some writers state a length of 0 where they mean none.
  if (const size_t length = external_number(tensor, "length", 0))
    expect_length(tensor, length, bytes, "bytes");
  const size_t offset = external_number(tensor, "offset", 0);
  const std::string_view contents(reinterpret_cast<const char*>(file->data()), file->size());
  // A failed download may be long enough for a small tensor.
  if (is_failed_download(contents)) {
    throw ModelError(fmt::format("the external file {} is {}", quote(location),
                                 describe_foreign_file(contents).value_or("not data")));
  }
  if (offset > file->size() || bytes > file->size() - offset) {
    throw ModelError(
        fmt::format("the tensor {} needs {} bytes at offset {} of {}, which has only {}: it may be "
                    "truncated",
                    quote(tensor.name), bytes, offset, quote(location), file->size()));
  }
  return {layout.dtype(), layout.shape(), file->data() + offset, file};
}

const std::shared_ptr<Storage>& TensorLoader::external_file(std::string_view location) {
  const fs::path relative = fs::path(location).lexically_normal();
  if (const auto found = files_.find(relative); found != files_.end()) return found->second;
  if (!path_) {
    throw ModelError(fmt::format(
        "the model keeps data in the external file {}, so it must be given as a path", quote(location)));
  }
  const fs::path model = fs::path(".") / *path_;
  const fs::path file = model.parent_path() / relative;
  if (location.find('\0') != std::string_view::npos || !is_inside(relative, ".") || !is_beside(file, model))
    throw ModelError(fmt::format("the external file {} lies outside the model's folder", quote(location)));
  if (std::error_code error; !fs::exists(file, error) && !error) {
    throw ModelError(
        fmt::format("cannot read {}: this external data file is missing; fetch it along with the model",
                    quote(file.lexically_normal().string())));
  }
  return files_.emplace(relative, map_file(file)).first->second;
}

}  // namespace supple::onnx

#include "tools/calls/npy.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "tools/calls/files.h"

namespace supple::tools {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::string_view kExtension = ".npy";

/// NumPy's code for a dtype, without the byte order: "f4".
std::string type_code(DType dtype) {
  char kind = is_signed(dtype) ? 'i' : 'u';
  if (is_float(dtype)) kind = dtype == DType::BF16 ? 'V' : 'f';
  if (dtype == DType::Bool) kind = 'b';
  if (is_coded(dtype)) kind = 'V';
  return kind + std::to_string(size_of(dtype));
}

DType dtype_of(std::string_view description) {
  // NumPy stores ml_dtypes' small types as untyped bytes, or as "f1".
  if (description.ends_with("V1") || description.ends_with("f1")) return DType::U8;
  for (int i = 0; !description.empty() && i <= static_cast<int>(DType::F64); ++i) {
    if (description.substr(1) == type_code(static_cast<DType>(i))) return static_cast<DType>(i);
  }
  throw InputError(fmt::format("its type is {}, which no model takes", quote(description)));
}

/// The header is a Python dict. This gives the text after `'key': open`, as far as `close`.
std::string_view field(std::string_view header, std::string_view key, std::string_view open, char close) {
  const std::string prefix = fmt::format("'{}': {}", key, open);
  const size_t start = header.find(prefix);
  const size_t end = start == std::string_view::npos ? start : header.find(close, start + prefix.size());
  if (end == std::string_view::npos) throw InputError(fmt::format("its header has no usable '{}'", key));
  return header.substr(start + prefix.size(), end - start - prefix.size());
}

Integers parse_sizes(std::string_view text) {
  Integers sizes;
  while (!text.empty()) {
    const auto [end, error] = std::from_chars(text.begin(), text.end(), sizes.emplace_back());
    if (error != std::errc()) throw InputError("its header has no usable 'shape'");
    text.remove_prefix(std::min(text.find_first_not_of(", ", end - text.begin()), text.size()));
  }
  return sizes;
}

Tensor decode(std::string_view file) {
  if (!file.starts_with(kMagic)) throw InputError("it is not a NumPy array");
  const size_t length_bytes = number_at(file, kMagic.size(), 1) == 1 ? 2 : 4;
  const size_t header_start = kMagic.size() + 2 + length_bytes;
  const std::string_view header =
      bytes_at(file, header_start, number_at(file, kMagic.size() + 2, length_bytes));
  const std::string_view description = field(header, "descr", "'", '\'');
  const Integers shape = parse_sizes(field(header, "shape", "(", ')'));

  const Tensor layout(dtype_of(description), shape, nullptr, nullptr);
  const std::string_view data = bytes_at(file, header_start + header.size(), layout.bytes());
  Tensor tensor(layout.dtype(), shape);
  std::ranges::copy(data, reinterpret_cast<char*>(tensor.data()));
  if (description.front() == '>') {
    const size_t width = size_of(tensor.dtype());
    for (size_t at = 0; at < data.size(); at += width)
      std::reverse(tensor.data() + at, tensor.data() + at + width);
  }
  if (field(header, "fortran_order", "", ',') != "True") return tensor;
  const Integers reversed = dense_strides({shape.rbegin(), shape.rend()});
  return tensor.view(shape, {reversed.rbegin(), reversed.rend()}).dense();
}

std::string encode(const Tensor& tensor) {
  std::string header =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}", type_code(tensor.dtype()),
                  join(tensor.shape()), tensor.rank() == 1 ? "," : "");
  const size_t header_start = kMagic.size() + 4;
  header.resize(round_up(header_start + header.size() + 1, kAlignment) - header_start, ' ');
  header.back() = '\n';

  std::string file(kMagic);
  file += {1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  const Tensor dense = tensor.dense();
  return file.append(header).append(reinterpret_cast<const char*>(dense.data()), dense.bytes());
}

/// Calls `reader` on the file's bytes, and puts the path in front of any error.
template <typename Reader>
auto read_with(const std::filesystem::path& path, Reader reader) {
  std::shared_ptr<Storage> file;
  try {
    file = map_file(path);
    return reader(std::string_view(reinterpret_cast<const char*>(file->data()), file->size()));
  } catch (const Error& error) {
    throw InputError(file ? fmt::format("cannot read {}: {}", quote(path.string()), error.what())
                          : error.what());
  }
}

}  // namespace

Tensor read_npy(const std::filesystem::path& path) { return read_with(path, decode); }

std::vector<NamedTensor> read_npz(const std::filesystem::path& path) {
  return read_with(path, [](std::string_view archive) {
    std::vector<NamedTensor> tensors;
    for (auto [name, contents] : unzip(archive)) {
      if (name.ends_with(kExtension)) name.resize(name.size() - kExtension.size());
      tensors.push_back({name, decode(contents)});
    }
    return tensors;
  });
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) { write_file(path, encode(tensor)); }

void write_npz(const std::filesystem::path& path, const std::vector<NamedTensor>& tensors) {
  std::vector<std::string> files(tensors.size());
  std::vector<ZipEntry> entries;
  for (size_t i = 0; i < tensors.size(); ++i) {
    files[i] = encode(tensors[i].tensor);
    entries.push_back({tensors[i].name + std::string(kExtension), files[i]});
  }
  write_file(path, zip(entries));
}

}  // namespace supple::tools

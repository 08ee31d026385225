#include "training/safetensors.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/replace_file.h"
#include "base/text.h"

namespace supple::training {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kMetadata = "__metadata__";
constexpr auto kTypes = std::to_array<std::pair<std::string_view, DType>>(
    {{"F64", DType::F64}, {"F32", DType::F32}, {"F16", DType::F16}, {"BF16", DType::BF16}});

Tensor read_tensor(const std::string& name, const Json& entry, Bytes data,
                   const std::shared_ptr<Storage>& file) {
  const auto* type = std::ranges::find(kTypes, entry.at("dtype").get<std::string>(),
                                       [](const auto& row) { return row.first; });
  if (type == kTypes.end()) throw ModelError(quote(name) + " does not hold floats");
  const auto shape = entry.at("shape").get<Integers>();
  const auto [start, end] = entry.at("data_offsets").get<std::array<size_t, 2>>();
  if (!is_possible_shape(shape) || start > end || end - start != View{type->second, shape}.bytes())
    throw ModelError("the shape of " + quote(name) + " does not suit its bytes");
  if (end > data.size()) throw ModelError("it ends before " + quote(name) + " does, so it may be truncated");
  return {type->second, shape, const_cast<std::byte*>(data.data()) + start, file};
}

Safetensors parse(const std::shared_ptr<Storage>& file) {
  std::uint64_t length = 0;
  if (file->size() >= sizeof length) std::memcpy(&length, file->data(), sizeof length);
  if (length == 0 || length > file->size() - sizeof length)
    throw ModelError("it is no safetensors file, or is truncated");
  const auto* text = reinterpret_cast<const char*>(file->data() + sizeof length);
  const auto is_shallow = [](int depth, Json::parse_event_t /*event*/, const Json& /*part*/) {
    if (depth > 3) throw ModelError("its header nests too deeply");
    return true;
  };
  Safetensors contents;
  for (const auto& [name, entry] : Json::parse(text, text + length, is_shallow).get<Json::object_t>()) {
    if (name == kMetadata) {
      entry.get_to(contents.metadata);
    } else {
      contents.tensors.emplace(name,
                               read_tensor(name, entry, file->bytes().subspan(sizeof length + length), file));
    }
  }
  return contents;
}

}  // namespace

void write_safetensors(const std::filesystem::path& path, const Safetensors& contents) {
  Json header = {{kMetadata, contents.metadata}};
  std::vector<Bytes> pieces(2);
  size_t offset = 0;
  // The widest go first, so that each is aligned.
  for (const auto& [type, dtype] : kTypes) {
    for (const auto& [name, tensor] : contents.tensors) {
      if (tensor.dtype() != dtype) continue;
      header[name] = {
          {"dtype", type}, {"shape", tensor.shape()}, {"data_offsets", {offset, offset + tensor.bytes()}}};
      pieces.push_back(tensor.contents());
      offset += tensor.bytes();
    }
  }
  std::string text = header.dump();
  text.resize(round_up(text.size(), sizeof(double)), ' ');
  const std::uint64_t length = text.size();
  pieces[0] = std::as_bytes(std::span(&length, 1));
  pieces[1] = std::as_bytes(std::span(text));
  replace_file(path, pieces);
}

Safetensors read_safetensors(const std::filesystem::path& path) {
  const std::shared_ptr<Storage> file = map_file(path);
  const auto failure = [&](std::string_view cause) {
    return ModelError(fmt::format("cannot read {}: {}", quote(path.string()), cause));
  };
  try {
    return parse(file);
  } catch (const Json::exception&) {
    throw failure("its header is not that of a safetensors file");
  } catch (const ModelError& error) {
    throw failure(error.what());
  }
}

}  // namespace supple::training

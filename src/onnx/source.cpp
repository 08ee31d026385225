#include "onnx/source.h"

#include <protozero/pbf_reader.hpp>

#include <algorithm>
#include <set>

#include "kernel/text.h"
#include "onnx/kernel_model.h"

namespace supple::onnx {
namespace {

using Locations = std::set<std::string_view>;

std::string_view text_of(const Storage& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::shared_ptr<Storage> copy_of(const Storage& bytes) {
  std::shared_ptr<Storage> copy = allocate(bytes.size());
  std::copy_n(bytes.data(), bytes.size(), copy->data());
  bytes.evict();
  return copy;
}

void find_files(const proto::Graph& graph, Locations& locations);

void find_files(const proto::Tensor& tensor, Locations& locations) {
  for (const auto& [key, value] : tensor.external_data) {
    if (tensor.is_external && key == "location") locations.insert(value);
  }
  for (const proto::Tensor& part : tensor.parts) find_files(part, locations);
}

void find_files(const std::vector<proto::Attribute>& attributes, Locations& locations) {
  for (const proto::Attribute& attribute : attributes) {
    find_files(attribute.tensor, locations);
    if (attribute.graph) find_files(*attribute.graph, locations);
  }
}

void find_files(const proto::Graph& graph, Locations& locations) {
  for (const proto::Tensor& initializer : graph.initializers) find_files(initializer, locations);
  for (const proto::Node& node : graph.nodes) find_files(node.attributes, locations);
}

}  // namespace

Source::Source(const std::filesystem::path& path, ExternalFiles files)
    : Source(map_file(path), std::move(files)) {
  path_ = path;
}

Source::Source(std::shared_ptr<Storage> bytes, ExternalFiles files, const std::filesystem::path& folder)
    : bytes_(looks_like_kernel(text_of(*bytes)) ? kernel_model(text_of(*bytes)) : std::move(bytes)),
      files_(std::move(files)),
      model_(proto::parse_model(text_of(*bytes_))) {
  // The empty name stands for the model, as a file in that folder.
  if (!folder.empty()) path_ = folder / "";
}

bool Source::has_defaults() const {
  constexpr int kVersionField = 1;
  constexpr int64_t kFirstWithDefaults = 4;
  const std::string_view text = text_of(*bytes_);
  protozero::pbf_reader reader(text.data(), text.size());
  return reader.next(kVersionField, protozero::pbf_wire_type::varint) &&
         reader.get_int64() >= kFirstWithDefaults;
}

const proto::Tensor* Source::initializer(std::string_view name) const {
  // Of two with one name, import takes the last.
  const std::vector<proto::Tensor>& all = model_.graph.initializers;
  const auto found = std::ranges::find(all.rbegin(), all.rend(), name, &proto::Tensor::name);
  return found == all.rend() ? nullptr : &*found;
}

TensorLoader Source::loader() const {
  TensorLoader tensors(bytes_, path_);
  for (const auto& [location, file] : files_) tensors.provide(location, file);
  return tensors;
}

Locations Source::locations() const {
  Locations locations;
  find_files(model_.graph, locations);
  for (const proto::Function& function : model_.functions) {
    find_files(function.body, locations);
    find_files(function.defaults, locations);
  }
  return locations;
}

Source Source::detached() const {
  if (!path_) return *this;
  TensorLoader tensors = loader();
  ExternalFiles files;
  for (const std::string_view location : locations())
    files.emplace(location, copy_of(*tensors.external_file(location)));
  return Source(copy_of(*bytes_), std::move(files));
}

}  // namespace supple::onnx

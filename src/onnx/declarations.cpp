#include "onnx/declarations.h"

#include <protozero/pbf_writer.hpp>

#include "onnx/tensors.h"

namespace supple::onnx {

using protozero::pbf_writer;

std::string declaration_of(const TensorSpec& tensor) {
  std::string shape;
  for (const SizeSpec& size : tensor.shape) {
    std::string dimension;
    if (const auto* fixed = std::get_if<int64_t>(&size)) pbf_writer(dimension).add_int64(1, *fixed);
    if (const auto* text = std::get_if<std::string>(&size); text != nullptr && !text->empty())
      pbf_writer(dimension).add_string(2, *text);
    pbf_writer(shape).add_message(1, dimension);
  }
  std::string tensor_type;
  pbf_writer(tensor_type).add_int64(1, data_type_of(tensor.dtype));
  pbf_writer(tensor_type).add_message(2, shape);
  std::string type;
  pbf_writer(type).add_message(1, tensor_type);
  std::string info = declaration_of(tensor.name);
  pbf_writer(info).add_message(2, type);
  return info;
}

std::string declaration_of(std::string_view name) {
  std::string info;
  pbf_writer(info).add_string(1, name.data(), name.size());
  return info;
}

std::string text_attribute(std::string_view name, std::string_view text) {
  std::string bytes;
  pbf_writer attribute(bytes);
  attribute.add_string(1, name.data(), name.size());
  attribute.add_bytes(4, text.data(), text.size());
  attribute.add_int64(20, static_cast<int64_t>(proto::Attribute::Type::String));
  return bytes;
}

std::string own_model(std::string_view graph) {
  constexpr int64_t kIrVersion = 10;
  std::string opset;
  pbf_writer(opset).add_string(1, "supple");
  pbf_writer(opset).add_int64(2, 1);
  std::string bytes;
  pbf_writer model(bytes);
  model.add_int64(1, kIrVersion);
  model.add_message(7, graph.data(), graph.size());
  model.add_message(8, opset);
  return bytes;
}

}  // namespace supple::onnx

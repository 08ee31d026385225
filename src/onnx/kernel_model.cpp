#include "onnx/kernel_model.h"

#include <protozero/pbf_writer.hpp>

#include <cstring>

#include "language/call.h"
#include "onnx/tensors.h"

namespace supple::onnx {
namespace {

using protozero::pbf_writer;

constexpr int64_t kIrVersion = 10;

/// A ValueInfoProto. A size that is an expression is left open, and the kernel checks it.
void write_tensor(pbf_writer&& info, const KernelTensor& tensor) {
  info.add_string(1, tensor.name);
  pbf_writer type(info, 2);
  pbf_writer tensor_type(type, 1);
  tensor_type.add_int64(1, data_type_of(tensor.type.dtype));
  std::string shape;
  for (const Dim& size : tensor.type.shape) {
    std::string dimension;
    if (size.is_constant()) pbf_writer(dimension).add_int64(1, size.constant_term());
    if (Symbol::from(size)) pbf_writer(dimension).add_string(2, size.as_atom()->name);
    pbf_writer(shape).add_message(1, dimension);
  }
  tensor_type.add_message(2, shape);
}

void write_node(pbf_writer&& node, const Kernel& kernel, std::string_view text) {
  for (const KernelTensor& input : kernel.inputs) node.add_string(1, input.name);
  for (const KernelTensor& output : kernel.outputs) node.add_string(2, output.name);
  node.add_string(3, kernel.name);
  node.add_string(4, "Kernel");
  node.add_string(7, "supple");
  pbf_writer attribute(node, 5);
  attribute.add_string(1, "source");
  attribute.add_bytes(4, text.data(), text.size());
  attribute.add_int64(20, static_cast<int64_t>(proto::Attribute::Type::String));
}

}  // namespace

std::shared_ptr<Storage> kernel_model(std::string_view text) {
  const Kernel kernel = language::read_signature(text).kernel;
  std::string bytes;
  pbf_writer model(bytes);
  model.add_int64(1, kIrVersion);
  {
    pbf_writer graph(model, 7);
    write_node(pbf_writer(graph, 1), kernel, text);
    graph.add_string(2, kernel.name);
    for (const KernelTensor& input : kernel.inputs) write_tensor(pbf_writer(graph, 11), input);
    for (const KernelTensor& output : kernel.outputs) write_tensor(pbf_writer(graph, 12), output);
  }
  {
    pbf_writer opset(model, 8);
    opset.add_string(1, "supple");
    opset.add_int64(2, 1);
  }
  std::shared_ptr<Storage> storage = allocate(bytes.size());
  std::memcpy(storage->data(), bytes.data(), bytes.size());
  return storage;
}

}  // namespace supple::onnx

#include "onnx/kernel_model.h"

#include <protozero/pbf_writer.hpp>

#include <cstring>

#include "language/call.h"
#include "onnx/declarations.h"

namespace supple::onnx {
namespace {

using protozero::pbf_writer;

/// A size that is an expression is left open, and the kernel checks it.
std::string declare(const KernelTensor& tensor) {
  TensorSpec spec = {tensor.name, tensor.type.dtype, {}};
  for (const Dim& size : tensor.type.shape) {
    spec.shape.push_back(size.is_constant() ? SizeSpec(size.constant_term())
                                            : SizeSpec(Symbol::from(size) ? size.as_atom()->name : ""));
  }
  return declaration_of(spec);
}

void write_node(pbf_writer&& node, const Kernel& kernel, std::string_view text) {
  for (const KernelTensor& input : kernel.inputs) node.add_string(1, input.name);
  for (const KernelTensor& output : kernel.outputs) node.add_string(2, output.name);
  node.add_string(3, kernel.name);
  node.add_string(4, "Kernel");
  node.add_string(7, "supple");
  node.add_message(5, text_attribute("source", text));
}

}  // namespace

std::shared_ptr<Storage> kernel_model(std::string_view text) {
  const Kernel kernel = language::read_signature(text).kernel;
  std::string fields;
  pbf_writer graph(fields);
  write_node(pbf_writer(graph, 1), kernel, text);
  graph.add_string(2, kernel.name);
  for (const KernelTensor& input : kernel.inputs) graph.add_message(11, declare(input));
  for (const KernelTensor& output : kernel.outputs) graph.add_message(12, declare(output));
  const std::string bytes = own_model(fields);
  std::shared_ptr<Storage> storage = allocate(bytes.size());
  std::memcpy(storage->data(), bytes.data(), bytes.size());
  return storage;
}

}  // namespace supple::onnx

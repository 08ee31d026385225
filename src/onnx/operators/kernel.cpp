// Supple's own operator, which holds a kernel as text.
#include <array>

#include "base/text.h"
#include "language/call.h"
#include "onnx/operators.h"

namespace supple::onnx {
namespace {

Value kernel(NodeReader& node) {
  const std::string_view text = node.text("source");
  std::vector<Value> operands;
  for (size_t i = 0; i < node.input_count(); ++i) operands.push_back(node.input(i));
  const std::vector<Value> outputs = language::call_kernel(node.graph(), text, operands);
  expect(node.output_count() <= outputs.size(),
         fmt::format("the kernel has {} outputs, not {}", outputs.size(), node.output_count()));
  for (size_t i = 1; i < outputs.size(); ++i) node.set_output(i, outputs[i]);
  return outputs[0];
}

constexpr auto kOperators = std::to_array<Operator>({{"supple.Kernel", 1, kernel}});

}  // namespace

std::span<const Operator> kernel_operators() { return kOperators; }

}  // namespace supple::onnx

#include "support/kernels.h"

#include "driver/tuning_records.h"
#include "language/call.h"
#include "reference/reference.h"

namespace supple::test {

std::unique_ptr<Graph> graph_of_kernel(std::string_view text) {
  const Kernel kernel = language::read_signature(text).kernel;
  auto graph = std::make_unique<Graph>();
  std::vector<Value> operands;
  for (const auto& [name, type] : kernel.inputs)
    operands.push_back(graph->add(primitives::Input(name, type.dtype, type.shape, false)));
  const std::vector<Value> outputs = language::call_kernel(*graph, text, operands);
  for (size_t i = 0; i < outputs.size(); ++i) graph->add_output({kernel.outputs[i].name, outputs[i]});
  return graph;
}

void expect_kernel_is_right(std::string_view text, const std::vector<Integers>& calls, const Knobs& knobs,
                            const std::string& target) {
  const Definition definition = language::read_signature(text);
  const Kernel& kernel = definition.kernel;
  const std::unique_ptr<Graph> whole = graph_of_kernel(text);
  const Graph& graph = *whole;

  std::vector<std::vector<Tensor>> inputs;
  for (const Integers& call : calls) {
    reference::Bindings sizes;
    for (size_t i = 0; i < call.size(); ++i) sizes.emplace(definition.sizes.at(i).value, call[i]);
    std::vector<Integers> shapes;
    for (const KernelTensor& input : kernel.inputs) {
      Integers& shape = shapes.emplace_back();
      for (const Dim& size : input.type.shape) shape.push_back(substitute(size, sizes).constant().value());
    }
    inputs.push_back(small_inputs(graph, shapes));
    const std::vector<Tensor> written = reference::run(kernel, inputs.back(), sizes);
    const std::vector<Tensor> normalized = reference::run(graph, inputs.back());
    for (size_t i = 0; i < written.size(); ++i)
      ASSERT_TRUE(agree(normalized[i], written[i])) << "once normalised, at " << testing::PrintToString(call);
  }
  auto tunings = std::make_shared<Tunings>();
  tunings->others = knobs;
  expect_matches_reference(graph, inputs, {.target = target, .dump_stage = "", .tunings = tunings});
}

}  // namespace supple::test

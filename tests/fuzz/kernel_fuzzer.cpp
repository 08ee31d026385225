// Whatever the text, a kernel is refused with supple::Error, or gives a well-formed graph.
#include <cstdint>

#include "base/error.h"
#include "language/call.h"

// NOLINTNEXTLINE(readability-identifier-naming,misc-use-internal-linkage)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  try {
    const supple::Kernel kernel = supple::language::read_signature(text).kernel;
    supple::parse_kernel(to_text(kernel));
    supple::Graph graph;
    std::vector<supple::Value> operands;
    for (const auto& [name, type] : kernel.inputs)
      operands.push_back(graph.add(supple::primitives::Input(name, type.dtype, type.shape, false)));
    for (const supple::Value& output : supple::language::call_kernel(graph, text, operands))
      graph.add_output({std::to_string(graph.outputs().size()), output});
    verify(graph);
  } catch (const supple::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer.
  }
  return 0;
}

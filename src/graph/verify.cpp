#include <algorithm>

#include "base/error.h"
#include "graph/control.h"

namespace supple {
namespace {

/// `defined` holds the symbols that have values when the graph starts.
void verify(const Graph& graph, DimSet defined) {
  Facts facts = graph.facts();
  for (const Value& input : graph.inputs()) {
    for (const Dim& size : input.as<primitives::Input>()->shape) collect_symbols(size, defined);
  }
  for (const Node& node : graph.nodes()) {
    const std::string where =
        "%" + std::to_string(node.id) + " (" + std::string(node.primitive->name()) + ") ";
    for (const Value& operand : node.operands) {
      SUPPLE_CHECK(operand->graph == &graph && operand->id < node.id,
                   where + "uses a value that is not before it");
    }
    if (const std::optional<Symbol> size = node.primitive->defined_size())
      SUPPLE_CHECK(defined.insert(*size).second, where + "defines a symbol again");
    for (const Body& body : bodies_of(*node.primitive)) {
      DimSet inside = defined;
      if (const auto* loop = Value(&node).as<primitives::While>()) inside.insert(loop->number);
      verify(*body, std::move(inside));
    }
    DimSet used;
    for (const Dim& size : node.type.shape) collect_symbols(size, used);
    SUPPLE_CHECK(std::ranges::all_of(used, [&](const Dim& size) { return defined.contains(size); }),
                 where + "has a size that nothing defines");
    try {
      std::vector<TensorType> operands;
      for (const Value& operand : node.operands)
        operands.push_back({operand.dtype(), facts.simplify(operand->type.shape)});
      const TensorType type = node.primitive->infer(operands, facts);
      const auto equal = [&](const Dim& a, const Dim& b) { return facts.equal(a, b); };
      SUPPLE_CHECK(type.dtype == node.type.dtype && std::ranges::equal(type.shape, node.type.shape, equal),
                   where + "has the type " + node.type.str() + ", not " + type.str());
    } catch (const ModelError& error) {
      SUPPLE_BUG(where + error.what());
    }
  }
  for (const Output& output : graph.outputs()) {
    SUPPLE_CHECK(output.value && output.value->graph == &graph, "an output belongs to another graph");
  }
}

}  // namespace

void verify(const Graph& graph) { verify(graph, {}); }

}  // namespace supple

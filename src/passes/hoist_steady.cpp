#include "passes/hoist_steady.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "passes/fold_constants.h"

namespace supple::passes {
namespace {

using primitives::Input;

/// The values that are worth computing ahead, in the order of their use. What only reads an input in place is
/// not, since that would double its memory for nothing.
std::map<int, Value> find_prepared(const Graph& graph) {
  std::map<int, Value> prepared;
  for (Value root : constant_roots(graph)) {
    while (root.as<primitives::Reshape>() != nullptr || root.as<primitives::Broadcast>() != nullptr)
      root = root->operands[0];
    if (root->varies && root.as<Input>() == nullptr) prepared.emplace(root->id, root);
  }
  return prepared;
}

Value add_plain(Graph& graph, Input input) {
  input.steady = false;
  return graph.add(input);
}

std::string name_of(int id) { return "prepared " + std::to_string(id); }

std::unique_ptr<Graph> preparation_of(const Graph& graph, const std::map<int, Value>& prepared) {
  std::vector<bool> needed(graph.nodes().size());
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (prepared.contains(node.id)) needed[node.id] = true;
    if (!needed[node.id]) continue;
    for (const Value& operand : node.operands) needed[operand->id] = true;
  }
  auto preparation = std::make_unique<Graph>();
  std::vector<Value> copies(needed.size());
  for (const Node& node : graph.nodes()) {
    if (!needed[node.id]) continue;
    std::vector<Value> operands;
    for (const Value& operand : node.operands) operands.push_back(copies[operand->id]);
    preparation->set_source(node.source);
    const auto* input = Value(&node).as<Input>();
    copies[node.id] =
        input != nullptr ? add_plain(*preparation, *input) : preparation->add(*node.primitive, operands);
    if (prepared.contains(node.id)) preparation->add_output({name_of(node.id), copies[node.id]});
  }
  return preparation;
}

}  // namespace

std::unique_ptr<Graph> hoist_steady(std::unique_ptr<Graph>& graph) {
  if (std::ranges::none_of(graph->inputs(), [](Value input) { return input.as<Input>()->steady; }))
    return nullptr;
  // This settles every attribute that the facts decide, since the preparation has none.
  const std::unique_ptr<Graph> whole = rewrite(*graph);
  const std::map<int, Value> prepared = find_prepared(*whole);
  Graph rest(whole->facts());
  std::map<int, Value> inputs;
  for (const Value& input : whole->inputs()) inputs[input->id] = add_plain(rest, *input.as<Input>());
  for (const auto& [id, value] : prepared)
    inputs[id] = rest.add(Input(name_of(id), value.dtype(), value.shape(), true));
  const std::vector<Value> outputs =
      copy_nodes(*whole, rest, [&](Graph& /*into*/, Value old, const std::vector<Value>& /*operands*/) {
        const auto found = inputs.find(old->id);
        return found == inputs.end() ? Value() : found->second;
      });
  for (size_t i = 0; i < outputs.size(); ++i)
    rest.add_output({whole->outputs()[i].name, outputs[i], whole->outputs()[i].takes_over});
  graph = rewrite(rest);
  return prepared.empty() ? nullptr : preparation_of(*whole, prepared);
}

}  // namespace supple::passes

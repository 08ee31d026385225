#include "tools/verify/locate.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/text.h"

namespace supple::verification {
namespace {

/// A larger constant is a weight. It stays with the node that reads it, since its form decides that one's
/// kernel.
constexpr int64_t kLargestPlainConstant = 4096;

bool is_computed(Value value) {
  const Role role = value->primitive->role();
  if (role == Role::Control || value.as<primitives::Input>() != nullptr) return false;
  const std::optional<int64_t> count = value->type.count().constant();
  const bool works = role != Role::Stored && role != Role::View;
  return value->varies || (works && count.value_or(0) <= kLargestPlainConstant);
}

/// The ids at which the nodes of one source end, for each source that computes anything.
std::vector<int> find_ends(const Graph& graph) {
  std::vector<int> ends;
  const Node* last = nullptr;
  for (const Node& node : graph.nodes()) {
    if (!is_computed(Value(&node))) continue;
    if (last == nullptr || last->source != node.source) ends.emplace_back();
    ends.back() = node.id + 1;
    last = &node;
  }
  return ends;
}

/// The nodes before `end` as a graph of their own. `cut` gets the ids of its outputs: all that the rest
/// needs.
std::unique_ptr<Graph> prefix_of(const Graph& graph, int end, std::vector<int>& cut) {
  std::vector<bool> is_needed(graph.nodes().size());
  for (const Output& output : graph.outputs()) is_needed[output.value->id] = true;
  Graph prefix(graph.facts());
  std::vector<Value> copies(is_needed.size());
  for (const Node& node : graph.nodes()) {
    const bool is_inside = node.id < end || Value(&node).as<primitives::Input>() != nullptr;
    std::vector<Value> operands;
    for (const Value& operand : node.operands) {
      operands.push_back(copies[operand->id]);
      if (!is_inside) is_needed[operand->id] = true;
    }
    prefix.set_source(node.source);
    if (is_inside) copies[node.id] = prefix.add(*node.primitive, operands);
  }
  for (int id = 0; id < end; ++id) {
    if (!is_needed[id] || !is_computed(Value(&graph.nodes()[id]))) continue;
    cut.push_back(id);
    prefix.add_output({std::to_string(id), copies[id]});
  }
  return rewrite(prefix);
}

bool goes_wrong_by(int end, const Graph& graph, Expectation& expectation, const Options& options) {
  std::vector<int> cut;
  const std::unique_ptr<Graph> prefix = prefix_of(graph, end, cut);
  if (cut.empty()) return false;
  Compiled code(*prefix, options);
  try {
    reference::Folded given;
    for (const Tensor& value : code.run(expectation.inputs())) given.emplace(cut[given.size()], value);
    return is_wrong(expectation.judge(run_sample(graph, expectation.inputs(), {}, given)));
  } catch (const InputError&) {
    return true;  // The reference alone takes these inputs.
  }
}

}  // namespace

std::optional<std::string> locate_fault(const Graph& graph, Expectation& expectation,
                                        const Options& options) {
  const Options plain = for_parts(options);
  const std::vector<int> ends = find_ends(graph);
  if (ends.empty() || !Compiled(graph, plain).attempt(expectation).is_wrong()) return std::nullopt;
  int steps = 0;
  const auto first = std::ranges::partition_point(ends.begin(), ends.end() - 1, [&](int end) {
    options.on_stage(
        fmt::format("Locating the fault, step {} of {}", ++steps, std::bit_width(ends.size() - 1)));
    return !goes_wrong_by(end, graph, expectation, plain);
  });
  return graph.nodes()[*first - 1].source;
}

}  // namespace supple::verification

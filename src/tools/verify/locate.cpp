#include "tools/verify/locate.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace supple::verification {
namespace {

/// A larger constant is a weight. At first it stays with the node that reads it, since its form decides that
/// one's kernel.
constexpr int64_t kLargestPlainConstant = 4096;

/// Whether the values that come from weights alone are results of their own.
enum class Weights : std::uint8_t { Stay, Part };

bool is_computed(Value value, Weights weights) {
  const Role role = value->primitive->role();
  if (role == Role::Control || value.as<primitives::Input>() != nullptr) return false;
  const bool is_weight = value->type.count().constant().value_or(0) > kLargestPlainConstant;
  const bool works = role != Role::Stored && role != Role::View;
  return value->varies || (works && (!is_weight || weights == Weights::Part));
}

/// The ids at which the nodes of one source end, for each source that computes anything.
std::vector<int> find_ends(const Graph& graph, Weights weights) {
  std::vector<int> ends;
  const Node* last = nullptr;
  for (const Node& node : graph.nodes()) {
    if (!is_computed(Value(&node), weights)) continue;
    if (last == nullptr || last->source != node.source) ends.emplace_back();
    ends.back() = node.id + 1;
    last = &node;
  }
  return ends;
}

/// The nodes before `end` as a graph of their own. `cut` gets the ids of its outputs: all that the rest
/// needs.
std::unique_ptr<Graph> prefix_of(const Graph& graph, int end, Weights weights, std::vector<int>& cut) {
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
    if (!is_needed[id] || !is_computed(Value(&graph.nodes()[id]), weights)) continue;
    cut.push_back(id);
    prefix.add_output({std::to_string(id), copies[id]});
  }
  return rewrite(prefix);
}

bool goes_wrong_by(int end, Weights weights, const Graph& graph, Expectation& expectation,
                   const Options& options) {
  std::vector<int> cut;
  const std::unique_ptr<Graph> prefix = prefix_of(graph, end, weights, cut);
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
  if (!Compiled(graph, plain).attempt(expectation).is_wrong()) return std::nullopt;
  int steps = 0;
  // The last of `ends` is known to go wrong.
  const auto first_of = [&](const std::vector<int>& ends, Weights weights) {
    return *std::ranges::partition_point(ends.begin(), ends.end() - 1, [&](int end) {
      options.on_stage(fmt::format("Locating the fault, step {}", ++steps));
      return !goes_wrong_by(end, weights, graph, expectation, plain);
    });
  };
  const std::vector<int> coarse = find_ends(graph, Weights::Stay);
  std::vector<int> fine = find_ends(graph, Weights::Part);
  if (fine.empty()) return std::nullopt;
  if (coarse.empty()) return graph.nodes()[first_of(fine, Weights::Part) - 1].source;
  const int end = first_of(coarse, Weights::Stay);
  // That node may only have been the first to read a weight that is wrong.
  fine.erase(std::ranges::lower_bound(fine, end), fine.end());
  const bool has_weights = std::ssize(fine) > std::ranges::lower_bound(coarse, end) - coarse.begin();
  const bool is_earlier = has_weights && goes_wrong_by(fine.back(), Weights::Part, graph, expectation, plain);
  return graph.nodes()[(is_earlier ? first_of(fine, Weights::Part) : end) - 1].source;
}

}  // namespace supple::verification

#include "onnx/node_order.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/error.h"
#include "base/text.h"

namespace supple::onnx {
namespace {

using Names = std::vector<std::string_view>;

/// The names that a nested graph takes from the graphs around it, once each.
Names captured_names(const proto::Graph& graph) {
  std::set<std::string_view> own;
  for (const proto::ValueInfo& input : graph.inputs) own.insert(input.name);
  for (const proto::Tensor& initializer : graph.initializers) own.insert(initializer.name);
  Names names = graph.outputs;
  for (const proto::Node& node : graph.nodes) {
    own.insert(node.outputs.begin(), node.outputs.end());
    std::ranges::copy(names_read(node), std::back_inserter(names));
  }
  std::erase_if(names, [&](std::string_view name) { return !own.insert(name).second; });
  return names;
}

}  // namespace

std::vector<std::string_view> names_read(const proto::Node& node) {
  Names names = node.inputs;
  for (const proto::Attribute& attribute : node.attributes) {
    if (attribute.graph) std::ranges::copy(captured_names(*attribute.graph), std::back_inserter(names));
  }
  return names;
}

std::string_view name_of(const proto::Node& node) {
  return node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
}

std::vector<std::string> operators_among(const std::vector<std::string>& described) {
  std::vector<std::string> operators;
  for (const std::string& text : described) {
    const size_t open = text.rfind(" (");
    if (open == std::string::npos || !text.ends_with(')')) continue;
    const std::string name = text.substr(open + 2, text.size() - open - 3);
    if (name != "Constant" && std::ranges::count(operators, name) == 0) operators.push_back(name);
  }
  return operators;
}

std::string describe(const proto::Node& node) {
  // Every node of the graph keeps this text, and a function's nodes are inlined many times.
  constexpr size_t kLongestName = 256;
  const std::string_view name = name_of(node);
  const std::string type =
      quote(fmt::format("{}{}{}", node.domain.substr(0, kLongestName), node.domain.empty() ? "" : ".",
                        node.op_type.substr(0, kLongestName)));
  return fmt::format("node {} ({})", quote(name.substr(0, kLongestName)), type.substr(1, type.size() - 2));
}

std::vector<const proto::Node*> sorted_nodes(const proto::Graph& graph) {
  std::unordered_map<std::string_view, size_t> producers;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string_view output : graph.nodes[i].outputs) {
      if (!output.empty()) producers.emplace(output, i);
    }
  }
  enum class State : std::uint8_t { New, Waiting, Placed };
  std::vector<State> states(graph.nodes.size(), State::New);
  std::vector<const proto::Node*> sorted;
  // An explicit stack, with the file's first node on top: a chain may be as long as the model.
  std::vector<size_t> pending;
  for (size_t i = graph.nodes.size(); i-- > 0;) pending.push_back(i);
  while (!pending.empty()) {
    const size_t next = pending.back();
    if (states[next] != State::New) {
      if (states[next] == State::Waiting) sorted.push_back(&graph.nodes[next]);
      states[next] = State::Placed;
      pending.pop_back();
      continue;
    }
    states[next] = State::Waiting;
    for (const std::string_view name : names_read(graph.nodes[next])) {
      const auto producer = producers.find(name);
      if (producer == producers.end()) continue;
      if (states[producer->second] == State::Waiting) {
        throw ModelError(
            fmt::format("{}: the graph has a cycle through {}", describe(graph.nodes[next]), quote(name)));
      }
      if (states[producer->second] == State::New) pending.push_back(producer->second);
    }
  }
  return sorted;
}

}  // namespace supple::onnx

#include "tools/verify/parts.h"

#include <algorithm>

#include "graph/queries.h"
#include "host/host_program.h"
#include "onnx/node_order.h"
#include "tools/given_inputs.h"

namespace supple::verification {
namespace {

using onnx::proto::Node;

const Node* find_within(const Node& node, std::string_view described) {
  if (described.ends_with(onnx::describe(node))) return &node;
  for (const onnx::proto::Attribute& attribute : node.attributes) {
    if (!attribute.graph) continue;
    for (const Node& inner : attribute.graph->nodes) {
      if (const Node* found = find_within(inner, described)) return found;
    }
  }
  return nullptr;
}

Tensor rounded(const Tensor& wide, DType dtype) {
  if (wide.dtype() == dtype) return wide;
  const Tensor tensor(dtype, wide.shape());
  for (int64_t i = 0; i < tensor.count(); ++i) tensor.set(i, wide.at(i));
  return tensor;
}

/// Whether a tensor of a call is that input, or an item of it.
bool belongs_to(std::string_view tensor, std::string_view input) {
  return tensor == input || (tensor.starts_with(input) && tensor[input.size()] == '[');
}

}  // namespace

std::vector<Culprit> find_culprits(const onnx::Source& source, std::string_view described) {
  std::vector<Culprit> culprits;
  for (const Node& node : source.model().graph.nodes) {
    if (const Node* found = find_within(node, described)) culprits.push_back({found, &node});
  }
  return culprits;
}

Cutter::Cutter(const onnx::Source& source, const Options& options)
    : source_(source), options_(options), order_(onnx::sorted_nodes(source.model().graph)) {
  onnx::Part whole = {.nodes = {order_.begin(), order_.end()}, .keeps_inputs = true};
  for (size_t i = 0; i < order_.size(); ++i) {
    for (const std::string_view output : order_[i]->outputs) {
      if (!output.empty() && makers_.emplace(output, i).second) whole.untyped_outputs.push_back(output);
    }
  }
  all_ = onnx::changed(source, {.part = whole});
  Options forward = options;
  forward.gradients.clear();
  std::erase_if(forward.request.tensors, [&](const auto& given) {
    return std::ranges::none_of(source.model().graph.inputs,
                                [&](const auto& input) { return belongs_to(given.first, input.name); });
  });
  subject_ = import_subject(*all_, forward);
  for (const Output& output : subject_.graph->outputs()) values_.emplace(output.name, output.value);
  for (const Result& result : subject_.results) {
    if (result.form != Form()) values_.erase(result.name);
  }
}

const Node* Cutter::maker_of(std::string_view value) const {
  const auto found = makers_.find(value);
  return found != makers_.end() ? order_[found->second] : nullptr;
}

bool Cutter::varies(std::string_view value) const {
  const auto found = values_.find(value);
  return found != values_.end() && found->second->varies;
}

TensorSpec Cutter::spec(std::string_view value) const {
  const Value tensor = values_.find(value)->second;
  return spec_of(std::string(value), {tensor.dtype(), tensor.shape()});
}

Excerpt Cutter::excerpt_of(const Nodes& nodes, std::vector<TensorSpec> inputs,
                           std::vector<TensorSpec> outputs) const {
  Excerpt excerpt = {
      {.part = onnx::Part{nodes, std::move(inputs), std::move(outputs)}}, for_parts(options_), {}};
  std::set<std::string_view> read;
  for (const Node* node : order_) {
    if (!nodes.contains(node)) continue;
    for (const std::string_view name : onnx::names_read(*node)) read.insert(name);
    if (std::ranges::any_of(node->outputs, [&](std::string_view name) { return varies(name); }))
      excerpt.nodes.push_back(node);
  }
  const auto is_unread = [&](const auto& entry) {
    return std::ranges::none_of(read, [&](std::string_view name) { return belongs_to(entry.first, name); });
  };
  Options& options = excerpt.options;
  std::erase_if(options.request.tensors, is_unread);
  std::erase_if(options.build.import.shapes, is_unread);
  options.request.sizes.clear();
  options.tries_edges = false;
  return excerpt;
}

Excerpt Cutter::exposed() const {
  std::vector<TensorSpec> outputs;
  for (const Node* node : order_) {
    for (const std::string_view name : node->outputs) {
      if (varies(name)) outputs.push_back(spec(name));
    }
  }
  return excerpt_of({order_.begin(), order_.end()}, {}, outputs);
}

Excerpt Cutter::ending_at(const Node& last, size_t count) const {
  Nodes nodes;
  // The values that the nodes so far need from others, by the positions of those.
  std::multimap<size_t, std::string_view> needed;
  for (std::vector<const Node*> pending = {&last}; !pending.empty();) {
    const Node* node = pending.back();
    pending.pop_back();
    for (const std::string_view name :
         nodes.insert(node).second ? onnx::names_read(*node) : std::vector<std::string_view>()) {
      if (maker_of(name) != nullptr && varies(name)) needed.emplace(makers_.at(name), name);
      if (maker_of(name) != nullptr && !varies(name)) pending.push_back(maker_of(name));
    }
    std::erase_if(needed, [&](const auto& entry) { return nodes.contains(order_[entry.first]); });
    if (pending.empty() && !needed.empty() && --count != 0) pending.push_back(order_[needed.rbegin()->first]);
  }

  Graph upstream(subject_.graph->facts());
  const std::vector<Value> copies = copy_nodes(*subject_.graph, upstream);
  std::vector<TensorSpec> inputs;
  for (size_t i = 0; i < copies.size(); ++i) {
    const std::string& name = subject_.graph->outputs()[i].name;
    if (std::ranges::none_of(needed, [&](const auto& entry) { return entry.second == name; })) continue;
    inputs.push_back(spec(name));
    upstream.add_output({name, copies[i]});
  }
  std::vector<TensorSpec> outputs;
  for (const std::string_view name : last.outputs) {
    if (values_.contains(name)) outputs.push_back(spec(name));
  }
  Excerpt excerpt = excerpt_of(nodes, inputs, outputs);
  if (excerpt.nodes.empty() || excerpt.nodes.back() != &last) excerpt.nodes.push_back(&last);
  const Tensors values =
      run_sample(upstream, tools::make_inputs(tools::signature_of(upstream), subject_.request));
  for (size_t i = 0; i < inputs.size(); ++i)
    excerpt.options.request.tensors[inputs[i].name] = rounded(values[i], inputs[i].dtype);
  return excerpt;
}

}  // namespace supple::verification

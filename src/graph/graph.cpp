#include "graph/graph.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/limits.h"

namespace supple {
namespace {

TensorType infer(const Primitive& primitive, const std::vector<Value>& operands, Facts& facts) {
  std::vector<TensorType> types;
  for (const Value& operand : operands)
    types.push_back({operand.dtype(), facts.simplify(operand->type.shape)});
  TensorType type = primitive.infer(types, facts);
  type.shape = facts.simplify(type.shape);
  return type;
}

}  // namespace

Graph& Value::graph() const { return *node_->graph; }
DType Value::dtype() const { return node_->type.dtype; }
int Value::rank() const { return node_->type.rank(); }
Shape Value::shape() const { return graph().facts().simplify(node_->type.shape); }

Dim Value::size(int64_t axis) const {
  const int64_t position = axis < 0 && axis >= -rank() ? axis + rank() : axis;
  expect_axis(position, rank());
  return graph().facts().simplify(node_->type.shape[position]);
}

Value Graph::add(const Primitive& primitive, std::vector<Value> operands) {
  poll_interrupt();
  std::unique_ptr<Primitive> own = primitive.clone();
  const bool is_input = own->name() == primitives::Input::kName;
  if (!is_input) simplify_attributes(*own, facts_);

  size_t hash = hash_primitive(*own);
  for (const Value& operand : operands) {
    SUPPLE_CHECK(operand && operand->graph == this, "an operand is missing, or belongs to another graph");
    hash = hash_combine(hash, operand->id);
  }
  for (auto [known, end] = by_hash_.equal_range(hash); known != end; ++known) {
    if (known->second->operands == operands && same_primitive(*known->second->primitive, *own))
      return known->second;
  }

  if (std::ssize(nodes_) >= limits::kParts)
    throw UnsupportedError("the model needs more than " + std::to_string(limits::kParts) + " primitives");
  TensorType type = infer(*own, operands, facts_);
  if (type.rank() > limits::kRank)
    throw UnsupportedError("it needs a tensor of more than " + std::to_string(limits::kRank) + " axes");
  for (const Dim& size : type.shape) {
    expect(!size.is_constant() || size.constant_term() >= 0, Message("the shape ")
                                                                 << type.shape << " has a negative size");
  }
  const int id = static_cast<int>(nodes_.size());
  const bool varies = is_input || own->role() == Role::Control || own->defined_size() ||
                      std::ranges::any_of(operands, [](Value operand) { return operand->varies; });
  const Value value(&nodes_.emplace_back(
      Node{id, std::move(own), std::move(operands), std::move(type), source_, this, varies}));
  by_hash_.emplace(hash, value);
  if (is_input) inputs_.push_back(value);
  return value;
}

void Graph::add_output(Output output) {
  if (const std::optional<int> position = output.takes_over) {
    expect(*position >= 0 && *position < std::ssize(inputs_),
           "an output takes over an input that does not exist");
    expect(std::ranges::count(outputs_, position, &Output::takes_over) == 0,
           "two outputs take over one input");
    const Value input = inputs_[*position];
    expect(input.dtype() == output.value.dtype(), "an output takes over an input of another type");
    require_same_shape(input.shape(), output.value.shape(), facts_);
  }
  outputs_.push_back(std::move(output));
}

void Graph::set_source(const std::string& source) {
  source_ = source;
  facts_.set_context(source.empty() ? "" : source + ": ");
}

std::vector<bool> live_nodes(const Graph& graph) {
  std::vector<bool> live(graph.nodes().size());
  for (const Output& output : graph.outputs()) live[output.value->id] = true;
  for (const Node& node : std::views::reverse(graph.nodes())) {
    const Value value(&node);
    if (value.as<primitives::Input>() != nullptr || node.primitive->defined_size()) live[node.id] = true;
    if (!live[node.id]) continue;
    for (const Value& operand : node.operands) live[operand->id] = true;
  }
  return live;
}

std::vector<std::vector<Value>> users_of(const Graph& graph) {
  const std::vector<bool> live = live_nodes(graph);
  std::vector<std::vector<Value>> users(live.size());
  for (const Node& node : graph.nodes()) {
    if (!live[node.id]) continue;
    for (const Value& operand : node.operands) users[operand->id].emplace_back(&node);
  }
  return users;
}

std::vector<Value> copy_nodes(const Graph& graph, Graph& into, const RewriteRule& rule,
                              const std::function<void(size_t, Value)>& on_ready) {
  const std::vector<bool> live = live_nodes(graph);
  std::multimap<int, size_t> positions;
  for (const Output& output : graph.outputs()) positions.emplace(output.value->id, positions.size());
  std::vector<Value> replacements(live.size());
  std::vector<Value> outputs(positions.size());
  for (const Node& node : graph.nodes()) {
    if (!live[node.id]) continue;
    std::vector<Value> operands;
    for (const Value& operand : node.operands) operands.push_back(replacements[operand->id]);
    into.set_source(node.source);
    const Value replacement = rule ? rule(into, Value(&node), operands) : Value();
    replacements[node.id] = replacement ? replacement : into.add(*node.primitive, operands);
    for (auto [output, end] = positions.equal_range(node.id); output != end; ++output) {
      outputs[output->second] = replacements[node.id];
      if (on_ready) on_ready(output->second, replacements[node.id]);
    }
  }
  into.set_source("");
  return outputs;
}

std::unique_ptr<Graph> rewrite(const Graph& graph, const RewriteRule& rule) {
  auto into = std::make_unique<Graph>(graph.facts());
  const std::vector<Value> values = copy_nodes(graph, *into, rule);
  for (size_t i = 0; i < values.size(); ++i)
    into->add_output({graph.outputs()[i].name, values[i], graph.outputs()[i].takes_over});
  return into;
}

}  // namespace supple

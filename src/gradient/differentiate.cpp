#include "gradient/differentiate.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "gradient/recompute.h"
#include "graph/queries.h"
#include "ops/basic.h"

namespace supple::gradient {
namespace {

using primitives::Input;

/// The values of these names among `all`, which are the graph's "input"s or "output"s.
std::vector<Output> pick(const std::vector<std::string>& names, const std::vector<Output>& all,
                         std::string_view kind) {
  std::vector<Output> picked;
  for (const std::string& name : names) {
    const auto found = std::ranges::find(all, name, &Output::name);
    if (found == all.end()) {
      throw InputError(fmt::format("the model has no {} {}; its {}s are {}", kind, quote(name),
                                   kind.substr(0, kind.find(' ')),
                                   join(all, [](const Output& each) { return quote(each.name); })));
    }
    if (!is_float(found->value.dtype()))
      throw InputError(fmt::format("{} is {}, and only floats have gradients", quote(name),
                                   long_name(found->value.dtype())));
    if (std::ranges::count(names, name) > 1) throw InputError(quote(name) + " is named twice");
    picked.push_back(*found);
  }
  return picked;
}

}  // namespace

std::string unused_label(const Graph& graph, std::string name) {
  while (std::ranges::count(graph.inputs(), name, label_of) != 0) name += "_";
  return name;
}

Value add_input_like(Graph& graph, const std::string& name, const TensorType& type,
                     const std::function<Message(const Shape&)>& mismatch) {
  Shape shape;
  for (const Dim& size : type.shape) {
    const std::optional<Symbol> symbol = Symbol::from(size);
    const auto declares = [&](Value input) {
      return std::ranges::count(input.as<Input>()->shape, size) != 0;
    };
    const bool is_named = symbol && std::ranges::any_of(graph.inputs(), declares);
    shape.push_back(size.is_constant()
                        ? size
                        : Symbol::size(is_named ? symbol->name() : fmt::format("{}_{}", name, shape.size())));
  }
  graph.set_source("");
  for (size_t axis = 0; axis < shape.size(); ++axis)
    graph.facts().require_equal(shape[axis], type.shape[axis], mismatch(shape));
  return graph.add(Input(unused_label(graph, name), type.dtype, shape, false));
}

Value distinct_copy(Value value) {
  primitives::Elementwise same(ScalarOp::Cast, value.dtype());
  same.copy = std::ssize(value.graph().nodes());
  return value.graph().add(same, {value});
}

std::unique_ptr<Graph> differentiate(const Graph& graph, const Request& request) {
  Graph whole(graph.facts());
  std::vector<Output> outputs;
  for (const Value& value : copy_nodes(graph, whole))
    outputs.push_back({graph.outputs()[outputs.size()].name, value});
  std::vector<Output> inputs;
  for (const Value& input : whole.inputs()) {
    if (!request.wrt.empty() || (is_float(input.dtype()) && !input.as<Input>()->parameter))
      inputs.push_back({label_of(input), input});
  }
  if (!request.wrt.empty()) inputs = pick(request.wrt, inputs, "input or weight");
  if (!request.outputs.empty()) outputs = pick(request.outputs, outputs, "output");
  std::erase_if(outputs, [](const Output& output) { return !is_float(output.value.dtype()); });
  if (outputs.empty()) throw UnsupportedError("no output of the model is a float, so it has no gradient");
  if (inputs.empty()) throw InputError("no input of the model is a float: name its weights in wrt");

  const size_t boundary = whole.nodes().size();
  Values results;
  Values seeds;
  for (const Output& output : outputs) {
    const TensorType type = {output.value.dtype(), output.value.shape()};
    results.push_back(output.value);
    seeds.push_back(add_input_like(whole, "grad_" + output.name, type, [&](const Shape& given) {
      return Message("the gradient of output " + quote(output.name) + " has the shape ")
             << given << ", but that output has " << type.shape;
    }));
  }
  Values wrt;
  for (const Output& input : inputs) wrt.push_back(input.value);
  const Values gradients = backpropagate(results, seeds, wrt);
  for (size_t i = 0; i < wrt.size(); ++i)
    whole.add_output({"grad_" + inputs[i].name, ops::cast(or_zeros(gradients[i], wrt[i]), wrt[i].dtype())});
  return recompute_cheap_values(whole, boundary);
}

}  // namespace supple::gradient

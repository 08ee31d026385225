#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/text.h"
#include "graph/control.h"
#include "graph/kernels.h"
#include "reference/products.h"
#include "reference/reference.h"
#include "shape/bounds.h"

namespace supple::reference {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)
using Tensors = std::vector<Tensor>;

void bind_input(Value input, const Tensor& tensor, Bindings& sizes) {
  const Input& declared = *input.as<Input>();
  const bool is_wide = tensor.dtype() == DType::F64 && is_float(declared.dtype);
  bool suits = (tensor.dtype() == declared.dtype || is_wide) && tensor.rank() == input.rank();
  for (int axis = 0; suits && axis < tensor.rank(); ++axis) {
    const Dim& size = declared.shape[axis];
    if (Symbol::from(size)) sizes.emplace(size, tensor.shape()[axis]);
    suits = substitute(size, sizes) == tensor.shape()[axis] && tensor.shape()[axis] <= interval_of(size).high;
  }
  if (suits) return;
  throw InputError(fmt::format("input {} is {}[{}], not {}", quote(declared.label),
                               short_name(tensor.dtype()), join(tensor.shape()), input->type.str()));
}

/// Tests the requirements whose symbols all have values.
void check_requirements(const Facts& facts, const Bindings& sizes) {
  for (const Requirement& requirement : facts.requirements()) {
    const std::optional<int64_t> value = substitute(requirement.value, sizes).constant();
    if (!value || (requirement.kind == Requirement::Kind::Zero ? *value == 0 : *value >= 0)) continue;
    const Message& message = requirement.message;
    std::string text = message.texts()[0];
    for (size_t i = 0; i < message.sizes().size(); ++i) {
      text += substitute(message.sizes()[i], sizes).str() + message.texts()[i + 1];
    }
    throw InputError(text);
  }
}

int64_t value_of(const Dim& size, const Bindings& sizes) { return substitute(size, sizes).constant_term(); }

/// `empty` has the type of a stack of no parts.
Tensor stack(Tensors parts, const Tensor& empty) {
  if (parts.empty()) return empty;
  // In the wide mode, what a step only passes on is not widened.
  if (std::ranges::adjacent_find(parts, std::not_equal_to(), &Tensor::dtype) != parts.end())
    std::ranges::transform(parts, parts.begin(), widened);
  const Tensor& first = parts.front();
  Integers shape = first.shape();
  shape.insert(shape.begin(), std::ssize(parts));
  Tensor all(first.dtype(), shape);
  for (int64_t i = 0; i < std::ssize(parts); ++i) {
    if (parts[i].shape() != first.shape())
      throw InputError("a stacked result changes its shape between steps");
    parts[i].copy_to(all.view(first.shape(), dense_strides(first.shape()), i * first.count()));
  }
  return all;
}

constexpr int kNotNeeded = -1;

/// For each node by id, the last node that reads it.
std::vector<int> last_reads(const Graph& graph, const Folded& given) {
  std::vector<int> last(graph.nodes().size(), kNotNeeded);
  for (const Output& output : graph.outputs()) last[output.value->id] = INT32_MAX;
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (node.primitive->defined_size() || draws_within(*node.primitive))
      last[node.id] = std::max(last[node.id], node.id);
    if (last[node.id] == kNotNeeded || given.contains(node.id)) continue;
    for (const Value& operand : node.operands) last[operand->id] = std::max(last[operand->id], node.id);
  }
  return last;
}

Tensor expect_shape(Value value, const Tensor& tensor, const Bindings& sizes) {
  if (value.as<ReadSize>() != nullptr || tensor.shape() == bound_shape(value.shape(), sizes)) return tensor;
  throw InputError(fmt::format("{} gives the shape [{}], not [{}]", value->source, join(tensor.shape()),
                               join(bound_shape(value.shape(), sizes))));
}

class Interpreter {
 public:
  explicit Interpreter(Arithmetic& arithmetic) : arithmetic_(arithmetic) {}

  /// Adds the sizes that the graph defines to `sizes`.
  Tensors run_graph(const Graph& graph, std::span<const Tensor> inputs, Bindings& sizes,
                    const Folded& given = {}) {
    Tensors values(graph.nodes().size());
    std::map<int, Tensors> results;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Shape& shape = graph.inputs()[i].as<Input>()->shape;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (Symbol::from(shape[axis])) sizes.emplace(shape[axis], inputs[i].shape()[axis]);
      }
      values[graph.inputs()[i]->id] = inputs[i];
    }
    check_requirements(graph.facts(), sizes);

    const std::vector<int> last = last_reads(graph, given);
    for (const Node& node : graph.nodes()) {
      const Value value(&node);
      if (last[node.id] == kNotNeeded || value.as<Input>() != nullptr) continue;
      Tensors operands;
      for (const Value& operand : node.operands) operands.push_back(values[operand->id]);
      for (const Value& operand : node.operands) {
        if (last[operand->id] == node.id) values[operand->id] = {};
      }
      if (const auto known = given.find(node.id); known != given.end()) {
        values[node.id] = expect_shape(value, known->second, sizes);
      } else if (const auto* result = value.as<Result>()) {
        values[node.id] = results.at(node.operands[0]->id).at(result->index);
      } else if (const auto* size = value.as<ResultSize>()) {
        sizes.emplace(size->size, results.at(node.operands[0]->id).at(size->index).shape().at(size->axis));
      } else if (const auto* draw = value.as<Draw>()) {
        sizes.emplace(draw->size, draws_++);
      } else if (const auto* choice = value.as<If>()) {
        results[node.id] = run_branch(*choice, operands, sizes);
      } else if (const auto* loop = value.as<While>()) {
        results[node.id] = run_loop(*loop, operands, sizes);
      } else if (const auto* loops = value.as<Loops>()) {
        results[node.id] =
            arithmetic_.compute_loops(bound_kernel(loops->kernel, loops->sizes), operands, sizes);
      } else {
        values[node.id] = arithmetic_.compute(value, operands, sizes);
      }
      if (const auto* readback = value.as<ReadSize>())
        sizes.emplace(readback->size, values[node.id].at(0).integer);
      if (node.primitive->defined_size()) check_requirements(graph.facts(), sizes);
    }
    Tensors outputs;
    for (const Output& output : graph.outputs()) outputs.push_back(values[output.value->id].dense());
    return outputs;
  }

 private:
  Tensors run_branch(const If& choice, std::span<const Tensor> operands, Bindings sizes) {
    const size_t count = choice.if_true->inputs().size();
    return value_of(choice.condition, sizes) != 0
               ? run_graph(*choice.if_true, operands.first(count), sizes)
               : run_graph(*choice.if_false, operands.subspan(count), sizes);
  }

  Tensors run_loop(const While& loop, Tensors inputs, const Bindings& outer) {
    const std::vector<Output>& declared = loop.body->outputs();
    std::vector<Tensors> stacks(declared.size());
    for (int64_t number = 0; number < value_of(loop.most_steps, outer); ++number) {
      poll_interrupt();
      Bindings sizes = outer;
      sizes.emplace(loop.number, number);
      const Tensors outputs = run_graph(*loop.body, inputs, sizes);
      std::copy_n(outputs.begin(), loop.carried, inputs.begin());
      for (size_t i = loop.carried; i < outputs.size(); ++i) stacks[i].push_back(outputs[i]);
      if (value_of(loop.proceeds, sizes) == 0) break;
    }
    inputs.resize(loop.carried);
    for (size_t i = loop.carried; i < declared.size(); ++i) {
      const Value part = declared[i].value;
      Integers shape = {0};
      for (const Dim& size : part.shape()) shape.push_back(substitute(size, outer).constant().value_or(0));
      inputs.push_back(stack(stacks[i], Tensor(part.dtype(), shape)));
    }
    return inputs;
  }

  Arithmetic& arithmetic_;
  int64_t draws_ = 0;
};

}  // namespace

std::vector<Tensor> run(const Graph& graph, const std::vector<Tensor>& inputs, Mode mode) {
  Arithmetic arithmetic(mode);
  return run(graph, inputs, arithmetic);
}

std::vector<Tensor> run(const Graph& graph, const std::vector<Tensor>& inputs, Arithmetic& arithmetic,
                        const Folded& given) {
  if (inputs.size() != graph.inputs().size()) {
    throw InputError(fmt::format("the graph takes {} inputs, not {}", graph.inputs().size(), inputs.size()));
  }
  Bindings sizes;
  for (size_t i = 0; i < inputs.size(); ++i) bind_input(graph.inputs()[i], inputs[i], sizes);
  return Interpreter(arithmetic).run_graph(graph, inputs, sizes, given);
}

}  // namespace supple::reference

#include "training/losses.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "gradient/differentiate.h"
#include "language/call.h"
#include "ops/indexing.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/reductions.h"

namespace supple::training {
namespace {

Value total(Value x) { return ops::reshape(ops::reduce_sum(x, ops::axis_range(0, x.rank())), {}); }

LossTotals totals_of(Value losses) {
  return {total(losses), ops::size_like(losses, product(losses.shape())), ops::scalar_like(losses, 0)};
}

const Output& judged_output(const Loss& loss, const std::vector<Output>& outputs) {
  const auto found = loss.output ? std::ranges::find(outputs, *loss.output, &Output::name) : outputs.begin();
  if (found == outputs.end()) {
    throw InputError(fmt::format("the model has no output {}; it has {}", quote(loss.output.value_or("")),
                                 join(outputs, [](const Output& each) { return quote(each.name); })));
  }
  if (!is_float(found->value.dtype())) {
    throw InputError(fmt::format("output {} is {}, but a loss needs floats: choose another with output=",
                                 quote(found->name), long_name(found->value.dtype())));
  }
  return *found;
}

Value add_labels(const Output& output, const TensorType& type) {
  Graph& graph = output.value.graph();
  const Value labels = gradient::add_input_like(graph, "labels", type, [&](const Shape& given) {
    return Message("the labels have the shape ")
           << given << ", but output " + quote(output.name) + " needs " << type.shape;
  });
  graph.set_source("the loss");
  return labels;
}

LossTotals squared_error(const Output& output) {
  const Value labels = add_labels(output, {output.value.dtype(), output.value.shape()});
  const Value error = ops::widen(output.value) - ops::widen(labels);
  return totals_of(error * error);
}

int64_t class_axis(const Loss& loss, const Output& output) {
  const Value logits = output.value;
  const int rank = logits.rank();
  const bool is_last = rank <= 1 || (logits.size(-1).is_constant() && !logits.size(1).is_constant());
  const int64_t axis = loss.class_axis.value_or(is_last ? -1 : 1);
  if (axis < -rank || axis >= rank)
    throw InputError(fmt::format("output {} has rank {}, so its classes cannot be axis {}",
                                 quote(output.name), rank, axis));
  return ops::normalize_axis(axis, rank);
}

LossTotals cross_entropy(const Loss& loss, const Output& output) {
  const int64_t axis = class_axis(loss, output);
  Graph& graph = output.value.graph();
  const Dim classes = output.value.size(axis);
  Shape shape = output.value.shape();
  if (!loss.takes_probabilities) shape.erase(shape.begin() + axis);
  const Value given =
      add_labels(output, {loss.takes_probabilities ? output.value.dtype() : DType::I64, shape});
  const Value surprises = -ops::log_softmax(ops::widen(output.value), {axis});
  const DType dtype = surprises.dtype();
  const Value labels = loss.takes_probabilities ? given : ops::unsqueeze(given, {axis});
  Value shares = ops::cast(
      loss.takes_probabilities ? labels : ops::equal(ops::positions(graph, surprises.shape(), axis), labels),
      dtype);
  if (loss.smoothing != 0)
    shares = shares * (1 - loss.smoothing) + loss.smoothing / ops::size_like(shares, classes);
  // A class that has no share may have a logit of -inf.
  const Value losses = ops::reduce_sum(ops::elementwise(ScalarOp::MulOrZero, {shares, surprises}), {axis});
  if (loss.takes_probabilities) return totals_of(losses);
  const Value counts = ops::logical_not(ops::equal(labels, ops::size_like(labels, loss.ignored_label)));
  const Value is_stray =
      ops::logical_or(ops::less(labels, 0), ops::less_equal(ops::size_like(labels, classes), labels));
  return {total(ops::where(counts, losses, 0)), total(ops::cast(counts, dtype)),
          total(ops::cast(ops::logical_and(counts, is_stray), dtype))};
}

/// A single number is taken for the mean over the batch, and anything else for the losses themselves.
LossTotals totals_of_stated(Value losses, Value batch) {
  if (!is_float(losses.dtype()))
    throw InputError("the loss must be floats, not " + std::string(long_name(losses.dtype())));
  LossTotals totals = totals_of(ops::widen(losses));
  if (product(losses.shape()) != 1 || !batch || batch.rank() == 0) return totals;
  totals.count = ops::size_like(totals.sum, batch.size(0));
  totals.sum = ops::elementwise(ScalarOp::MulOrZero, {totals.count, totals.sum});
  return totals;
}

LossTotals kernel_loss(const Loss& loss, const std::vector<Output>& outputs) {
  Graph& graph = outputs[0].value.graph();
  const Kernel signature = language::read_signature(loss.kernel).kernel;
  if (signature.outputs.size() != 1 || signature.inputs.empty())
    throw InputError("a kernel that is a loss needs an input, and exactly one output");
  std::vector<Value> operands;
  for (const KernelTensor& input : signature.inputs) {
    const auto named = std::ranges::find(outputs, input.name, &Output::name);
    operands.push_back(named == outputs.end() ? Value() : named->value);
  }
  if (loss.output || std::ranges::count(operands, Value()) == std::ssize(operands))
    operands[0] = judged_output(loss, outputs).value;
  const Value batch =
      *std::ranges::find_if(operands, [](Value operand) { return static_cast<bool>(operand); });
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i]) continue;
    TensorType type = signature.inputs[i].type;
    for (Dim& size : type.shape) size = size.is_constant() ? size : Symbol::size(size.str());
    operands[i] = graph.add(primitives::Input(gradient::unused_label(graph, signature.inputs[i].name),
                                              type.dtype, type.shape, false));
  }
  graph.set_source("the loss " + quote(signature.name));
  return totals_of_stated(language::call_kernel(graph, loss.kernel, operands)[0], batch);
}

}  // namespace

std::string Loss::describe() const {
  return fmt::format("loss {} {} {} {} {} {} {}", static_cast<int>(kind), output ? quote(*output) : "first",
                     quote(kernel), class_axis ? std::to_string(*class_axis) : "usual", ignored_label,
                     smoothing, takes_probabilities);
}

LossTotals add_loss(const Loss& loss, const std::vector<Output>& outputs) {
  if (loss.kind == Loss::Kind::Kernel) return kernel_loss(loss, outputs);
  const Output& output = judged_output(loss, outputs);
  if (loss.kind == Loss::Kind::SquaredError) return squared_error(output);
  if (loss.kind == Loss::Kind::CrossEntropy) return cross_entropy(loss, output);
  Graph& graph = output.value.graph();
  graph.set_source("the loss");
  const Value first = graph.inputs().at(0);
  return totals_of_stated(output.value, first.as<primitives::Input>()->parameter ? Value() : first);
}

}  // namespace supple::training

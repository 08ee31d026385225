// Operators that serve training, or have a mode for it.
#include "ops/training.h"

#include <array>

#include "base/text.h"
#include "onnx/operators.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/random.h"

namespace supple::onnx {
namespace {

/// The mean and variance of each channel in this batch. Sets the outputs that follow from them.
std::array<Value, 2> batch_statistics(NodeReader& node, Value x) {
  const double momentum = node.real("momentum", 0.9F);
  Integers axes = ops::axis_range(2, x.rank());
  axes.push_back(0);
  const ops::Moments moments = ops::moments(x, axes);
  const std::array current = {ops::squeeze(moments.mean, axes), ops::squeeze(moments.variance, axes)};
  for (size_t i = 0; i < current.size(); ++i) {
    const Value running = node.input(3 + i);
    const Value old = ops::widen(running);
    const Value fresh = ops::cast(ops::reshape(current.at(i), running.shape()), old.dtype());
    node.set_output(1 + i, ops::cast(old * momentum + fresh * (1 - momentum), running.dtype()));
    if (node.opset() < 14) node.set_output(3 + i, ops::cast(fresh, running.dtype()));
  }
  return current;
}

Value batch_normalization(NodeReader& node) {
  node.ignore({"momentum"});
  // Before opset 14, asking for the statistics was what chose training.
  bool trains = node.opset() >= 14 && node.flag("training_mode");
  for (size_t output = 1; node.opset() < 14 && output < node.output_count(); ++output)
    trains = trains || node.wants_output(output);
  const bool is_spatial = node.flag("spatial", true);
  const Value original = node.input(0);
  ops::expect_rank(original, "the input", 1);
  // A vector is a batch with one channel. With spatial=0, each element of a sample is a channel.
  const Value x = original.rank() == 1 || !is_spatial ? ops::flatten_at(original, 1) : original;
  const auto vector = [&](size_t position) {
    const Value value = node.input(position);
    return is_spatial ? value : ops::reshape(value, {product(value.shape())});
  };
  const auto [mean, variance] = trains ? batch_statistics(node, x) : std::array{vector(3), vector(4)};
  return ops::reshape(ops::batch_norm(x, vector(1), vector(2), mean, variance, node.real("epsilon", 1e-5F)),
                      original.shape());
}

Value dropout(NodeReader& node) {
  node.ignore({"ratio", "seed"});
  const Value x = node.input(0);
  const Value ratio = node.optional_input(1);
  const Value trains = node.optional_input(2);
  if (!trains || node.known().elements(trains) == Shape{0}) {
    // Before opset 10 the mask had the input's type.
    const Value kept = ops::scalar(x.graph(), 1, node.opset() < 10 ? x.dtype() : DType::Bool);
    node.set_output(1, ops::broadcast_to(kept, x.shape()));
    return x;
  }
  const Value stated = ratio ? ops::cast(ratio, DType::F64) : ops::scalar(x.graph(), 0.5, DType::F64);
  const auto seed = node.has("seed") ? std::optional<double>(node.integer("seed")) : std::nullopt;
  const ops::Dropped dropped =
      ops::dropout(x, ops::where(trains, stated, 0), ops::random_key(x.graph(), seed));
  node.set_output(1, dropped.mask);
  return dropped.result;
}

Value loss_of(NodeReader& node, Value log_probabilities) {
  using enum ops::LossReduction;
  const auto reduction =
      node.choice<ops::LossReduction>("reduction", {{"mean", WeightedMean}, {"sum", Sum}, {"none", None}});
  const auto ignored = node.has("ignore_index") ? std::optional(node.integer("ignore_index")) : std::nullopt;
  return ops::negative_log_likelihood(log_probabilities, node.input(1), node.optional_input(2), ignored,
                                      reduction);
}

Value softmax_cross_entropy_loss(NodeReader& node) {
  const Value scores = node.input(0);
  const Value log_probabilities = ops::log_softmax(ops::widen(scores), {1});
  node.set_output(1, ops::cast(log_probabilities, scores.dtype()));
  return ops::cast(loss_of(node, log_probabilities), scores.dtype());
}

/// After the rate and the count of steps, an optimiser's inputs are all the weights, all their gradients, and
/// all of each of its `states`. Its outputs are in the same order, without the gradients.
Value optimize(NodeReader& node, size_t states,
               const std::function<std::vector<Value>(const ops::Descent&)>& step) {
  const double decay = node.real("norm_coefficient", 0);
  const std::vector<Value> inputs = node.all_inputs();
  const size_t each = 2 + states;
  expect(inputs.size() > 2 && (inputs.size() - 2) % each == 0,
         fmt::format("after the first 2 inputs, there must be {} for each weight", each));
  const size_t count = (inputs.size() - 2) / each;
  for (size_t i = 0; i < count; ++i) {
    const auto operand = [&](size_t kind) { return inputs[2 + (kind * count) + i]; };
    const Value weight = operand(0);
    expect(is_float(weight.dtype()), "the weights must hold floats");
    const auto scalar = [&](Value value) { return ops::cast(ops::reshape(value, {}), weight.dtype()); };
    ops::Descent descent = {scalar(inputs[0]), scalar(inputs[1]), weight, weight * decay + operand(1), {}};
    for (size_t kind = 2; kind < each; ++kind) descent.state.push_back(operand(kind));
    const std::vector<Value> results = step(descent);
    for (size_t kind = 0; kind < results.size(); ++kind) node.set_output((kind * count) + i, results[kind]);
  }
  return {};
}

Value adagrad(NodeReader& node) {
  return optimize(node, 1, [&](const ops::Descent& descent) {
    return ops::adagrad_step(descent, node.real("decay_factor", 0), node.real("epsilon", 1e-6F));
  });
}

Value adam(NodeReader& node) {
  return optimize(node, 2, [&](const ops::Descent& descent) {
    std::vector<Value> results = ops::adam_step(descent, node.real("alpha", 0.9F), node.real("beta", 0.999F),
                                                node.real("epsilon", 1e-6F));
    results[0] = ops::scaled(results[0], 1 - node.real("norm_coefficient_post", 0));
    return results;
  });
}

Value momentum(NodeReader& node) {
  const bool nesterov = node.choice<bool>("mode", {{"standard", false}, {"nesterov", true}});
  return optimize(node, 1, [&](const ops::Descent& descent) {
    return ops::momentum_step(descent, node.real("alpha"), node.real("beta"), nesterov);
  });
}

constexpr auto kOperators = std::to_array<Operator>({
    {"BatchNormalization", 7, batch_normalization},
    {"Dropout", 7, dropout},
    {"NegativeLogLikelihoodLoss", 12, [](NodeReader& node) { return loss_of(node, node.input(0)); }},
    {"SoftmaxCrossEntropyLoss", 12, softmax_cross_entropy_loss},
    {"ai.onnx.preview.training.Adagrad", 1, adagrad},
    {"ai.onnx.preview.training.Adam", 1, adam},
    {"ai.onnx.preview.training.Momentum", 1, momentum},
});

}  // namespace

std::span<const Operator> training_operators() { return kOperators; }

}  // namespace supple::onnx

// RNN, GRU and LSTM.
#include "ops/recurrent.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.h"
#include "onnx/operators.h"
#include "ops/activations.h"
#include "ops/data_checks.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/quantization.h"

namespace supple::onnx {
namespace {

struct NamedActivation {
  std::string_view name;
  /// The default of each parameter that it takes.
  std::optional<double> alpha;
  std::optional<double> beta;
  Value (*apply)(Value x, double alpha, double beta);
};

constexpr auto kActivations = std::to_array<NamedActivation>({
    {"affine", 1, 0, [](Value x, double alpha, double beta) { return x * alpha + beta; }},
    {"elu", 1, {}, [](Value x, double alpha, double) { return ops::elu(x, alpha); }},
    {"hardsigmoid", 0.2, 0.5, ops::hard_sigmoid},
    {"leakyrelu",
     0.01,
     {},
     [](Value x, double alpha, double) { return ops::leaky_relu(x, ops::scalar_like(x, alpha)); }},
    {"relu", {}, {}, [](Value x, double, double) { return ops::relu(x); }},
    {"scaledtanh", 1, 1, [](Value x, double alpha, double beta) { return ops::tanh(x * beta) * alpha; }},
    {"sigmoid", {}, {}, [](Value x, double, double) { return ops::sigmoid(x); }},
    {"softplus", {}, {}, [](Value x, double, double) { return ops::softplus(x); }},
    {"softsign", {}, {}, [](Value x, double, double) { return ops::softsign(x); }},
    {"tanh", {}, {}, [](Value x, double, double) { return ops::tanh(x); }},
    {"thresholdedrelu",
     1,
     {},
     [](Value x, double alpha, double) { return ops::where(ops::less(x, alpha), 0, x); }},
});

/// A list of parameters, from which each activation that has such a parameter takes the next.
class Parameters {
 public:
  Parameters(NodeReader& node, std::string_view name)
      : values_(node.has(name) ? node.reals(name) : Tensor(DType::F32, {0})) {}

  double take(std::optional<double> fallback) {
    return fallback && next_ < values_.count() ? values_.at(next_++).real : fallback.value_or(0);
  }

 private:
  Tensor values_;
  int64_t next_ = 0;
};

/// The activations of each direction in turn.
std::vector<ops::Activation> read_activations(NodeReader& node, const std::vector<std::string_view>& defaults,
                                              int64_t directions) {
  std::vector<std::string_view> names;
  for (int64_t i = 0; i < directions; ++i) names.insert(names.end(), defaults.begin(), defaults.end());
  const size_t count = names.size();
  if (node.has("activations")) names = node.texts("activations");
  // RNN's own default has two, whatever the direction.
  expect(names.size() == count || (count == 1 && names.size() == 2),
         fmt::format("there must be {} activations, not {}", count, names.size()));
  Parameters alphas(node, "activation_alpha");
  Parameters betas(node, "activation_beta");
  std::vector<ops::Activation> activations;
  for (const std::string_view name : names) {
    const auto* row = std::ranges::find_if(kActivations, [&](const NamedActivation& candidate) {
      return std::ranges::equal(name, candidate.name,
                                [](unsigned char a, char b) { return std::tolower(a) == b; });
    });
    expect(row != kActivations.end(), fmt::format("there is no activation {}", quote(name)));
    activations.emplace_back([row, alpha = alphas.take(row->alpha), beta = betas.take(row->beta)](Value x) {
      return row->apply(x, alpha, beta);
    });
  }
  return activations;
}

/// What the three operators have in common.
class Layer {
 public:
  Layer(NodeReader& node, int64_t gates, const std::vector<std::string_view>& activations,
        bool is_quantized = false)
      : node_(node),
        is_reverse_(node.choice<std::vector<bool>>(
            "direction", {{"forward", {false}}, {"reverse", {true}}, {"bidirectional", {false, true}}})),
        activations_(read_activations(node, activations, directions())),
        activation_count_(activations.size()),
        gates_(gates),
        is_batch_first_(node.opset() >= 14 && node.flag("layout")) {
    if (node.has("clip")) clip_ = node.real("clip");
    expect(clip_.value_or(1) > 0, "clip must be positive");
    ops::expect_rank(node.input(0), "X", 3, 3);
    ops::expect_rank(node.input(2), "R", 3, 3);
    expect(is_float(node.input(0).dtype()), "X must hold floats");
    x_ = swap_batch(ops::widen(node.input(0)));
    input_weights_ = is_quantized ? dequantized(1, 8) : node.input(1);
    state_weights_ = is_quantized ? dequantized(2, 10) : node.input(2);
    hidden_ = node.has("hidden_size") ? node.integer("hidden_size") : state_weights_.size(2);
  }

  ops::Activation activation(int64_t direction, size_t position) const {
    return activations_[(direction * activation_count_) + position];
  }

  ops::Activation clipped_activation(int64_t direction, size_t position) const {
    if (!clip_) return activation(direction, position);
    return [inner = activation(direction, position), bound = *clip_](Value x) {
      return inner(ops::minimum(ops::maximum(x, -bound), bound));
    };
  }

  Value peepholes(int64_t direction) const {
    return node_.optional_input(7) ? share(node_.input(7), "P", {3 * hidden_}, direction) : Value();
  }

  /// Runs each direction of a layer with `states` states, and sets the node's outputs.
  template <typename Run>
  Value run(size_t states, Run run_direction) const {
    std::vector<std::vector<Value>> outputs(states + 1);
    for (int64_t direction = 0; direction < directions(); ++direction) {
      const ops::RecurrenceResult result = run_direction(operands(states, direction), direction);
      outputs[0].push_back(ops::unsqueeze(result.hidden, {1}));
      for (size_t i = 0; i < states; ++i) outputs[i + 1].push_back(ops::unsqueeze(result.last[i], {0}));
    }
    const DType dtype = node_.input(0).dtype();
    for (size_t i = 1; i <= states; ++i)
      node_.set_output(i, ops::cast(swap_batch(ops::concat(outputs[i], 0)), dtype));
    const Value hidden = ops::concat(outputs[0], 1);
    return ops::cast(is_batch_first_ ? ops::move_axis(hidden, 2, 0) : hidden, dtype);
  }

 private:
  int64_t directions() const { return std::ssize(is_reverse_); }
  Value swap_batch(Value x) const { return is_batch_first_ ? ops::move_axis(x, 1, 0) : x; }

  /// Weights that are stored transposed, with their scales and zero points at `scales` and the input after.
  Value dequantized(size_t position, size_t scales) const {
    ops::expect_rank(node_.input(position), "each weight", 3, 3);
    const auto spread = [&](size_t input) {
      return ops::reshape_inferring(node_.input(input), {directions(), 1, -1});
    };
    return ops::transpose(ops::dequantize({node_.input(position), spread(scales), spread(scales + 1)}),
                          {0, 2, 1});
  }

  /// One direction's part of an input, which must have this shape.
  Value share(Value x, const std::string& name, Shape shape, int64_t direction) const {
    expect(x.dtype() == node_.input(0).dtype(), name + " must have the type of X");
    shape.insert(shape.begin(), directions());
    const Message message = Message(name) << " must have the shape " << shape << ", not " << x.shape();
    expect(x.rank() == std::ssize(shape), message);
    for (int axis = 0; axis < x.rank(); ++axis)
      x.graph().facts().require_equal(x.size(axis), shape[axis], message);
    return ops::widen(ops::squeeze(ops::narrow(x, 0, direction, 1), {0}));
  }

  ops::Recurrence operands(size_t states, int64_t direction) const {
    const Dim rows = gates_ * hidden_;
    ops::Recurrence layer;
    layer.x = x_;
    layer.is_reverse = is_reverse_[direction];
    layer.input_weights = share(input_weights_, "W", {rows, x_.size(2)}, direction);
    layer.state_weights = share(state_weights_, "R", {rows, hidden_}, direction);
    if (node_.optional_input(3)) {
      const Value biases = share(node_.input(3), "B", {2 * rows}, direction);
      layer.input_bias = ops::narrow(biases, 0, 0, rows);
      layer.state_bias = ops::narrow(biases, 0, rows, rows);
    }
    if (const Value lengths = node_.optional_input(4)) {
      expect(is_integer(lengths.dtype()), "sequence_lens must hold integers");
      require_same_shape(lengths.shape(), {x_.size(1)}, node_.graph().facts());
      layer.lengths = ops::cast(lengths, DType::I64);
      ops::require_between(layer.lengths, 0, x_.size(0),
                           Message("each of sequence_lens must be from 0 to ") << x_.size(0));
    }
    const Shape shape = {x_.size(1), hidden_};
    for (size_t i = 0; i < states; ++i) {
      const Value given = node_.optional_input(5 + i);
      layer.initial.push_back(
          given ? share(swap_batch(given), i == 0 ? "initial_h" : "initial_c", shape, direction)
                : ops::broadcast_to(ops::scalar_like(x_, 0), shape));
    }
    return layer;
  }

  NodeReader& node_;
  /// For each direction.
  std::vector<bool> is_reverse_;
  std::vector<ops::Activation> activations_;
  size_t activation_count_;
  int64_t gates_;
  bool is_batch_first_;
  std::optional<double> clip_;
  Value x_;
  Value input_weights_;
  Value state_weights_;
  Dim hidden_;
};

Value simple_rnn(NodeReader& node) {
  const Layer layer(node, 1, {"Tanh"});
  return layer.run(1, [&](const ops::Recurrence& operands, int64_t direction) {
    return ops::simple_rnn(operands, layer.clipped_activation(direction, 0));
  });
}

Value gru(NodeReader& node) {
  const Layer layer(node, 3, {"Sigmoid", "Tanh"});
  return layer.run(1, [&](const ops::Recurrence& operands, int64_t direction) {
    return ops::gru(operands, {layer.clipped_activation(direction, 0), layer.clipped_activation(direction, 1),
                               node.flag("linear_before_reset")});
  });
}

template <bool kIsQuantized>
Value lstm(NodeReader& node) {
  const Layer layer(node, 4, {"Sigmoid", "Tanh", "Tanh"}, kIsQuantized);
  return layer.run(2, [&](const ops::Recurrence& operands, int64_t direction) {
    return ops::lstm(operands,
                     {layer.clipped_activation(direction, 0), layer.clipped_activation(direction, 1),
                      layer.activation(direction, 2), layer.peepholes(direction), node.flag("input_forget")});
  });
}

constexpr auto kOperators = std::to_array<Operator>({
    {"GRU", 7, gru},
    {"LSTM", 7, lstm<false>},
    {"RNN", 7, simple_rnn},
    {"com.microsoft.DynamicQuantizeLSTM", 1, lstm<true>},
});

}  // namespace

std::span<const Operator> recurrent_operators() { return kOperators; }

}  // namespace supple::onnx

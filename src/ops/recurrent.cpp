#include "ops/recurrent.h"

#include "ops/control.h"
#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/math.h"
#include "ops/movement.h"

namespace supple::ops {
namespace {

/// Gives the next states from the last, and from `input`, this step's share of the inputs' product.
using Cell = std::function<std::vector<Value>(Region& region, Value input, const std::vector<Value>& states)>;

/// `x` by a matrix that has a row for each result.
Value project(Value x, Value weights) { return matmul(x, transpose(weights, {1, 0})); }

Value both_biases(const Recurrence& layer) {
  return layer.input_bias ? layer.input_bias + layer.state_bias : Value();
}

RecurrenceResult recur(const Recurrence& layer, Value bias, const Cell& cell) {
  Graph& graph = layer.x.graph();
  const Dim time = layer.x.size(0);
  Value inputs = project(layer.x, layer.input_weights);
  if (bias) inputs = inputs + bias;
  const Value ends = layer.lengths ? unsqueeze(layer.lengths, {1}) : Value();
  std::vector<Value> last = repeat(
      graph, time, layer.initial, [&](Region& region, const Dim& number, const std::vector<Value>& states) {
        const Dim now = layer.is_reverse ? time - 1 - number : number;
        std::vector<Value> next =
            cell(region, squeeze(narrow(region.capture(inputs), 0, now, 1), {0}), states);
        // A row stands still in its padding, so in reverse it starts from its own end.
        for (size_t i = 0; ends && i < next.size(); ++i)
          next[i] = where(less(sizes(region.graph(), {}, {now}), region.capture(ends)), next[i], states[i]);
        return Step{next, {next[0]}};
      });
  Value hidden = layer.is_reverse ? flip(last.back(), 0) : last.back();
  last.pop_back();
  if (ends) {
    hidden = where(less(positions(graph, hidden.shape(), 0), ends), hidden, 0);
    for (Value& state : last) state = where(greater(ends, 0), state, 0);
  }
  return {hidden, last};
}

}  // namespace

RecurrenceResult simple_rnn(const Recurrence& layer, const Activation& activation) {
  return recur(layer, both_biases(layer), [&](Region& region, Value input, const std::vector<Value>& states) {
    return std::vector{activation(project(states[0], region.capture(layer.state_weights)) + input)};
  });
}

RecurrenceResult gru(const Recurrence& layer, const GruOptions& options) {
  const Dim size = layer.initial[0].size(1);
  const bool resets_bias = options.resets_product && layer.state_bias;
  const Value bias = resets_bias
                         ? layer.input_bias + pad(narrow(layer.state_bias, 0, 0, 2 * size), {0}, {size})
                         : both_biases(layer);
  return recur(layer, bias, [&](Region& region, Value input, const std::vector<Value>& states) {
    const Value state = states[0];
    const Value weights = region.capture(layer.state_weights);
    const Value products = project(state, options.resets_product ? weights : narrow(weights, 0, 0, 2 * size));
    const auto part = [&](Value x, int64_t gate) { return narrow(x, -1, gate * size, size); };
    const Value update = options.gate(part(products, 0) + part(input, 0));
    const Value reset = options.gate(part(products, 1) + part(input, 1));
    Value recalled;
    if (options.resets_product) {
      recalled = part(products, 2);
      recalled = reset * (resets_bias ? recalled + part(region.capture(layer.state_bias), 2) : recalled);
    } else {
      recalled = project(reset * state, narrow(weights, 0, 2 * size, size));
    }
    const Value fresh = (1 - update) * options.candidate(recalled + part(input, 2));
    return std::vector{fresh + update * state};
  });
}

RecurrenceResult lstm(const Recurrence& layer, const LstmOptions& options) {
  const Dim size = layer.initial[0].size(1);
  return recur(layer, both_biases(layer), [&](Region& region, Value input, const std::vector<Value>& states) {
    const Value sums = project(states[0], region.capture(layer.state_weights)) + input;
    const auto part = [&](Value x, int64_t position) { return narrow(x, -1, position * size, size); };
    const auto gate = [&](int64_t position, Value cell) {
      const Value sum = part(sums, position);
      return options.gate(options.peepholes ? sum + part(region.capture(options.peepholes), position) * cell
                                            : sum);
    };
    const Value admits = gate(0, states[1]);
    const Value kept = (options.couples_gates ? 1 - admits : gate(2, states[1])) * states[1];
    const Value cell = kept + admits * options.candidate(part(sums, 3));
    const Value shown = options.output(cell);
    return std::vector{gate(1, cell) * shown, cell};
  });
}

}  // namespace supple::ops

#pragma once

#include <functional>

#include "ops/basic.h"

// Recurrent layers, one direction at a time. Each multiplies all its inputs at once, before its loop.
namespace supple::ops {

using Activation = std::function<Value(Value)>;

/// The operands of a layer with `gates` gates. Their shapes must agree, and their dtype be at least 32 bits.
struct Recurrence {
  /// [time, batch, features].
  Value x;
  /// [gates * hidden, features] and [gates * hidden, hidden].
  Value input_weights;
  Value state_weights;
  /// Each [gates * hidden]; or both null.
  Value input_bias;
  Value state_bias;
  /// The i64 number of real steps in each row of the batch, or null.
  Value lengths;
  /// Each [batch, hidden]: the hidden state, and for an LSTM the cell state.
  std::vector<Value> initial;
  bool is_reverse = false;
};

struct RecurrenceResult {
  /// [time, batch, hidden], with zeros past the end of a row.
  Value hidden;
  /// The last states, which are zeros for a row with no step.
  std::vector<Value> last;
};

RecurrenceResult simple_rnn(const Recurrence& layer, const Activation& activation);

struct GruOptions {
  Activation gate;
  Activation candidate;
  /// Whether the reset gate applies to the state's product, and not to the state.
  bool resets_product = false;
};
/// The gates are in the order update, reset, candidate.
RecurrenceResult gru(const Recurrence& layer, const GruOptions& options);

struct LstmOptions {
  Activation gate;
  Activation candidate;
  Activation output;
  /// [3 * hidden], or null.
  Value peepholes;
  /// Whether the forget gate is one less the input gate.
  bool couples_gates = false;
};
/// The gates are in the order input, output, forget, candidate.
RecurrenceResult lstm(const Recurrence& layer, const LstmOptions& options);

}  // namespace supple::ops

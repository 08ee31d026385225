#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace supple {

/// The size of one axis of a state tensor when a sequence starts.
struct StartSize {
  /// The size, unless it follows an axis of one of the call's own inputs.
  std::int64_t fixed = 0;
  std::optional<int> input = {};
  int axis = 0;
};

/// An input that each call takes from an output of the call before.
struct StateTensor {
  std::vector<StartSize> start;
  /// The axis along which it grows in place. The signature gives its capacity there.
  std::optional<int> growing_axis = {};
};

/// How the compiler tells the runtime which part of a signature belongs to a State.
///
/// The inputs are the caller's, then `tensors`, then for each one that grows an empty tensor of shape
/// `[length, 0]`. The outputs are the caller's, then `tensors`, then, if any grows, an i64 vector of the new
/// lengths. Without `tensors`, the whole signature is the caller's.
struct StateLayout {
  int caller_inputs = 0;
  int caller_outputs = 0;
  std::vector<StateTensor> tensors;
};

/// A call that lacks room fails with this text and then the capacity that it needs, before it overruns.
/// Artifacts hold the text, so it can never change.
constexpr std::string_view kStateNeedsCapacity = "the state needs a capacity of ";

}  // namespace supple

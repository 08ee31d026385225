#pragma once

#include "ops/basic.h"

// Ops that carry a state along a sequence.
namespace supple::ops {

/// The operands of linear attention, all of one dtype. An axis of size 1 in `decay` or `rate` broadcasts.
struct LinearAttention {
  /// [batch, time, heads, queries, key features], where `queries` read each head's state.
  Value query;
  /// [batch, time, heads, key features] and [batch, time, heads, value features].
  Value key;
  Value value;
  /// [batch, heads, key features, value features].
  Value state;
  /// The logarithm of what each step keeps of the state, shaped like `key`; or null.
  Value decay;
  /// For the delta rule, how far each step corrects the state: [batch, time, heads, 1]. Or null.
  Value rate;
};

struct LinearAttentionResult {
  /// [batch, time, heads, queries, value features].
  Value output;
  Value state;
  /// The state after each step, with time as axis 1; null unless it is asked for.
  Value states;
};

LinearAttentionResult linear_attention(const LinearAttention& operands, bool keeps_states);

/// Convolves each channel of [batch, channels, time] with its row of `weight`, with no padding.
Value convolve_channels(Value x, Value weight, int64_t dilation);

/// `cache` with `update` written along `axis`, from `starts[b]` on in each row `b` of the first axis.
/// If it `wraps`, positions count modulo the axis.
Value write_cache(Value cache, Value update, Value starts, int64_t axis, bool wraps);

/// The logarithm of the running sum of exponentials.
Value cumulative_log_sum_exp(Value x, int64_t axis);

}  // namespace supple::ops

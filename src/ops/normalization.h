#pragma once

#include "ops/basic.h"

// Softmax and the norms. Each computes 16-bit floats in float32. Channels are axis 1.
namespace supple::ops {

/// A row of only -inf gives NaN.
Value softmax(Value x, const Integers& axes);
Value log_softmax(Value x, const Integers& axes);
/// 1 at the first greatest element along `axis`, and 0 elsewhere.
Value hardmax(Value x, int64_t axis);

/// The statistics of some axes, which stay with size 1.
struct Moments {
  Value mean;
  /// The input less its mean.
  Value centred;
  Value variance;

  /// `1 / sqrt(variance + epsilon)`.
  Value inverse_deviation(double epsilon) const;
};

/// Takes two passes, so that a large mean does not cancel the variance. 16-bit floats give float32 results.
Moments moments(Value x, const Integers& axes);

/// `scale` and `bias` broadcast to `x`, and `bias` may be null.
Value layer_norm(Value x, const Integers& axes, Value scale, Value bias, double epsilon);
/// The result has the dtype of `scale`.
Value rms_norm(Value x, const Integers& axes, Value scale, double epsilon);

// In these three, the other operands are vectors with an element for each channel.
Value batch_norm(Value x, Value scale, Value bias, Value mean, Value variance, double epsilon);
Value instance_norm(Value x, Value scale, Value bias, double epsilon);
Value group_norm(Value x, int64_t groups, Value scale, Value bias, double epsilon);

/// Divides by the `p`-norm along `axis`. A zero vector stays zero.
Value unit_norm(Value x, int64_t axis, double p);
/// Divides by `(bias + alpha * m) ^ beta`, where `m` is the mean square of `size` neighbouring channels.
Value local_response_norm(Value x, int64_t size, double alpha, double beta, double bias);

}  // namespace supple::ops

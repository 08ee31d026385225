#pragma once

#include "ops/basic.h"

// Activation functions. Each keeps NaN, and computes 16-bit floats in float32.
namespace supple::ops {

Value relu(Value x);
/// Either bound may be null. Where they cross, `high` wins.
Value clip(Value x, Value low, Value high);
/// `slope` broadcasts to `x`.
Value leaky_relu(Value x, Value slope);
Value thresholded_relu(Value x, double threshold);
Value shrink(Value x, double threshold, double bias);

Value elu(Value x, double alpha);
Value selu(Value x, double alpha, double gamma);
Value celu(Value x, double alpha);

Value sigmoid(Value x);
Value hard_sigmoid(Value x, double slope, double offset);
Value swish(Value x, double alpha = 1);
Value hard_swish(Value x);
Value softplus(Value x);
Value softsign(Value x);
Value mish(Value x);
Value gelu(Value x);
/// GELU with its error function approximated by tanh.
Value gelu_tanh(Value x);

}  // namespace supple::ops

#pragma once

#include "onnx/operators.h"
#include "ops/quantization.h"

// What the standard quantised operators share with ONNX Runtime's.
namespace supple::onnx {

/// The tensor at `position`, whose scale and optional zero point are the next two inputs.
ops::Quantized quantized_input(NodeReader& node, size_t position);

/// Rounds `real` to the scale at `position`, about the zero point after it. Without one, the type is `dtype`.
Value quantized_output(NodeReader& node, size_t position, Value real, DType dtype);

/// The matrix product of `a - a.zero` and `b - b.zero`, in I32 for bytes. A vector of zero points runs along
/// the rows of `a`, and the columns of `b`.
Value centred_product(const ops::Quantized& a, const ops::Quantized& b);
/// The float32 scale of that product.
Value product_scale(const ops::Quantized& a, const ops::Quantized& b);
/// The product's values, in float32.
Value dequantized_product(const ops::Quantized& a, const ops::Quantized& b);

/// Turns `sums`, which have the scale `scale`, into codes, as `quantized_output` does.
Value requantized_output(NodeReader& node, size_t position, Value sums, Value scale);

/// A tensor of one element as a scalar. Any other, or null, stays as it is.
Value as_scalar_if_single(Value parameter);

}  // namespace supple::onnx

#pragma once

#include "ops/basic.h"

namespace supple {

// A plain number takes the dtype of the other operand.
inline Value operator+(Value a, double b) { return a + ops::scalar_like(a, b); }
inline Value operator-(Value a, double b) { return a - ops::scalar_like(a, b); }
inline Value operator*(Value a, double b) { return a * ops::scalar_like(a, b); }
inline Value operator/(Value a, double b) { return a / ops::scalar_like(a, b); }
inline Value operator+(double a, Value b) { return ops::scalar_like(b, a) + b; }
inline Value operator-(double a, Value b) { return ops::scalar_like(b, a) - b; }
inline Value operator/(double a, Value b) { return ops::scalar_like(b, a) / b; }

}  // namespace supple

// Elementwise arithmetic, comparisons and logic.
namespace supple::ops {

inline Value abs(Value x) { return elementwise(ScalarOp::Abs, {x}); }
inline Value ceil(Value x) { return elementwise(ScalarOp::Ceil, {x}); }
inline Value erf(Value x) { return elementwise(ScalarOp::Erf, {x}); }
inline Value exp(Value x) { return elementwise(ScalarOp::Exp, {x}); }
inline Value expm1(Value x) { return elementwise(ScalarOp::Expm1, {x}); }
inline Value floor(Value x) { return elementwise(ScalarOp::Floor, {x}); }
inline Value log(Value x) { return elementwise(ScalarOp::Log, {x}); }
inline Value log1p(Value x) { return elementwise(ScalarOp::Log1p, {x}); }
inline Value sqrt(Value x) { return elementwise(ScalarOp::Sqrt, {x}); }
inline Value tanh(Value x) { return elementwise(ScalarOp::Tanh, {x}); }

inline Value minimum(Value a, Value b) { return elementwise(ScalarOp::Min, {a, b}); }
inline Value maximum(Value a, Value b) { return elementwise(ScalarOp::Max, {a, b}); }
inline Value minimum(Value a, double b) { return minimum(a, scalar_like(a, b)); }
inline Value maximum(Value a, double b) { return maximum(a, scalar_like(a, b)); }

inline Value equal(Value a, Value b) { return elementwise(ScalarOp::Equal, {a, b}); }
inline Value less(Value a, Value b) { return elementwise(ScalarOp::Less, {a, b}); }
inline Value less_equal(Value a, Value b) { return elementwise(ScalarOp::LessEqual, {a, b}); }
inline Value equal(Value a, double b) { return equal(a, scalar_like(a, b)); }
inline Value less(Value a, double b) { return less(a, scalar_like(a, b)); }
inline Value greater(Value a, double b) { return less(scalar_like(a, b), a); }

inline Value logical_and(Value a, Value b) { return elementwise(ScalarOp::And, {a, b}); }
inline Value logical_or(Value a, Value b) { return elementwise(ScalarOp::Or, {a, b}); }
inline Value logical_not(Value x) { return elementwise(ScalarOp::Not, {x}); }
inline Value where(Value condition, Value a, Value b) {
  return elementwise(ScalarOp::Select, {condition, a, b});
}
inline Value where(Value condition, Value a, double b) { return where(condition, a, scalar_like(a, b)); }
inline Value where(Value condition, double a, Value b) { return where(condition, scalar_like(b, a), b); }
inline Value is_nan(Value x) { return logical_not(equal(x, x)); }

/// A 16-bit float as float32, in which formulas of several steps are computed. Any other type as it is.
inline Value widen(Value x) { return is_half(x.dtype()) ? cast(x, DType::F32) : x; }
/// The same, but integers become float64.
inline Value to_real(Value x) { return is_float(x.dtype()) ? widen(x) : cast(x, DType::F64); }

/// A size as a tensor of rank 0 with the dtype of `like`.
Value size_like(Value like, const Dim& size);
/// `x * factor`, with no node for a factor of 1.
Value scaled(Value x, double factor);

/// -1, 0 or 1; NaN stays.
Value sign(Value x);
/// The remainder with the divisor's sign, as in Python.
Value floor_mod(Value a, Value b);
/// The result has the base's dtype, whatever the exponent's. Integer powers that fit the dtype are exact.
Value power(Value base, Value exponent);
Value bitcast(Value x, DType dtype);

}  // namespace supple::ops

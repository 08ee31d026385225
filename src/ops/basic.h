#pragma once

#include "graph/graph.h"

// The primitives as NumPy-like functions: axes may be negative, operands broadcast, and a no-op adds no node.
namespace supple::ops {

/// `axis` in `[0, rank)`. Throws ModelError if it is out of range.
int64_t normalize_axis(int64_t axis, int rank);

Value constant(Graph& graph, const Tensor& value);
/// A constant of rank 0.
Value scalar(Graph& graph, double value, DType dtype);
/// A constant of rank 0 with the dtype of `like`.
Value scalar_like(Value like, double value);
/// The i64 vector 0, 1... `count - 1`.
Value iota(Graph& graph, const Dim& count);
/// An i64 tensor of symbolic sizes; a constant, if they all are.
Value sizes(Graph& graph, const Integers& shape, const std::vector<Dim>& values);
/// A new symbol for the value of a one-element integer tensor that is known only at run time.
Dim read_size(Value value);

Value reshape(Value x, const Shape& shape);
Value transpose(Value x, const Integers& order);
/// Stretches `x` to exactly `shape`, adding leading axes as needed.
Value broadcast_to(Value x, const Shape& shape);
/// The shape that both broadcast to.
Shape broadcast_shapes(const Shape& a, const Shape& b, Facts& facts);
/// `count` elements along `axis`, from `start`. The caller keeps them in range.
Value narrow(Value x, int64_t axis, const Dim& start, const Dim& count, int64_t step = 1);

/// Any scalar op but a cast.
Value elementwise(ScalarOp op, std::vector<Value> operands);
Value cast(Value x, DType dtype);

}  // namespace supple::ops

namespace supple {

// Beside Value, where argument-dependent lookup finds them.
inline Value operator+(Value a, Value b) { return ops::elementwise(ScalarOp::Add, {a, b}); }
inline Value operator-(Value a, Value b) { return ops::elementwise(ScalarOp::Sub, {a, b}); }
inline Value operator*(Value a, Value b) { return ops::elementwise(ScalarOp::Mul, {a, b}); }
inline Value operator/(Value a, Value b) { return ops::elementwise(ScalarOp::Div, {a, b}); }
inline Value operator-(Value a) { return ops::elementwise(ScalarOp::Neg, {a}); }

}  // namespace supple

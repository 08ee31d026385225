// Operators that draw random numbers.
#include "ops/random.h"

#include <array>

#include "onnx/operators.h"
#include "onnx/tensors.h"
#include "ops/math.h"

namespace supple::onnx {
namespace {

Value read_key(NodeReader& node) {
  return ops::random_key(node.graph(), node.has("seed") ? std::optional(node.real("seed")) : std::nullopt);
}

DType read_dtype(NodeReader& node, DType fallback) {
  return node.has("dtype") ? dtype_of(node.integer("dtype")) : fallback;
}

TensorType stated_type(NodeReader& node) {
  const Integers shape = node.integers("shape");
  return {read_dtype(node, DType::F32), {shape.begin(), shape.end()}};
}

TensorType input_type(NodeReader& node) {
  const Value like = node.input(0);
  return {read_dtype(node, like.dtype()), like.shape()};
}

template <TensorType (*kType)(NodeReader&)>
Value uniform(NodeReader& node) {
  const auto [dtype, shape] = kType(node);
  const double low = node.real("low", 0);
  const double high = node.real("high", 1);
  const Value unit = ops::widen(ops::random_uniform(read_key(node), shape, dtype));
  return ops::cast(ops::scaled(unit, high - low) + low, dtype);
}

template <TensorType (*kType)(NodeReader&)>
Value normal(NodeReader& node) {
  const auto [dtype, shape] = kType(node);
  const double mean = node.real("mean", 0);
  const double scale = node.real("scale", 1);
  const Value standard = ops::random_normal(read_key(node), shape, is_half(dtype) ? DType::F32 : dtype);
  return ops::cast(ops::scaled(standard, scale) + mean, dtype);
}

Value bernoulli(NodeReader& node) {
  const DType dtype = input_type(node).dtype;
  return ops::cast(ops::random_truth(read_key(node), node.input(0)), dtype);
}

Value multinomial(NodeReader& node) {
  const DType dtype = read_dtype(node, DType::I32);
  expect(dtype == DType::I32 || dtype == DType::I64, "dtype must be int32 or int64");
  const Value logits = node.input(0);
  return ops::cast(ops::random_categories(read_key(node), logits, node.integer("sample_size", 1)), dtype);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Bernoulli", 15, bernoulli},
    {"Multinomial", 7, multinomial},
    {"RandomNormal", 1, normal<stated_type>},
    {"RandomNormalLike", 1, normal<input_type>},
    {"RandomUniform", 1, uniform<stated_type>},
    {"RandomUniformLike", 1, uniform<input_type>},
});

}  // namespace

std::span<const Operator> random_operators() { return kOperators; }

}  // namespace supple::onnx

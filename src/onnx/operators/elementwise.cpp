// Arithmetic, comparisons, logic, casts and activations.
#include <array>
#include <limits>

#include "base/error.h"
#include "base/text.h"
#include "onnx/operators.h"
#include "onnx/tensors.h"
#include "ops/activations.h"
#include "ops/coded.h"
#include "ops/math.h"

namespace supple::onnx {
namespace {

using enum ScalarOp;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <ScalarOp kOp>
Value unary(NodeReader& node) {
  return ops::elementwise(kOp, {node.input(0)});
}

template <ScalarOp kOp>
Value binary(NodeReader& node) {
  return ops::elementwise(kOp, {node.input(0), node.input(1)});
}

template <ScalarOp kOp>
Value swapped(NodeReader& node) {
  return ops::elementwise(kOp, {node.input(1), node.input(0)});
}

template <Value (*kFunction)(Value)>
Value plain(NodeReader& node) {
  return kFunction(node.input(0));
}

Value fold(ScalarOp op, const std::vector<Value>& operands) {
  Value result;
  for (const Value& operand : operands) result = result ? ops::elementwise(op, {result, operand}) : operand;
  return result;
}

template <ScalarOp kOp>
Value variadic(NodeReader& node) {
  return fold(kOp, node.all_inputs());
}

Value mean(NodeReader& node) {
  std::vector<Value> operands = node.all_inputs();
  for (Value& operand : operands) operand = ops::widen(operand);
  return ops::cast(fold(Add, operands) / static_cast<double>(operands.size()), node.input(0).dtype());
}

Value modulo(NodeReader& node) {
  return node.flag("fmod") ? binary<Rem>(node) : ops::floor_mod(node.input(0), node.input(1));
}

Value bit_shift(NodeReader& node) {
  expect(node.has("direction"), "the attribute \"direction\" is missing");
  const auto op = node.choice<ScalarOp>("direction", {{"LEFT", ShiftLeft}, {"RIGHT", ShiftRight}});
  return ops::elementwise(op, {node.input(0), node.input(1)});
}

Value error_function(NodeReader& node) {
  const Value x = node.input(0);
  return is_float(x.dtype()) ? ops::erf(x) : ops::cast(ops::erf(ops::to_real(x)), x.dtype());
}

Value decoded(Value x) { return is_coded(x.dtype()) ? ops::decode(x) : x; }

Value is_infinite(NodeReader& node) {
  const bool negative = node.flag("detect_negative", true);
  const bool positive = node.flag("detect_positive", true);
  const Value x = decoded(node.input(0));
  if (!negative && !positive) return ops::broadcast_to(ops::scalar(x.graph(), 0, DType::Bool), x.shape());
  return ops::equal(negative && positive ? ops::abs(x) : x, positive ? kInfinity : -kInfinity);
}

Value where(NodeReader& node) {
  return ops::elementwise(Select, {node.input(0), node.input(1), node.input(2)});
}

Value cast_to(NodeReader& node, DType dtype) {
  using enum ops::Encoding::Direction;
  const ops::Encoding encoding = {node.flag("saturate", true),
                                  node.choice<ops::Encoding::Direction>(
                                      "round_mode", {{"up", Up}, {"down", Down}, {"nearest", Nearest}})};
  Value x = node.input(0);
  if (!is_coded(dtype) || x.dtype() == dtype) return ops::cast(x, dtype);
  x = decoded(x);
  // Before opset 24, an infinity did not saturate in these two formats.
  if (node.opset() < 24 && is_float(x.dtype()) && (dtype == DType::F8E4M3FNUZ || dtype == DType::F8E5M2FNUZ))
    x = ops::where(ops::equal(ops::abs(x), kInfinity), std::numeric_limits<double>::quiet_NaN(), x);
  return ops::encode(x, dtype, encoding);
}

Value cast(NodeReader& node) { return cast_to(node, dtype_of(node.integer("to"))); }
Value cast_like(NodeReader& node) { return cast_to(node, node.input(1).dtype()); }

Value bit_cast(NodeReader& node) {
  const DType dtype = dtype_of(node.integer("to"));
  const Value x = node.input(0);
  expect(bit_count(x.dtype()) == bit_count(dtype),
         fmt::format("{} and {} differ in width", long_name(x.dtype()), long_name(dtype)));
  return ops::bitcast(x, dtype);
}

Value clip(NodeReader& node) {
  const Value x = node.input(0);
  const auto bound = [&](std::string_view name, size_t position, float fallback) {
    if (node.opset() < 11)
      return node.has(name) || is_float(x.dtype()) ? ops::scalar_like(x, node.real(name, fallback)) : Value();
    const Value value = node.optional_input(position);
    return value && product(value.shape()) != 0 ? ops::reshape(value, {}) : Value();
  };
  const Value low = bound("min", 1, std::numeric_limits<float>::lowest());
  return ops::clip(x, low, bound("max", 2, std::numeric_limits<float>::max()));
}

Value leaky_relu(NodeReader& node) {
  const Value x = node.input(0);
  const Value wide = ops::widen(x);
  return ops::cast(ops::leaky_relu(wide, ops::scalar_like(wide, node.real("alpha", 0.01F))), x.dtype());
}

Value selu(NodeReader& node) {
  return ops::selu(node.input(0), node.real("alpha", 1.67326319F), node.real("gamma", 1.05070102F));
}

Value hard_sigmoid(NodeReader& node) {
  return ops::hard_sigmoid(node.input(0), node.real("alpha", 0.2F), node.real("beta", 0.5F));
}

Value shrink(NodeReader& node) {
  return ops::shrink(node.input(0), node.real("lambd", 0.5F), node.real("bias", 0));
}

auto gelu_form(NodeReader& node) {
  return node.choice<Value (*)(Value)>("approximate", {{"none", ops::gelu}, {"tanh", ops::gelu_tanh}});
}

/// The second input times a gate that was computed from the widened first.
Value gated(NodeReader& node, Value gate) {
  const Value linear = node.input(1);
  require_same_shape(gate.shape(), linear.shape(), node.graph().facts());
  return ops::cast(gate * ops::widen(linear), linear.dtype());
}

Value swiglu(NodeReader& node) {
  return gated(node, ops::swish(ops::widen(node.input(0)), node.real("alpha", 1)));
}

Value geglu(NodeReader& node) { return gated(node, gelu_form(node)(ops::widen(node.input(0)))); }

constexpr auto kOperators = std::to_array<Operator>({
    {"Abs", 6, unary<Abs>},
    {"Acos", 7, unary<Acos>},
    {"Acosh", 9, unary<Acosh>},
    {"Add", 7, binary<Add>},
    {"And", 7, binary<And>},
    {"Asin", 7, unary<Asin>},
    {"Asinh", 9, unary<Asinh>},
    {"Atan", 7, unary<Atan>},
    {"Atanh", 9, unary<Atanh>},
    {"BitCast", 26, bit_cast},
    {"BitShift", 11, bit_shift},
    {"BitwiseAnd", 18, binary<And>},
    {"BitwiseNot", 18, unary<Not>},
    {"BitwiseOr", 18, binary<Or>},
    {"BitwiseXor", 18, binary<Xor>},
    {"Cast", 6, cast},
    {"CastLike", 15, cast_like},
    {"Ceil", 6, unary<Ceil>},
    {"Celu", 12, [](NodeReader& node) { return ops::celu(node.input(0), node.real("alpha", 1)); }},
    {"Clip", 6, clip},
    {"Cos", 7, unary<Cos>},
    {"Cosh", 9, unary<Cosh>},
    {"Div", 7, binary<Div>},
    {"Elu", 6, [](NodeReader& node) { return ops::elu(node.input(0), node.real("alpha", 1)); }},
    {"Equal", 7, binary<Equal>},
    {"Erf", 9, error_function},
    {"Exp", 6, unary<Exp>},
    {"Expm1", 29, unary<Expm1>},
    {"Floor", 6, unary<Floor>},
    {"GeGLU", 29, geglu},
    {"Gelu", 20, [](NodeReader& node) { return gelu_form(node)(node.input(0)); }},
    {"Greater", 7, swapped<Less>},
    {"GreaterOrEqual", 12, swapped<LessEqual>},
    {"HardSigmoid", 6, hard_sigmoid},
    {"HardSwish", 14, plain<ops::hard_swish>},
    {"Identity", 1, [](NodeReader& node) { return node.input(0); }},
    {"IsInf", 10, is_infinite},
    {"IsNaN", 9, [](NodeReader& node) { return ops::is_nan(decoded(node.input(0))); }},
    {"LeakyRelu", 6, leaky_relu},
    {"Less", 7, binary<Less>},
    {"LessOrEqual", 12, binary<LessEqual>},
    {"Log", 6, unary<Log>},
    {"Log1p", 29, unary<Log1p>},
    {"Max", 6, variadic<Max>},
    {"Mean", 6, mean},
    {"Min", 6, variadic<Min>},
    {"Mish", 18, plain<ops::mish>},
    {"Mod", 10, modulo},
    {"Mul", 7, binary<Mul>},
    {"Neg", 6, unary<Neg>},
    {"Not", 1, unary<Not>},
    {"Or", 7, binary<Or>},
    {"PRelu", 7, [](NodeReader& node) { return ops::leaky_relu(node.input(0), node.input(1)); }},
    {"Pow", 7, [](NodeReader& node) { return ops::power(node.input(0), node.input(1)); }},
    {"Reciprocal", 6, [](NodeReader& node) { return 1 / node.input(0); }},
    {"Relu", 6, plain<ops::relu>},
    {"Round", 11, unary<Round>},
    {"Selu", 6, selu},
    {"Shrink", 9, shrink},
    {"Sigmoid", 6, plain<ops::sigmoid>},
    {"Sign", 9, plain<ops::sign>},
    {"Sin", 7, unary<Sin>},
    {"Sinh", 9, unary<Sinh>},
    {"Softplus", 1, plain<ops::softplus>},
    {"Softsign", 1, plain<ops::softsign>},
    {"Sqrt", 6, unary<Sqrt>},
    {"Sub", 7, binary<Sub>},
    {"Sum", 6, variadic<Add>},
    {"SwiGLU", 28, swiglu},
    {"Swish", 24, [](NodeReader& node) { return ops::swish(node.input(0), node.real("alpha", 1)); }},
    {"Tan", 7, unary<Tan>},
    {"Tanh", 6, unary<Tanh>},
    {"ThresholdedRelu", 1,
     [](NodeReader& node) { return ops::thresholded_relu(node.input(0), node.real("alpha", 1)); }},
    {"Where", 9, where},
    {"Xor", 7, binary<Xor>},
});

}  // namespace

std::span<const Operator> elementwise_operators() { return kOperators; }

}  // namespace supple::onnx

// Quantisation, products of quantised tensors, and packed codes.
#include "onnx/operators/quantized.h"

#include <array>

#include "base/text.h"
#include "onnx/operators/window_attributes.h"
#include "onnx/tensors.h"
#include "ops/gguf.h"
#include "ops/linear.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/packing.h"

namespace supple::onnx {
namespace {

using ops::Quantized;

/// The type that an attribute names, where 0 names none.
std::optional<DType> optional_dtype(NodeReader& node, std::string_view name) {
  const int64_t number = node.integer(name, 0);
  return number == 0 ? std::nullopt : std::optional(dtype_of(number));
}

void expect_zero_dtype(Value zero, DType dtype) {
  if (!zero || zero.dtype() == dtype) return;
  throw ModelError(fmt::format("the zero point is {}, but the quantised tensor is {}",
                               long_name(zero.dtype()), long_name(dtype)));
}

/// Whether a tensor has one scale, one for each position along an axis, or one for each block along it.
class Granularity {
 public:
  explicit Granularity(NodeReader& node)
      : axis_(node.integer("axis", 1)), block_(node.integer("block_size", 0)) {
    expect(block_ >= 0, "block_size cannot be negative");
  }

  /// A scale or a zero point as `dtype`, ready to broadcast to `x`. Null stays null.
  Value spread(Value parameter, DType dtype, Value x) const {
    if (!parameter) return parameter;
    parameter = as_scalar_if_single(ops::cast(parameter, dtype));
    if (parameter.rank() == 0) return parameter;
    if (block_ == 0) {
      ops::expect_rank(parameter, "a scale or zero point that has no block_size", 0, 1);
      // On a vector, the default axis is out of range.
      return ops::along_axis(parameter, x.rank() == 1 && axis_ == 1 ? 0 : axis_, x.rank());
    }
    ops::expect_rank(parameter, "a blocked scale or zero point", x.rank(), x.rank());
    const Value repeated = ops::repeat_blocks(parameter, axis_, block_, x.size(axis_));
    require_same_shape(repeated.shape(), x.shape(), x.graph().facts());
    return repeated;
  }

 private:
  int64_t axis_;
  int64_t block_;
};

/// Since opset 23 the scale's type is that of the division. Before, ONNX Runtime's float32 is as right as
/// any.
DType division_dtype(NodeReader& node, DType scale) {
  if (scale == DType::I32) return DType::F64;
  return is_float(scale) && node.opset() >= 23 ? scale : DType::F32;
}

Value quantize_linear(NodeReader& node) {
  const Granularity granularity(node);
  const std::optional<DType> stated = optional_dtype(node, "output_dtype");
  const std::optional<DType> precision = optional_dtype(node, "precision");
  const bool saturate = node.flag("saturate", true);
  const Value x = node.input(0);
  const Value scale = node.input(1);
  const Value zero = node.optional_input(2);
  const DType dtype = stated.value_or(zero ? zero.dtype() : DType::U8);
  expect_zero_dtype(zero, dtype);
  const DType real = precision.value_or(division_dtype(node, scale.dtype()));
  expect(is_float(real), "precision must be a float type");
  const Value quotient =
      ops::cast(x, real) / ops::broadcast_to(granularity.spread(scale, real, x), x.shape());
  return ops::to_codes(quotient, granularity.spread(zero, DType::F32, x), dtype, saturate);
}

Value dequantize_linear(NodeReader& node) {
  const Granularity granularity(node);
  const std::optional<DType> stated = optional_dtype(node, "output_dtype");
  const auto [codes, scale, zero] = quantized_input(node, 0);
  const DType dtype = stated.value_or(scale.dtype());
  expect(is_float(dtype), fmt::format("the result must be of a float type, not {}", long_name(dtype)));
  const Value spread_scale = granularity.spread(scale, DType::F32, codes);
  return ops::cast(ops::dequantize({codes, spread_scale, granularity.spread(zero, DType::F32, codes)}),
                   dtype);
}

Value dynamic_quantize_linear(NodeReader& node) {
  const Quantized result = ops::quantize_dynamically(node.input(0));
  node.set_output(1, result.scale);
  node.set_output(2, result.zero);
  return result.codes;
}

/// A scale or a zero point of the left operand of a product.
Value by_rows(Value parameter, Value a) {
  parameter = as_scalar_if_single(parameter);
  return parameter && parameter.rank() == 1 && a.rank() > 1 ? ops::unsqueeze(parameter, {1}) : parameter;
}

Value matmul_integer(NodeReader& node) {
  const Quantized a = {node.input(0), {}, node.optional_input(2)};
  return centred_product(a, {node.input(1), {}, node.optional_input(3)});
}

Value qlinear_matmul(NodeReader& node) {
  const Quantized a = quantized_input(node, 0);
  const Quantized b = quantized_input(node, 3);
  const Value sums = centred_product(a, b);
  return requantized_output(node, 6, sums, product_scale(a, b));
}

/// A scale or a zero point of a convolution's weight, laid along `axis` of a tensor of rank `rank`.
Value by_filters(Value parameter, int64_t axis, int rank) {
  parameter = as_scalar_if_single(parameter);
  return parameter && parameter.rank() > 0 ? ops::along_axis(parameter, axis, rank) : parameter;
}

Value centred_conv(NodeReader& node, const Quantized& x, const Quantized& weight, Value bias) {
  const ops::Windows windows = filter_windows(node, weight.codes);
  const Value input = ops::centred(x.codes, x.zero ? ops::reshape(x.zero, {}) : x.zero, DType::I32);
  const Value filters =
      ops::centred(weight.codes, by_filters(weight.zero, 0, weight.codes.rank()), DType::I32);
  return ops::conv(input, filters, bias, node.integer("group", 1), windows);
}

Value conv_integer(NodeReader& node) {
  const Quantized x = {node.input(0), {}, node.optional_input(2)};
  return centred_conv(node, x, {node.input(1), {}, node.optional_input(3)}, {});
}

Value qlinear_conv(NodeReader& node) {
  const Quantized x = quantized_input(node, 0);
  const Quantized weight = quantized_input(node, 3);
  const Value sums = centred_conv(node, x, weight, node.optional_input(8));
  const Value input_scale = ops::reshape(x.scale, {});
  return requantized_output(node, 6, sums, input_scale * by_filters(weight.scale, 1, sums.rank()));
}

ops::Grouping read_grouping(NodeReader& node) {
  if (!node.has("bits")) return {node.integer("radix"), node.integer("group_size")};
  expect(!node.has("radix") && !node.has("group_size"), "bits excludes radix and group_size");
  const int64_t bits = node.integer("bits");
  expect(bits >= 1 && bits <= 8, "bits must be from 1 to 8");
  return {int64_t{1} << bits};
}

Value pack(NodeReader& node) {
  const DType word = optional_dtype(node, "output_type").value_or(DType::U8);
  return ops::pack(node.input(0), node.integer("axis", -1), read_grouping(node), word);
}

Value unpack(NodeReader& node) {
  return ops::unpack(node.input(0), node.integer("axis", -1), read_grouping(node), node.size(1));
}

Value dequantize_packed(NodeReader& node) {
  constexpr std::string_view kPrefix = "gguf:";
  const std::string_view name = node.text("format");
  const ops::GgufFormat* format =
      name.starts_with(kPrefix) ? ops::find_gguf_format(name.substr(kPrefix.size())) : nullptr;
  if (format == nullptr) throw UnsupportedError(fmt::format("format={} is not supported", quote(name)));
  const DType dtype = optional_dtype(node, "output_dtype").value_or(DType::F32);
  expect(is_float(dtype), "output_dtype must be a float type");
  return ops::cast(ops::dequantize_gguf(node.input(0), *format, node.integers("shape")), dtype);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ConvInteger", 10, conv_integer},
    {"DequantizeLinear", 10, dequantize_linear},
    {"DequantizePacked", 29, dequantize_packed},
    {"DynamicQuantizeLinear", 11, dynamic_quantize_linear},
    {"MatMulInteger", 10, matmul_integer},
    {"Pack", 29, pack},
    {"QLinearConv", 10, qlinear_conv},
    {"QLinearMatMul", 10, qlinear_matmul},
    {"QuantizeLinear", 10, quantize_linear},
    {"Unpack", 29, unpack},
    {"com.microsoft.DequantizeLinear", 1, dequantize_linear},
    {"com.microsoft.QuantizeLinear", 1, quantize_linear},
});

}  // namespace

Value as_scalar_if_single(Value parameter) {
  return parameter && product(parameter.shape()) == 1 ? ops::reshape(parameter, {}) : parameter;
}

Quantized quantized_input(NodeReader& node, size_t position) {
  const Value codes = node.input(position);
  const Value scale = as_scalar_if_single(node.input(position + 1));
  const Value zero = as_scalar_if_single(node.optional_input(position + 2));
  expect_zero_dtype(zero, codes.dtype());
  return {codes, scale, zero};
}

Value quantized_output(NodeReader& node, size_t position, Value real, DType dtype) {
  const Value quotient = real / ops::cast(ops::reshape(node.input(position), {}), DType::F32);
  const Value zero = as_scalar_if_single(node.optional_input(position + 1));
  return ops::to_codes(quotient, zero, zero ? zero.dtype() : dtype);
}

Value requantized_output(NodeReader& node, size_t position, Value sums, Value scale) {
  const Value factor = scale / ops::cast(as_scalar_if_single(node.input(position)), DType::F32);
  const Value zero = as_scalar_if_single(node.input(position + 1));
  return ops::to_codes(ops::dequantize({sums, factor, {}}), zero, zero.dtype());
}

Value centred_product(const Quantized& a, const Quantized& b) {
  const bool integers = is_integer(a.codes.dtype()) && is_integer(b.codes.dtype());
  const DType dtype = integers ? DType::I32 : DType::F32;
  const Value left = ops::centred(a.codes, by_rows(a.zero, a.codes), dtype);
  return ops::matmul(left, ops::centred(b.codes, as_scalar_if_single(b.zero), dtype));
}

Value product_scale(const Quantized& a, const Quantized& b) {
  const Value left = ops::cast(by_rows(a.scale, a.codes), DType::F32);
  return left * ops::cast(as_scalar_if_single(b.scale), DType::F32);
}

Value dequantized_product(const Quantized& a, const Quantized& b) {
  const Value sums = centred_product(a, b);
  return ops::dequantize({sums, product_scale(a, b), {}});
}

std::span<const Operator> quantized_operators() { return kOperators; }

}  // namespace supple::onnx

// ONNX Runtime's operators on quantised tensors.
#include <array>

#include "base/text.h"
#include "onnx/operators/microsoft.h"
#include "onnx/operators/quantized.h"
#include "onnx/operators/window_attributes.h"
#include "ops/activations.h"
#include "ops/coded.h"
#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/packing.h"
#include "ops/reductions.h"

namespace supple::onnx {
namespace {

using ops::Quantized;

DType packed_dtype(NodeReader& node) {
  const int64_t bits = node.integer("bits", 4);
  switch (bits) {
    case 2: return DType::U2;
    case 4: return DType::U4;
    case 8: return DType::U8;
    default: throw UnsupportedError(fmt::format("bits={} is not supported", bits));
  }
}

/// The zero point of packed codes that state none.
Value middle_code(Graph& graph, DType dtype) {
  return ops::scalar(graph, 1 << (bit_count(dtype) - 1), DType::F32);
}

/// MatMulNBits's weight as a float32 [depth, columns] matrix. It is stored by columns, in whole blocks.
Value nbits_weight(NodeReader& node, DType dtype, int64_t depth, int64_t columns) {
  const int64_t block = bounded_size(node, "block_size", 1);
  const int64_t blocks = (depth + block - 1) / block;
  const Value groups = node.optional_input(4);
  const auto by_element = [&](Value by_block) {
    const Value rows = ops::transpose(by_block, {1, 0});
    if (!groups) return ops::repeat_blocks(rows, 0, block, depth);
    return ops::gather(rows, ops::slice(groups, 0, 0, depth), 0);
  };
  const auto unpacked = [&](Value bytes, int64_t stored, int64_t wanted) {
    return ops::narrow(ops::reshape(ops::unpack_bytes(bytes, dtype), {columns, stored}), 1, 0, wanted);
  };
  const Value codes = ops::transpose(unpacked(node.input(1), blocks * block, depth), {1, 0});
  const Value scale = by_element(ops::reshape(ops::cast(node.input(2), DType::F32), {columns, blocks}));
  Value zero = node.optional_input(3);
  if (!zero) return ops::dequantize({codes, scale, middle_code(node.graph(), dtype)});
  const auto stored = static_cast<int64_t>(round_up(blocks, 8 / bit_count(dtype)));
  zero = is_float(zero.dtype()) ? ops::reshape(zero, {columns, blocks}) : unpacked(zero, stored, blocks);
  return ops::dequantize({codes, scale, by_element(ops::cast(zero, DType::F32))});
}

Value matmul_nbits(NodeReader& node) {
  // The level only permits a less accurate product.
  node.ignore({"accuracy_level", "block_size"});
  refuse_flags(node, {"weight_prepacked"});
  const DType dtype = packed_dtype(node);
  const int64_t depth = bounded_size(node, "K", 0);
  const int64_t columns = bounded_size(node, "N", 0);
  const Value a = node.input(0);
  // An empty weight stands for a projection that is left out.
  const Value weight = product(node.input(1).shape()) == 0
                           ? ops::broadcast_to(ops::scalar(node.graph(), 0, DType::F32), {depth, columns})
                           : nbits_weight(node, dtype, depth, columns);
  return ops::cast(plus_bias(ops::matmul(ops::widen(a), weight), node.optional_input(5)), a.dtype());
}

/// What the 16 codes of bitsandbytes stand for: its 4-bit floats, or quantiles of the normal distribution.
Value bnb4_levels(NodeReader& node) {
  constexpr std::array kFloats = {0.0, 1.0 / 192, 2.0 / 3, 1.0, 1.0 / 3, 0.5, 1.0 / 6, 0.25};
  constexpr std::array kQuantiles = {
      -1.0,         -0.696192801, -0.525073051, -0.394917488, -0.284441382, -0.18477343, -0.0910500363, 0.0,
      0.0795802996, 0.160930201,  0.246112302,  0.337915242,  0.440709829,  0.562617004, 0.722956836,   1.0};
  const int64_t type = node.integer("quant_type");
  if (type != 0 && type != 1) throw UnsupportedError(fmt::format("quant_type={} is not supported", type));
  std::vector<Scalar> levels;
  for (size_t code = 0; code < kQuantiles.size(); ++code) {
    const double sign = code < kFloats.size() ? 1 : -1;
    levels.push_back(Scalar::of_real(type == 1 ? kQuantiles[code] : sign * kFloats[code % kFloats.size()]));
  }
  return ops::constant(node.graph(), Tensor::of(DType::F32, {std::ssize(levels)}, levels));
}

/// Its blocks run on from one column of the weight into the next.
Value matmul_bnb4(NodeReader& node) {
  node.ignore({"training_mode"});
  const Value levels = bnb4_levels(node);
  const int64_t depth = bounded_size(node, "K", 0);
  const int64_t columns = bounded_size(node, "N", 0);
  const int64_t count = depth * columns;
  const int64_t bytes = (count + 1) / 2;
  // The high half of each byte comes first.
  const Value pairs = ops::flip(ops::reshape(ops::unpack_bytes(node.input(1), DType::U4), {bytes, 2}), 1);
  const Value codes = ops::narrow(ops::reshape(pairs, {2 * bytes}), 0, 0, count);
  const Value scales = ops::cast(ops::reshape_inferring(node.input(2), {-1}), DType::F32);
  const Value scale = ops::repeat_blocks(scales, 0, bounded_size(node, "block_size", 1), count);
  Value weight = ops::reshape(ops::gather(levels, ops::decode(codes), 0) * scale, {columns, depth});
  if (node.flag("transB", true)) weight = ops::transpose(weight, {1, 0});
  const Value a = node.input(0);
  return ops::cast(ops::matmul(ops::widen(a), weight), a.dtype());
}

Value gather_block_quantized(NodeReader& node) {
  node.ignore({"bits"});
  Value codes = node.input(0);
  const Value indices = node.input(1);
  const Value scale = node.input(2);
  Value zero = node.optional_input(3);
  const int rank = codes.rank();
  ops::expect_rank(scale, "the scales", rank, rank);
  const int64_t axis = ops::normalize_axis(node.integer("gather_axis", 0), rank);
  const int64_t block_axis = ops::normalize_axis(node.integer("quantize_axis", 1), rank);
  const int64_t block = node.integer("block_size", 128);
  const bool packed = codes.dtype() == DType::U8;
  if (packed) {
    const DType dtype = packed_dtype(node);
    codes = ops::unpack_bytes(codes, dtype);
    if (zero) zero = ops::slice(ops::unpack_bytes(zero, dtype), -1, 0, scale.size(-1));
  }

  // Rows are looked up before they are dequantised, so that the table stays small.
  expect(is_integer(indices.dtype()), "the indices must be integers");
  const Value index = ops::cast(indices, DType::I64);
  const Value size = ops::size_like(index, codes.size(axis));
  const Value inside = ops::logical_and(ops::less_equal(-size, index), ops::less(index, size));
  const Value row = ops::where(inside, ops::where(ops::less(index, 0), index + size, index), 0);
  const auto look_up = [&](Value parameter) {
    Shape shape = codes.shape();
    if (block == 0) return ops::gather(ops::broadcast_to(parameter, shape), row, axis);
    shape[block_axis] = parameter.size(block_axis);
    parameter = ops::broadcast_to(parameter, shape);
    // This checks the blocks, even where the lookup then makes no use of it.
    ops::repeat_blocks(parameter, block_axis, block, codes.size(block_axis));
    if (axis == block_axis) return ops::gather(parameter, row / ops::size_like(row, block), axis);
    const int64_t moved = block_axis < axis ? block_axis : block_axis + row.rank() - 1;
    return ops::repeat_blocks(ops::gather(parameter, row, axis), moved, block, codes.size(block_axis));
  };
  if (zero) zero = look_up(zero);
  if (!zero && packed) zero = middle_code(node.graph(), codes.dtype());
  const Value rows = ops::dequantize({ops::gather(codes, row, axis), look_up(scale), zero});
  const Value kept = ops::unsqueeze(inside, ops::axis_range(row.rank(), rows.rank() - axis));
  return ops::cast(ops::where(kept, rows, 0), scale.dtype());
}

Value dynamic_quantize_matmul(NodeReader& node) {
  const Quantized a = ops::quantize_dynamically(node.input(0));
  return plus_bias(dequantized_product(a, quantized_input(node, 1)), node.optional_input(4));
}

Value matmul_integer_to_float(NodeReader& node) {
  const Quantized a = {node.input(0), node.input(2), node.optional_input(4)};
  const Quantized b = {node.input(1), node.input(3), node.optional_input(5)};
  return ops::cast(plus_bias(dequantized_product(a, b), node.optional_input(6)), a.scale.dtype());
}

Value qgemm(NodeReader& node) {
  const auto matrix = [&](size_t position, std::string_view transposed) {
    Quantized operand = quantized_input(node, position);
    ops::expect_rank(operand.codes, "each operand", 2, 2);
    if (node.flag(transposed)) operand.codes = ops::transpose(operand.codes, {1, 0});
    return operand;
  };
  const Quantized a = matrix(0, "transA");
  const Quantized b = matrix(3, "transB");
  const Value sums = plus_bias(centred_product(a, b), node.optional_input(6));
  const Value scale = ops::scaled(product_scale(a, b), node.real("alpha", 1));
  return node.optional_input(7) ? requantized_output(node, 7, sums, scale)
                                : ops::dequantize({sums, scale, {}});
}

// The QLinear operators compute in float32, between a dequantisation and a quantisation.

Value real_input(NodeReader& node, size_t position) {
  return ops::dequantize(quantized_input(node, position));
}

template <Value (*kFunction)(NodeReader&, Value)>
Value qlinear_unary(NodeReader& node) {
  return quantized_output(node, 3, kFunction(node, real_input(node, 0)), node.input(0).dtype());
}

template <ScalarOp kOp>
Value qlinear_binary(NodeReader& node) {
  const Value result = ops::elementwise(kOp, {real_input(node, 0), real_input(node, 3)});
  return quantized_output(node, 6, result, node.input(0).dtype());
}

Value sigmoid(NodeReader& /*node*/, Value x) { return ops::sigmoid(x); }

Value leaky_relu(NodeReader& node, Value x) {
  return ops::leaky_relu(x, ops::scalar_like(x, node.real("alpha", 0.01F)));
}

Value softmax(NodeReader& node, Value x) {
  const int64_t axis = ops::normalize_axis(node.integer("axis", -1), x.rank());
  return ops::softmax(x, ops::axis_range(axis, node.integer("opset") < 13 ? x.rank() : axis + 1));
}

Value average_pool(NodeReader& node, Value x) {
  const int64_t channels = node.flag("channels_last") ? -1 : 1;
  const Value pooled =
      ops::average_pool(ops::move_axis(x, channels, 1), pool_windows(node), node.flag("count_include_pad"));
  return ops::move_axis(pooled, 1, channels);
}

Value global_average_pool(NodeReader& node, Value x) {
  ops::expect_rank(x, "the input", 2);
  const int first = node.flag("channels_last") ? 1 : 2;
  return ops::reduce_mean(x, ops::axis_range(first, first + x.rank() - 2));
}

Value qlinear_concat(NodeReader& node) {
  std::vector<Value> parts;
  for (size_t position = 2; position < node.input_count(); position += 3)
    parts.push_back(quantized_output(node, 0, real_input(node, position), node.input(position).dtype()));
  return ops::concat(parts, node.integer("axis"));
}

Value qlinear_where(NodeReader& node) {
  const Value if_true = real_input(node, 1);
  return quantized_output(node, 7, ops::where(node.input(0), if_true, real_input(node, 4)),
                          node.input(1).dtype());
}

constexpr auto kOperators = std::to_array<Operator>({
    {"com.microsoft.DynamicQuantizeMatMul", 1, dynamic_quantize_matmul},
    {"com.microsoft.GatherBlockQuantized", 1, gather_block_quantized},
    {"com.microsoft.MatMulBnb4", 1, matmul_bnb4},
    {"com.microsoft.MatMulIntegerToFloat", 1, matmul_integer_to_float},
    {"com.microsoft.MatMulNBits", 1, matmul_nbits},
    {"com.microsoft.QGemm", 1, qgemm},
    {"com.microsoft.QLinearAdd", 1, qlinear_binary<ScalarOp::Add>},
    {"com.microsoft.QLinearAveragePool", 1, qlinear_unary<average_pool>},
    {"com.microsoft.QLinearConcat", 1, qlinear_concat},
    {"com.microsoft.QLinearGlobalAveragePool", 1, qlinear_unary<global_average_pool>},
    {"com.microsoft.QLinearLeakyRelu", 1, qlinear_unary<leaky_relu>},
    {"com.microsoft.QLinearMul", 1, qlinear_binary<ScalarOp::Mul>},
    {"com.microsoft.QLinearSigmoid", 1, qlinear_unary<sigmoid>},
    {"com.microsoft.QLinearSoftmax", 1, qlinear_unary<softmax>},
    {"com.microsoft.QLinearWhere", 1, qlinear_where},
});

}  // namespace

std::span<const Operator> microsoft_quantized_operators() { return kOperators; }

}  // namespace supple::onnx

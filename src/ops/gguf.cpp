#include "ops/gguf.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "ops/bits.h"
#include "ops/indexing.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/quantization.h"

// Every tensor here is a matrix with a row for each block.
namespace supple::ops {
namespace {

Value real(Value x) { return cast(x, DType::F32); }

Value bytes_at(Value blocks, int64_t offset, int64_t count) {
  return cast(narrow(blocks, 1, offset, count), DType::I32);
}

Value signed_bytes_at(Value blocks, int64_t offset, int64_t count) {
  return bitcast(narrow(blocks, 1, offset, count), DType::I8);
}

Value two_bytes_at(Value blocks, int64_t offset) {
  const Value low = bytes_at(blocks, offset, 1);
  return bit_or(low, shift_left(bytes_at(blocks, offset + 1, 1), 8));
}

Value half_at(Value blocks, int64_t offset) {
  return real(bitcast(cast(two_bytes_at(blocks, offset), DType::U16), DType::F16));
}

/// The fields of `bits` bits in `count` bytes. Each run of `run` bytes gives its lowest fields first, then
/// its next lowest, and so on.
Value fields_at(Value blocks, int64_t offset, int64_t count, int bits, int64_t run) {
  const Dim rows = blocks.size(0);
  const Value runs = reshape(bytes_at(blocks, offset, count), {rows, count / run, 1, run});
  const Value shifts = along_axis(cast(iota(blocks.graph(), 8 / bits), DType::I32), 2, 4) * bits;
  return reshape(low_bits(shift_right(runs, shifts), bits), {rows, count * 8 / bits});
}

/// Fields of four bits under those of `high`.
Value extended(Value low, Value high) { return bit_or(low, shift_left(high, 4)); }

/// Repeats each factor over its equal share of the columns of `like`.
Value spread(Value factors, Value like) {
  const int64_t columns = like.size(1).constant_term();
  return repeat_blocks(factors, 1, columns / factors.size(1).constant_term(), columns);
}

Value scale_parts(Value codes, Value scales) { return real(codes) * spread(scales, codes); }

/// The levels of the formats whose four bits are not linear.
Value nonlinear(Value codes) {
  const Shape levels = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
  return gather(real(sizes(codes.graph(), {std::ssize(levels)}, levels)), codes, 0);
}

/// Twice the value of each 4-bit float, whose scale is halved to match. Negative zero reads as zero.
Value doubled_float4(Value codes) {
  return where(equal(codes, 8), 0, real(bitcast(cast(codes, DType::U8), DType::F4E2M1)) * 2);
}

Value five_bits_at(Value blocks, int64_t offset) {
  const Value high = fields_at(blocks, offset, 4, 1, 1);
  return extended(fields_at(blocks, offset + 4, 16, 4, 16), high);
}

/// Codes that follow a scale and an offset.
Value affine(Value blocks, Value codes) {
  const Value product = scale_parts(codes, half_at(blocks, 0));
  return product + half_at(blocks, 2);
}

/// Codes whose parts each have a scale and a minimum, as multiples of the two halves at `offset`.
Value affine_parts(Value blocks, int64_t offset, Value codes, Value scales, Value minima) {
  const Value product = scale_parts(codes, scale_parts(scales, half_at(blocks, offset)));
  return product - spread(scale_parts(minima, half_at(blocks, offset + 2)), codes);
}

/// Q4_K and Q5_K keep eight scales and eight minima of six bits in twelve bytes.
Value six_bit_parts(Value blocks, Value codes) {
  const auto parameters = [&](int which) {
    const Value first = bytes_at(blocks, 4 + (4 * which), 4);
    const Value low = bit_field(bytes_at(blocks, 12, 4), 4 * which, 4);
    return concat({low_bits(first, 6), extended(low, shift_right(first, 6))}, 1);
  };
  const Value scales = parameters(0);
  return affine_parts(blocks, 0, codes, scales, parameters(1));
}

Value q2_k(Value blocks) {
  const Value parts = bytes_at(blocks, 0, 16);
  return affine_parts(blocks, 80, fields_at(blocks, 16, 64, 2, 32), low_bits(parts, 4),
                      shift_right(parts, 4));
}

Value q3_k(Value blocks) {
  const Value codes = fields_at(blocks, 32, 64, 2, 32) + fields_at(blocks, 0, 32, 1, 32) * 4 - 4;
  const Value scales = extended(fields_at(blocks, 96, 8, 4, 8), fields_at(blocks, 104, 4, 2, 4)) - 32;
  return scale_parts(codes, scale_parts(scales, half_at(blocks, 108)));
}

Value q5_k(Value blocks) {
  return six_bit_parts(blocks, extended(fields_at(blocks, 48, 128, 4, 32), fields_at(blocks, 16, 32, 1, 32)));
}

Value q6_k(Value blocks) {
  const Value codes = extended(fields_at(blocks, 0, 128, 4, 64), fields_at(blocks, 128, 64, 2, 32)) - 32;
  return scale_parts(codes, scale_parts(signed_bytes_at(blocks, 192, 16), half_at(blocks, 208)));
}

Value q8_k(Value blocks) {
  const Value scale = bit_or(two_bytes_at(blocks, 0), shift_left(two_bytes_at(blocks, 2), 16));
  return scale_parts(signed_bytes_at(blocks, 4, 256), bitcast(scale, DType::F32));
}

Value iq4_xs(Value blocks) {
  const Value scales = extended(fields_at(blocks, 4, 4, 4, 1), fields_at(blocks, 2, 2, 2, 1)) - 32;
  return scale_parts(nonlinear(fields_at(blocks, 8, 128, 4, 16)), scale_parts(scales, half_at(blocks, 0)));
}

/// Each byte is a fraction of 256 whose leading digits in base 3 are the codes.
Value tq1_0(Value blocks) {
  std::vector<Value> parts;
  for (const auto& [offset, count, digits] : {std::array{0, 32, 5}, {32, 16, 5}, {48, 4, 4}}) {
    Value fraction = bytes_at(blocks, offset, count);
    for (int digit = 0; digit < digits; ++digit) {
      parts.push_back(shift_right(fraction * 3, 8) - 1);
      fraction = low_bits(fraction * 3, 8);
    }
  }
  return scale_parts(concat(parts, 1), half_at(blocks, 52));
}

Value mxfp4(Value blocks) {
  // Unlike in F8E8M0, the exponent 255 is a number.
  const Value exponent = bytes_at(blocks, 0, 1);
  const Value subnormal = shift_left(scalar_like(exponent, 1 << 21), exponent);
  const Value halved = bitcast(where(less(exponent, 2), subnormal, shift_left(exponent - 1, 23)), DType::F32);
  return scale_parts(doubled_float4(fields_at(blocks, 1, 16, 4, 16)), halved);
}

Value nvfp4(Value blocks) {
  // The scales are F8E4M3FN with no sign. The code 127 is 0, and 255 continues the numbers below it.
  const Value code = narrow(blocks, 1, 0, 4);
  const Value scale = real(bitcast(low_bits(code, 7), DType::F8E4M3FN));
  const Value halved = where(equal(code, 127), 0, where(equal(code, 255), 480, scale)) * 0.5;
  return scale_parts(doubled_float4(fields_at(blocks, 4, 32, 4, 8)), halved);
}

constexpr auto kFormats = std::to_array<GgufFormat>({
    {"iq4_nl", 32, 18,
     [](Value x) { return scale_parts(nonlinear(fields_at(x, 2, 16, 4, 16)), half_at(x, 0)); }},
    {"iq4_xs", 256, 136, iq4_xs},
    {"mxfp4", 32, 17, mxfp4},
    {"nvfp4", 64, 36, nvfp4},
    {"q1_0", 128, 18, [](Value x) { return scale_parts(fields_at(x, 2, 16, 1, 1) * 2 - 1, half_at(x, 0)); }},
    {"q2_0", 64, 18, [](Value x) { return scale_parts(fields_at(x, 2, 16, 2, 1) - 1, half_at(x, 0)); }},
    {"q2_k", 256, 84, q2_k},
    {"q3_k", 256, 110, q3_k},
    {"q4_0", 32, 18, [](Value x) { return scale_parts(fields_at(x, 2, 16, 4, 16) - 8, half_at(x, 0)); }},
    {"q4_1", 32, 20, [](Value x) { return affine(x, fields_at(x, 4, 16, 4, 16)); }},
    {"q4_k", 256, 144, [](Value x) { return six_bit_parts(x, fields_at(x, 16, 128, 4, 32)); }},
    {"q5_0", 32, 22, [](Value x) { return scale_parts(five_bits_at(x, 2) - 16, half_at(x, 0)); }},
    {"q5_1", 32, 24, [](Value x) { return affine(x, five_bits_at(x, 4)); }},
    {"q5_k", 256, 176, q5_k},
    {"q6_k", 256, 210, q6_k},
    {"q8_0", 32, 34, [](Value x) { return scale_parts(signed_bytes_at(x, 2, 32), half_at(x, 0)); }},
    {"q8_1", 32, 36, [](Value x) { return scale_parts(signed_bytes_at(x, 4, 32), half_at(x, 0)); }},
    {"q8_k", 256, 292, q8_k},
    {"tq1_0", 256, 54, tq1_0},
    {"tq2_0", 256, 66, [](Value x) { return scale_parts(fields_at(x, 0, 64, 2, 32) - 1, half_at(x, 64)); }},
});

}  // namespace

const GgufFormat* find_gguf_format(std::string_view name) {
  const auto* found = std::ranges::find(kFormats, name, &GgufFormat::name);
  return found == kFormats.end() ? nullptr : found;
}

Value dequantize_gguf(Value bytes, const GgufFormat& format, const Integers& shape) {
  expect(bytes.dtype() == DType::U8 && bytes.rank() == 1, "the blocks must be a vector of uint8");
  // A view of nothing checks the shape.
  const int64_t blocks = Tensor(DType::F32, shape, nullptr, nullptr).count() / format.elements;
  expect(!shape.empty() && shape.back() % format.elements == 0,
         fmt::format("the shape [{}] must end in a multiple of {}", join(shape), format.elements));
  bytes.graph().facts().require_equal(bytes.size(0), blocks * format.bytes,
                                      Message()
                                          << Dim(blocks) << " blocks take " << Dim(blocks * format.bytes)
                                          << " bytes, not " << bytes.size(0));
  return reshape(format.decode(reshape(bytes, {blocks, format.bytes})), {shape.begin(), shape.end()});
}

}  // namespace supple::ops

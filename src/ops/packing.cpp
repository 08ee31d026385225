#include "ops/packing.h"

#include <bit>
#include <numeric>

#include "ops/bits.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace supple::ops {
namespace {

template <int kBits>
void unpack_stream(const std::uint8_t* from, std::uint8_t* to, int64_t count) {
  // Whole groups of codes fill whole bytes, and take constant shifts.
  constexpr int kBytes = kBits / std::gcd(kBits, 8);
  constexpr int kCodes = kBytes * 8 / kBits;
  const auto unpack_group = [&](int64_t group, int codes) {
    std::uint32_t bits = 0;
    for (int i = 0; i * 8 < codes * kBits; ++i) bits |= std::uint32_t{from[(group * kBytes) + i]} << (8 * i);
    for (int i = 0; i < codes; ++i) to[(group * kCodes) + i] = (bits >> (kBits * i)) & ((1U << kBits) - 1);
  };
  const int64_t groups = count / kCodes;
  for (int64_t group = 0; group < groups; ++group) unpack_group(group, kCodes);
  unpack_group(groups, static_cast<int>(count % kCodes));
}

/// `radix` to the power of 0, 1... `count - 1`, as an I64 vector.
Value powers(Graph& graph, int64_t radix, int64_t count) {
  Shape values = {1};
  while (std::ssize(values) < count) values.emplace_back(values.back().constant_term() * radix);
  return sizes(graph, {count}, values);
}

/// `x` with its last axis cut, or filled with zeros, to `length`.
Value with_length(Value x, const Dim& length) {
  const Shape before(x.rank(), 0);
  Shape after = before;
  after.back() = length - x.size(-1);
  return pad(x, before, after);
}

/// Replaces each I64 along the last axis by its `count` lowest digits.
Value to_digits(Value x, int64_t radix, int64_t count) {
  if (count == 1) return x;
  const Value numbers = unsqueeze(x, {-1});
  Value digits;
  if (std::has_single_bit(static_cast<std::uint64_t>(radix))) {
    const int bits = std::countr_zero(static_cast<std::uint64_t>(radix));
    digits = low_bits(shift_right(numbers, iota(x.graph(), count) * bits), bits);
  } else {
    digits = elementwise(ScalarOp::Rem, {numbers / powers(x.graph(), radix, count), size_like(x, radix)});
  }
  Shape shape = x.shape();
  shape.back() = shape.back() * count;
  return reshape(digits, shape);
}

/// Makes `numbers` numbers of `count` digits each from the I64 digits along the last axis.
Value from_digits(Value digits, int64_t radix, int64_t count, const Dim& numbers) {
  digits = with_length(digits, numbers * count);
  if (count == 1) return digits;
  Shape shape = digits.shape();
  shape.back() = numbers;
  shape.emplace_back(count);
  return squeeze(reduce_sum(reshape(digits, shape) * powers(digits.graph(), radix, count), {-1}), {-1});
}

/// Reads the last axis as a stream of fields of `from` bits, and cuts `count` fields of `to` bits from it.
Value recut(Value x, int from, int to, const Dim& count) {
  const int unit = std::gcd(from, to);
  const int64_t radix = int64_t{1} << unit;
  return from_digits(to_digits(x, radix, from / unit), radix, to / unit, count);
}

/// The bits that one group takes.
int width_of(const Grouping& grouping) {
  expect(grouping.radix >= 2 && grouping.radix <= 256, "the radix must be from 2 to 256");
  expect(grouping.size > 0, "the size of a group must be positive");
  int64_t combinations = 1;
  for (int64_t i = 0; i < grouping.size; ++i) {
    expect(!__builtin_mul_overflow(combinations, grouping.radix, &combinations),
           "a group of codes must fit in an int64");
  }
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(combinations - 1)));
}

void expect_word(DType dtype) {
  expect(dtype == DType::U8 || dtype == DType::U32,
         "packed words must be uint8 or uint32, not " + std::string(long_name(dtype)));
}

}  // namespace

size_t packed_bytes(int64_t count, DType dtype) { return ((count * bit_count(dtype)) + 7) / 8; }

Tensor unpack_bytes(const std::byte* packed, DType dtype, const Integers& shape) {
  Tensor codes(dtype, shape);
  const auto* from = reinterpret_cast<const std::uint8_t*>(packed);
  auto* to = reinterpret_cast<std::uint8_t*>(codes.data());
  switch (bit_count(dtype)) {
    case 2: unpack_stream<2>(from, to, codes.count()); break;
    case 4: unpack_stream<4>(from, to, codes.count()); break;
    case 6: unpack_stream<6>(from, to, codes.count()); break;
    default: unpack_stream<8>(from, to, codes.count());
  }
  return codes;
}

Value unpack_bytes(Value bytes, DType dtype) {
  expect(bytes.dtype() == DType::U8,
         "packed codes must be uint8, not " + std::string(long_name(bytes.dtype())));
  expect_rank(bytes, "a tensor of packed codes", 1);
  if (dtype == DType::U8) return bytes;
  const int per_byte = 8 / bit_count(dtype);
  if (const auto* known = bytes.as<primitives::Constant>()) {
    const Tensor packed = known->value.dense();
    Integers shape = packed.shape();
    shape.back() *= per_byte;
    return constant(bytes.graph(), unpack_bytes(packed.data(), dtype, shape));
  }
  return bitcast(unpack(bytes, -1, {int64_t{1} << bit_count(dtype)}, bytes.size(-1) * per_byte), dtype);
}

Value pack(Value codes, int64_t axis, const Grouping& grouping, DType word) {
  expect(codes.dtype() == DType::U8, "codes must be uint8, not " + std::string(long_name(codes.dtype())));
  expect_word(word);
  const int width = width_of(grouping);
  const Value rows = cast(move_axis(codes, axis, -1), DType::I64);
  const Dim groups = ceil_div(rows.size(-1), grouping.size);
  const Value numbers = from_digits(rows, grouping.radix, grouping.size, groups);
  const Value words = recut(numbers, width, bit_count(word), ceil_div(groups * width, bit_count(word)));
  return move_axis(cast(words, word), -1, axis);
}

Value unpack(Value words, int64_t axis, const Grouping& grouping, const Dim& count) {
  expect_word(words.dtype());
  const int width = width_of(grouping);
  const int word_bits = bit_count(words.dtype());
  const Value rows = cast(move_axis(words, axis, -1), DType::I64);
  Facts& facts = words.graph().facts();
  const Message message = Message() << rows.size(-1) << " words do not hold " << count << " codes";
  facts.require_at_most(0, count, message);
  // Bounding the count first keeps its bits from overflowing.
  facts.require_at_most(count, rows.size(-1) * word_bits, message);
  const Dim groups = ceil_div(count, grouping.size);
  facts.require_equal(rows.size(-1), ceil_div(groups * width, word_bits), message);
  const Value digits = to_digits(recut(rows, word_bits, width, groups), grouping.radix, grouping.size);
  return move_axis(cast(with_length(digits, count), DType::U8), -1, axis);
}

}  // namespace supple::ops

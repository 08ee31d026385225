#include "ops/random.h"

#include <bit>
#include <cmath>
#include <numbers>

#include "ops/control.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/reductions.h"
#include "ops/selection.h"

namespace supple::ops {
namespace {

Value left(Value x, int count) { return elementwise(ScalarOp::ShiftLeft, {x, scalar_like(x, count)}); }
Value right(Value x, int count) { return elementwise(ScalarOp::ShiftRight, {x, scalar_like(x, count)}); }
Value either(Value a, Value b) { return elementwise(ScalarOp::Xor, {a, b}); }
Words words_of(Value wide) { return {cast(wide, DType::U32), cast(right(wide, 32), DType::U32)}; }

/// 64 random bits for each element of `shape`.
Words random_words(Value key, const Shape& shape) {
  for (const Dim& size : shape)
    key.graph().facts().require_at_most(0, size, Message("the shape ") << shape << " has a negative size");
  const auto [a, b] = threefry(words_of(key), words_of(cast(iota(key.graph(), product(shape)), DType::U64)));
  return {reshape(a, shape), reshape(b, shape)};
}

/// The high `bits` bits of a word, as a fraction.
Value fraction_of(Value word, int bits, DType dtype) {
  const int width = 8 * size_of(word.dtype());
  const Value whole = cast(right(word, width - bits), width == 32 ? DType::I32 : DType::I64);
  return cast(whole, dtype) * std::ldexp(1.0, -bits);
}

/// The bits in the significand, so that every fraction of that many is exact, and none rounds up to 1.
int precision_of(DType dtype) {
  switch (dtype) {
    case DType::BF16: return 8;
    case DType::F16: return 11;
    case DType::F32: return 24;
    default: return 53;
  }
}

void expect_float(DType dtype) {
  expect(is_float(dtype), "random numbers must be floats, not " + std::string(long_name(dtype)));
}

/// Box and Muller's transform of two uniform numbers.
Value gaussian(Value first, Value second) {
  const Value radius = sqrt(log(1 - first) * -2);
  return radius * elementwise(ScalarOp::Cos, {second * (2 * std::numbers::pi)});
}

}  // namespace

Words threefry(const Words& key, const Words& counter) {
  constexpr std::array kRotations = {13, 15, 26, 6, 17, 29, 16, 24};
  constexpr size_t kRounds = 20;
  constexpr double kParity = 0x1bd11bda;
  const std::array keys = {key[0], key[1], either(either(key[0], key[1]), scalar_like(key[0], kParity))};
  auto [a, b] = counter;
  for (size_t round = 0;; ++round) {
    if (const size_t injection = round / 4; round % 4 == 0) {
      a = a + keys.at(injection % 3);
      b = b + (keys.at((injection + 1) % 3) + static_cast<double>(injection));
    }
    if (round == kRounds) return {a, b};
    const int rotation = kRotations.at(round % kRotations.size());
    a = a + b;
    const Value raised = left(b, rotation);
    b = either(logical_or(raised, right(b, 32 - rotation)), a);
  }
}

std::array<Value, 4> philox(Words key, std::array<Value, 4> counter) {
  constexpr std::array<double, 2> kFactors = {0xD2511F53, 0xCD9E8D57};
  constexpr std::array<double, 2> kIncrements = {0x9E3779B9, 0xBB67AE85};
  constexpr int kRounds = 10;
  for (int round = 0; round < kRounds; ++round) {
    const Words first = words_of(cast(counter[0], DType::U64) * kFactors[0]);
    const Words second = words_of(cast(counter[2], DType::U64) * kFactors[1]);
    counter = {either(either(second[1], counter[1]), key[0]), second[0],
               either(either(first[1], counter[3]), key[1]), first[0]};
    key = {key[0] + kIncrements[0], key[1] + kIncrements[1]};
  }
  return counter;
}

Value random_key(Graph& graph, std::optional<double> seed) {
  const Value drawn = cast(sizes(graph, {}, {draw(graph, seed.has_value())}), DType::U64);
  if (!seed) return drawn;
  // The product spreads the seeds out, so that the series of one does not run into another's.
  constexpr std::uint64_t kSpread = 0x9e3779b97f4a7c15;
  const std::uint64_t start = std::bit_cast<std::uint32_t>(static_cast<float>(*seed)) * kSpread;
  return drawn +
         constant(graph, Tensor::of(DType::U64, {}, {Scalar::of_integer(static_cast<int64_t>(start))}));
}

Value random_uniform(Value key, const Shape& shape, DType dtype) {
  expect_float(dtype);
  const auto [low, high] = random_words(key, shape);
  if (dtype != DType::F64) return cast(fraction_of(high, precision_of(dtype), DType::F32), dtype);
  const Value raised = left(cast(high, DType::U64), 32);
  return fraction_of(logical_or(raised, cast(low, DType::U64)), precision_of(dtype), dtype);
}

Value random_normal(Value key, const Shape& shape, DType dtype) {
  expect_float(dtype);
  if (dtype == DType::F64) {
    const Value first = random_uniform(key, shape, dtype);
    return gaussian(first, random_uniform(logical_not(key), shape, dtype));
  }
  const auto [low, high] = random_words(key, shape);
  const int bits = precision_of(DType::F32);
  const Value first = fraction_of(low, bits, DType::F32);
  return cast(gaussian(first, fraction_of(high, bits, DType::F32)), dtype);
}

Value random_truth(Value key, Value probability) {
  const Value wide = widen(probability);
  return less(random_uniform(key, wide.shape(), wide.dtype()), wide);
}

Value random_categories(Value key, Value logits, const Dim& count) {
  expect_rank(logits, "the input", 2, 2);
  expect_float(logits.dtype());
  const Dim classes = logits.size(1);
  key.graph().facts().require_at_most(1, classes, "there are no classes to sample from");
  const Value wide = widen(logits);
  const Value weights = cast(exp(wide - reduce_max(wide, {1})), DType::F64);
  const Value running = cumulative(ScalarOp::Add, weights, 1, false, false);
  const Value fractions = random_uniform(key, {logits.size(0), count}, DType::F64);
  const Value chosen = search_sorted(running, fractions * narrow(running, 1, classes - 1, 1));
  // A row with a NaN has no distribution, but still gives a class.
  return minimum(chosen, size_like(chosen, classes - 1));
}

}  // namespace supple::ops

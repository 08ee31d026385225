// A short transform is one product with a matrix. A long one is split into such products by Cooley and
// Tukey's method. A length that is dynamic, or has a large prime factor, goes to the primitive for powers of
// two: as it is if it is one, and otherwise as a convolution, by Bluestein's method.
#include "ops/fourier.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "graph/fft.h"
#include "ops/control.h"
#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace supple::ops {
namespace {

/// The longest transform that is one product. Its matrix is still small enough to be folded and packed.
constexpr int64_t kLongestDirect = 256;
/// The size that the factors of a longer one aim not to pass.
constexpr int64_t kFactor = 64;

/// The sign of the exponent.
enum class Direction : std::int8_t { Forward = -1, Inverse = 1 };

Complex map(const Complex& z, const std::function<Value(Value)>& change) {
  return {change(z.real), z.imaginary ? change(z.imaginary) : Value()};
}

/// The complex product of `a`, which may be real, and `b`, from a product of real tensors.
Complex multiply(const Complex& a, const Complex& b, Value (*times)(Value, Value) = operator*) {
  const Complex first = {times(a.real, b.real), times(a.real, b.imaginary)};
  if (!a.imaginary) return first;
  return {first.real - times(a.imaginary, b.imaginary), first.imaginary + times(a.imaginary, b.real)};
}

/// The angle of `steps / period` turns, in float64. Whole turns are removed exactly, as integers.
Value angle_of(Value steps, const Dim& period) {
  const Value whole = size_like(steps, max(period, 1));
  const Value part = cast(elementwise(ScalarOp::Rem, {steps, whole}), DType::F64);
  return part / cast(whole, DType::F64) * (2 * std::numbers::pi);
}

Complex roots_of_unity(Value steps, const Dim& period, Direction direction, DType dtype) {
  const Value angle = angle_of(steps, period);
  const Value sine = elementwise(ScalarOp::Sin, {direction == Direction::Forward ? -angle : angle});
  return {cast(elementwise(ScalarOp::Cos, {angle}), dtype), cast(sine, dtype)};
}

/// The matrix of the roots to the power of the row times the column.
Complex root_matrix(Value like, const Shape& shape, const Dim& period, Direction direction) {
  const Value rows = positions(like.graph(), shape, 0);
  return roots_of_unity(rows * positions(like.graph(), shape, 1), period, direction, like.dtype());
}

/// Replaces the last `count` axes by others with the same product.
Value regroup(Value x, int count, const Shape& sizes) {
  Shape shape = x.shape();
  shape.resize(shape.size() - count);
  shape.insert(shape.end(), sizes.begin(), sizes.end());
  return reshape(x, shape);
}

Value swap_last(Value x) { return move_axis(x, -1, -2); }

Complex first_terms(const Complex& z, const Dim& count) {
  return map(z, [&](Value x) { return narrow(x, -1, 0, count); });
}

/// The cosines are even and the sines odd, so a real signal is folded in the middle, for half the work.
Complex folded(Value x, int64_t length, const Dim& bins, Direction direction) {
  const int64_t terms = (length / 2) + 1;
  Shape before(x.rank(), 0);
  before.back() = 1;
  const Value front = narrow(x, -1, 0, terms);
  const Value back = pad(narrow(flip(x, x.rank() - 1), -1, 0, terms - 1), before, Shape(x.rank(), 0));
  const Complex roots = root_matrix(x, {terms, bins}, length, direction);
  // The middle sample has met itself.
  const Value is_middle = equal(positions(x.graph(), {terms, bins}, 0) * 2, static_cast<double>(length));
  return {matmul(front + back, where(is_middle, roots.real * 0.5, roots.real)),
          matmul(front - back, roots.imaginary)};
}

Complex direct(const Complex& z, const Dim& bins, Direction direction) {
  const Dim length = z.real.size(-1);
  const int64_t known = length.constant().value_or(0);
  if (!z.imaginary && known > kFactor) return folded(z.real, known, bins, direction);
  const Complex roots = root_matrix(z.real, {length, bins}, length, direction);
  if (!z.imaginary || known == 0 || !bins.is_constant()) return multiply(z, roots, matmul);
  // One product of twice the depth and width fills its register tiles, where four short ones would not.
  const Value matrix =
      concat({concat({roots.real, roots.imaginary}, 1), concat({-roots.imaginary, roots.real}, 1)}, 0);
  const Value both = matmul(concat({z.real, z.imaginary}, -1), matrix);
  return {narrow(both, -1, 0, bins), narrow(both, -1, bins, bins)};
}

/// The whole transform of a length that is the product of `factors`.
Complex factored(const Complex& z, std::span<const Dim> factors, Direction direction) {
  if (factors.size() == 1) return direct(z, factors[0], direction);
  const Dim& first = factors[0];
  const Dim rest = product(factors.subspan(1));
  const Complex columns = map(z, [&](Value x) { return swap_last(regroup(x, 1, {first, rest})); });
  const Complex partial = direct(columns, first, direction);
  const Complex turned =
      multiply(map(partial, swap_last), root_matrix(z.real, {first, rest}, first * rest, direction));
  return map(factored(turned, factors.subspan(1), direction),
             [&](Value x) { return regroup(swap_last(x), 2, {first * rest}); });
}

/// A few factors of about one size. There are none if a prime factor is too long for one product.
Shape short_factors(int64_t length) {
  // Transpositions go in squares of up to this side, which a factor a little larger would leave mostly empty.
  constexpr int64_t kRun = 16;
  if (length % kRun == 0 && length < 4 * kRun * kRun) return Shape{kRun, length / kRun};
  Integers factors(static_cast<size_t>(std::ceil(std::log(length) / std::log(kFactor))), 1);
  Integers primes;
  for (int64_t divisor = 2; divisor <= kLongestDirect; ++divisor) {
    for (; length % divisor == 0; length /= divisor) primes.insert(primes.begin(), divisor);
  }
  if (length != 1) return {};
  for (const int64_t prime : primes) *std::ranges::min_element(factors) *= prime;
  return {factors.begin(), factors.end()};
}

/// The least power of two that is at least `length`.
Dim power_above(Graph& graph, const Dim& length) {
  constexpr int64_t kMostBits = 56;
  if (const std::optional<int64_t> known = length.constant()) {
    expect(*known < int64_t{1} << kMostBits, Message("cannot transform ") << length << " samples");
    return static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(*known)));
  }
  const Value bits = iota(graph, kMostBits);
  const Value powers = elementwise(ScalarOp::ShiftLeft, {scalar_like(bits, 1), bits});
  return max(read_size(reduce_max(where(less(powers, size_like(powers, 2 * length)), powers, 1), {0})), 1);
}

/// The whole transform of float64 whose length is a power of two.
Complex doubling(const Complex& z, Direction direction) {
  const auto planes = [](const Complex& parts) {
    const Value zeros = broadcast_to(scalar_like(parts.real, 0), parts.real.shape());
    return concat({unsqueeze(parts.real, {-2}), unsqueeze(parts.imaginary ? parts.imaginary : zeros, {-2})},
                  -2);
  };
  Graph& graph = z.real.graph();
  const Dim length = z.real.size(-1);
  const Complex roots = roots_of_unity(iota(graph, floor_div(length, 2)), length, direction, DType::F64);
  const Value result = graph.add(primitives::Fft(), {planes(z), planes(roots)});
  return {squeeze(narrow(result, -2, 0, 1), {-2}), squeeze(narrow(result, -2, 1, 1), {-2})};
}

/// Since `2 k n = k^2 + n^2 - (k - n)^2`, the transform is a convolution between two products with a chirp.
/// `period` is a power of two, and at least twice the length.
Complex chirped(const Complex& z, const Dim& bins, const Dim& period, Direction direction) {
  Graph& graph = z.real.graph();
  const Dim length = z.real.size(-1);
  const Value times = iota(graph, length + 1);
  const Complex chirp = roots_of_unity(times * times, 2 * length, direction, DType::F64);
  const Value steps = iota(graph, period);
  const Value distances = minimum(minimum(steps, size_like(steps, period) - steps), size_like(steps, length));
  const Complex taps = map({chirp.real, -chirp.imaginary},
                           [&](Value x) { return gather(x / size_like(x, period), distances, 0); });
  const Complex padded =
      map(multiply(z, first_terms(chirp, length)), [&](Value x) { return fit_length(x, period); });
  const Complex filter = doubling(taps, Direction::Forward);
  const Complex spectrum = multiply(doubling(padded, Direction::Forward), filter);
  return multiply(first_terms(doubling(spectrum, Direction::Inverse), bins), first_terms(chirp, bins));
}

/// A transform of any length. The chirp's three transforms add their errors, so it works in float64.
Complex general(const Complex& z, const Dim& bins, Direction direction) {
  Graph& graph = z.real.graph();
  const Dim length = z.real.size(-1);
  const Dim power = power_above(graph, length);
  const auto widened = [](Value x) { return cast(x, DType::F64); };
  const auto narrowed = [&](Value x) { return cast(x, z.real.dtype()); };
  if (length.is_constant()) return map(chirped(map(z, widened), bins, 2 * power, direction), narrowed);

  const auto inside = [&](Region& region) {
    return map(z, [&](Value x) { return widened(region.capture(x)); });
  };
  Region exact(graph);
  const Complex quick = map(first_terms(doubling(inside(exact), direction), bins), narrowed);
  Region inexact(graph);
  const Complex slow = map(chirped(inside(inexact), bins, 2 * power, direction), narrowed);
  const std::vector<Value> parts =
      branch(graph, is_equal(length, power), exact, {quick.real, quick.imaginary}, inexact,
             {slow.real, slow.imaginary});
  return {parts[0], parts[1]};
}

Complex transform(const Complex& z, const Dim& bins, Direction direction) {
  const Dim length = z.real.size(-1);
  if (z.real.graph().facts().at_most(length, kLongestDirect)) return direct(z, bins, direction);
  const Shape factors = length.is_constant() ? short_factors(length.constant_term()) : Shape();
  return factors.empty() ? general(z, bins, direction) : first_terms(factored(z, factors, direction), bins);
}

}  // namespace

Value fit_length(Value x, const Dim& length) {
  Shape after(x.rank(), 0);
  after.back() = length - x.size(-1);
  return pad(x, Shape(x.rank(), 0), after);
}

Complex fourier_transform(const Complex& signal, const Dim& bins) {
  return transform(signal, bins, Direction::Forward);
}

Complex inverse_fourier_transform(const Complex& spectrum) {
  const Dim length = spectrum.real.size(-1);
  return map(transform(spectrum, length, Direction::Inverse),
             [&](Value x) { return x / size_like(x, length); });
}

Value inverse_real_transform(const Complex& half_spectrum, const Dim& length) {
  const Value bins = iota(half_spectrum.real.graph(), length);
  const Value mirrored = size_like(bins, length) - bins;
  Complex whole = map(half_spectrum, [&](Value x) { return gather(x, minimum(bins, mirrored), -1); });
  if (whole.imaginary) whole.imaginary = where(less(mirrored, bins), -whole.imaginary, whole.imaginary);
  return inverse_fourier_transform(whole).real;
}

Value frames_of(Value signal, const Dim& length, const Dim& step) {
  Graph& graph = signal.graph();
  const Dim samples = signal.size(-1);
  graph.facts().require_at_most(1, step, "the step between frames must be positive");
  graph.facts().require_at_most(1, length, "the length of a frame must be positive");
  graph.facts().require_at_most(
      length, samples, Message("a frame of ") << length << " does not fit in " << samples << " samples");
  const Shape shape = {floor_div(samples - length, step) + 1, length};
  const Value frames = positions(graph, shape, 0);
  const Value starts = frames * size_like(frames, step);
  return gather(signal, starts + positions(graph, shape, 1), -1);
}

Value cosine_window(Graph& graph, const Dim& length, const Dim& period,
                    std::span<const double> coefficients) {
  graph.facts().require_at_most(0, length, "the size of a window cannot be negative");
  const Value steps = iota(graph, length);
  Value sum = scalar(graph, coefficients[0], DType::F64);
  for (size_t k = 1; k < coefficients.size(); ++k)
    sum = sum +
          elementwise(ScalarOp::Cos, {angle_of(steps * static_cast<double>(k), period)}) * coefficients[k];
  return sum;
}

Value mel_filters(const Dim& bands, const Dim& length, Value sample_rate, Value low, Value high) {
  constexpr double kKnee = 700;
  Graph& graph = low.graph();
  graph.facts().require_at_most(0, min(bands, length),
                                "the number of bands and the length cannot be negative");
  // The scale's constant factor cancels.
  const Value lowest_mel = log1p(low / kKnee);
  const Value span = log1p(high / kKnee) - lowest_mel;
  const Value step = span / size_like(span, bands + 2);
  const Value hertz = expm1(cast(iota(graph, bands + 2), DType::F64) * step + lowest_mel) * kKnee;
  const Value corners = floor(hertz * size_like(hertz, length + 1) / sample_rate);
  const Value start = narrow(corners, 0, 0, bands);
  const Value peak = narrow(corners, 0, 1, bands);
  const Value end = narrow(corners, 0, 2, bands);
  const Value bin = unsqueeze(cast(iota(graph, floor_div(length, 2) + 1), DType::F64), {1});
  const Value rising = (bin - start) / (peak - start);
  const Value falling = (end - bin) / (end - peak);
  return where(equal(bin, peak), 1, maximum(where(less(bin, peak), rising, falling), 0));
}

}  // namespace supple::ops

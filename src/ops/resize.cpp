#include "ops/resize.h"

#include "ops/indexing.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace supple::ops {
namespace {

Value counting(Graph& graph, const Dim& count) { return cast(iota(graph, count), DType::F32); }

/// The elements at whole coordinates, clamped to the axis.
Value tap(Value x, int64_t axis, Value coordinates) {
  const Value index = cast(coordinates, DType::I64);
  return gather(x, minimum(maximum(index, 0), size_like(index, x.size(axis) - 1)), axis);
}

/// A weight for each position along `axis`, ready to multiply `x` by.
Value weights_for(Value x, int64_t axis, Value weights) {
  return along_axis(cast(weights, x.dtype()), axis, x.rank());
}

Value cubic_near(Value d, double a) { return (d * (a + 2) - (a + 3)) * d * d + 1; }
Value cubic_far(Value d, double a) { return (((d - 5) * d + 8) * d - 4) * a; }

/// `weights`, but 0 where their whole coordinates lie beyond an axis of `size`.
Value only_inside(Value weights, Value coordinates, const Dim& size) {
  const Value inside = less(coordinates, size_like(coordinates, size));
  return where(logical_and(inside, greater(coordinates, -1)), weights, 0);
}

}  // namespace

Value resize_coordinates(const Dim& size, const Dim& count, Value scale, Alignment alignment) {
  const Value i = counting(scale.graph(), count);
  if (alignment == Alignment::Origin) return i / scale;
  if (alignment == Alignment::Halfway) return (i + 0.5) / scale;
  if (alignment == Alignment::Corners) {
    const Value stretched = i * size_like(i, size - 1);
    return stretched / size_like(i, max(count - 1, 1));
  }
  const Value centres = (i + 0.5) / scale - 0.5;
  if (alignment == Alignment::Centres) return centres;
  const Value kept = size_like(i, count);
  if (alignment == Alignment::CentresOrFirst) return where(greater(kept, 1), centres, 0);
  const Value whole = size_like(i, size);
  const Value lost = 1 - kept / (whole * scale);
  return whole * 0.5 * lost + centres;
}

Value crop_coordinates(const Dim& size, const Dim& count, Value start, Value end) {
  const Value i = counting(start.graph(), count);
  const Value last = size_like(i, size - 1);
  const Value steps = size_like(i, count - 1);
  const Value offsets = i * (end - start) * last / steps;
  const Value spread = start * last + offsets;
  return where(greater(steps, 0), spread, (start + end) * 0.5 * last);
}

Value cubic_kernel(Value distances, double a) {
  const Value far = cubic_far(minimum(distances, 2), a);
  return where(greater(distances, 1), far, cubic_near(distances, a));
}

Value sample_nearest(Value x, int64_t axis, Value coordinates, Rounding rounding) {
  if (rounding == Rounding::Up) return tap(x, axis, ceil(coordinates));
  const Value below = floor(coordinates);
  if (rounding == Rounding::Down) return tap(x, axis, below);
  const Value fraction = coordinates - below;
  const Value up = rounding == Rounding::HalfDown ? greater(fraction, 0.5) : logical_not(less(fraction, 0.5));
  return tap(x, axis, below + cast(up, DType::F32));
}

Value sample_linear(Value x, int64_t axis, Value coordinates) {
  const Value below = floor(coordinates);
  const Value fraction = weights_for(x, axis, coordinates - below);
  const Value first = tap(x, axis, below);
  const Value second = tap(x, axis, below + 1);
  const Value first_part = first * (1 - fraction);
  return where(equal(fraction, 0), first, first_part + second * fraction);
}

Value sample_cubic(Value x, int64_t axis, Value coordinates, double a, bool inside_only) {
  const Value below = floor(coordinates);
  Value sum;
  Value total;
  for (const int offset : {-1, 0, 1, 2}) {
    const Value position = below + offset;
    const Value d = abs(position - coordinates);
    Value weight = offset == 0 || offset == 1 ? cubic_near(d, a) : cubic_far(d, a);
    if (inside_only) {
      weight = only_inside(weight, position, x.size(axis));
      total = total ? total + weight : weight;
    }
    const Value element = tap(x, axis, position);
    const Value term = element * weights_for(x, axis, weight);
    sum = sum ? sum + term : term;
  }
  if (inside_only) sum = sum / weights_for(x, axis, total);
  return where(along_axis(equal(coordinates, below), axis, x.rank()), tap(x, axis, below), sum);
}

Value sample_smoothly(Value x, int64_t axis, Value coordinates, const WideKernel& kernel, bool inside_only) {
  const Value first = floor(coordinates - kernel.stretch * (kernel.cubic ? 2 : 1)) + 1;
  const Value places = unsqueeze(counting(x.graph(), kernel.taps), {1}) + first;
  const Value distances = abs(places - coordinates) / kernel.stretch;
  Value weights = kernel.cubic ? cubic_kernel(distances, *kernel.cubic) : maximum(1 - distances, 0);
  if (inside_only) weights = only_inside(weights, places, x.size(axis));
  weights = cast(weights / reduce_sum(weights, {0}), x.dtype());
  const Value elements = tap(x, axis, places);
  weights = unsqueeze(weights, axis_range(2, x.rank() - axis + 1));
  const Value terms = where(equal(weights, 0), 0, elements * weights);
  return squeeze(reduce_sum(terms, {axis}), {axis});
}

}  // namespace supple::ops

#include "ops/resize.h"

#include "ops/indexing.h"
#include "ops/math.h"
#include "ops/movement.h"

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

}  // namespace

Value resize_coordinates(const Dim& size, const Dim& count, Value scale, Alignment alignment) {
  const Value i = counting(scale.graph(), count);
  if (alignment == Alignment::Origin) return i / scale;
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
  return first_part + second * fraction;
}

Value sample_cubic(Value x, int64_t axis, Value coordinates, double a, bool inside_only) {
  const Value below = floor(coordinates);
  Value sum;
  Value total;
  for (const int offset : {-1, 0, 1, 2}) {
    const Value position = below + offset;
    const Value d = abs(position - coordinates);
    Value weight =
        offset == 0 || offset == 1 ? (d * (a + 2) - (a + 3)) * d * d + 1 : (((d - 5) * d + 8) * d - 4) * a;
    if (inside_only) {
      const Value inside = less(position, size_like(position, x.size(axis)));
      weight = where(logical_and(inside, greater(position, -1)), weight, 0);
      total = total ? total + weight : weight;
    }
    const Value element = tap(x, axis, position);
    const Value term = element * weights_for(x, axis, weight);
    sum = sum ? sum + term : term;
  }
  return inside_only ? sum / weights_for(x, axis, total) : sum;
}

}  // namespace supple::ops

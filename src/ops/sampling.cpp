#include "ops/sampling.h"

#include "ops/control.h"
#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/reductions.h"
#include "ops/resize.h"

namespace supple::ops {
namespace {

using Filter = GridSampling::Filter;
using Outside = GridSampling::Outside;

/// The index of a tap that lies outside the image, and so reads 0.
constexpr double kOutside = -1;

/// What some points read: both are [taps, points...], or broadcast to that. Null weights are all 1.
struct Taps {
  Value indices;
  Value weights = {};
};

/// Images, with a row of channels for each pixel.
struct Pixels {
  Value rows;
  /// The spatial sizes of one image.
  Shape sizes;
};

Pixels pixels_of(Value x) {
  const Shape shape = x.shape();
  return {flatten_at(move_axis(x, 1, -1), x.rank() - 1), {shape.begin() + 2, shape.end()}};
}

/// Merges the first two axes of `x`, once it is stretched to `shape`.
Value merge_taps(Value x, const Shape& shape) {
  Shape merged(shape.begin() + 1, shape.end());
  merged[0] = shape[0] * shape[1];
  return reshape(broadcast_to(x, shape), merged);
}

/// Every pair of taps, where `inner` indexes the next axis, which has `size` elements.
Taps join(const Taps& outer, const Taps& inner, const Dim& size) {
  const Value slow = unsqueeze(outer.indices, {1});
  const Value fast = unsqueeze(inner.indices, {0});
  const Value is_outside = less(minimum(slow, fast), 0);
  const Value indices = where(is_outside, kOutside, slow * size_like(slow, size) + fast);
  Taps joined = {merge_taps(indices, indices.shape())};
  if (!inner.weights) return joined;
  Value weights = unsqueeze(inner.weights, {0});
  if (outer.weights) weights = unsqueeze(outer.weights, {1}) * weights;
  joined.weights = merge_taps(weights, indices.shape());
  return joined;
}

/// The weighted pixels of each point, combined by `op`: [points..., channels]. `images` has the rank of the
/// points, and there are taps for each spatial axis.
Value sample(const Pixels& pixels, Value images, const std::vector<Taps>& axes, ScalarOp op = ScalarOp::Add) {
  Taps taps = {unsqueeze(images, {0})};
  for (size_t axis = 0; axis < axes.size(); ++axis) taps = join(taps, axes[axis], pixels.sizes[axis]);
  const Value read = gather(pixels.rows, taps.indices, 0);
  Value terms = where(less(unsqueeze(taps.indices, {-1}), 0), 0, read);
  if (taps.weights) terms = terms * unsqueeze(cast(taps.weights, terms.dtype()), {-1});
  return squeeze(reduce(op, terms, {0}), {0});
}

/// 0, 1, 2... along a first axis that `points` lack.
Value tap_numbers(Value points, const Dim& count) {
  return cast(along_axis(iota(points.graph(), count), 0, points.rank() + 1), points.dtype());
}

Value clamp_to_axis(Value position, const Dim& size) {
  return minimum(maximum(position, 0), size_like(position, size - 1));
}

/// The index that a whole coordinate reads.
Value index_at(Value place, const Dim& size, const GridSampling& sampling) {
  if (sampling.outside == Outside::Reflection) {
    const Value period = size_like(place, sampling.aligns_corners ? max(2 * size - 2, 1) : 2 * size);
    const Value phase = place - floor(place / period) * period;
    place = minimum(phase, period - phase - (sampling.aligns_corners ? 0 : 1));
  }
  const Value index = cast(place, DType::I64);
  const Value clamped = clamp_to_axis(index, size);
  return sampling.outside == Outside::Zeros ? where(equal(index, clamped), index, kOutside) : clamped;
}

/// The taps around coordinates that are in pixels.
Taps taps_at(Value coordinates, const Dim& size, const GridSampling& sampling) {
  constexpr double kCubicParameter = -0.75;
  constexpr int kReach = 2;
  // Further out nothing changes, and an infinity would make the weights NaN.
  if (sampling.outside != Outside::Reflection)
    coordinates = minimum(maximum(coordinates, -kReach), size_like(coordinates, size - 1 + kReach));
  if (sampling.filter == Filter::Nearest)
    return {index_at(unsqueeze(elementwise(ScalarOp::Round, {coordinates}), {0}), size, sampling)};
  const bool is_linear = sampling.filter == Filter::Linear;
  const Value offsets = is_linear ? tap_numbers(coordinates, 2) : tap_numbers(coordinates, 4) - 1;
  const Value below = floor(coordinates);
  const Value distances = abs(coordinates - below - offsets);
  return {index_at(below + offsets, size, sampling),
          is_linear ? 1 - distances : cubic_kernel(distances, kCubicParameter)};
}

/// One item of the last axis.
Value item(Value x, const Dim& position) { return squeeze(narrow(x, -1, position, 1), {-1}); }

/// Checks the operands that describe regions, and returns the images as [boxes, 1, 1] indices.
Value region_images(Value x, Value boxes, Value images, const Integers& bins) {
  expect_rank(x, "the input", 4, 4);
  expect(is_float(x.dtype()) && is_float(boxes.dtype()), "the input and the regions must hold floats");
  expect(bins.size() == 2 && bins[0] > 0 && bins[1] > 0, "the result needs a positive height and width");
  expect_rank(images, "the batch indices", 1, 1);
  require_same_shape(boxes.shape(), {images.size(0), 4}, x.graph().facts());
  return along_axis(gather(iota(x.graph(), x.size(0)), images, 0), 0, 3);
}

/// One side of each box, as [boxes, 1, 1]: 0 is the top, 1 the left, 2 the bottom and 3 the right.
Value side_of(Value boxes, int side) {
  return along_axis(item(boxes, side % 2 == 0 ? side + 1 : side - 1), 0, 3);
}

/// The numbers of the bins along a spatial axis, ready to broadcast to [boxes, bins...].
Value bin_numbers(Value like, const Integers& bins, int axis) {
  return cast(along_axis(iota(like.graph(), bins[axis]), axis + 1, 3), like.dtype());
}

using RegionSampler = std::function<Value(const Pixels& pixels, Value boxes, Value images)>;

/// Pools one box at a time, so that each takes only as many samples as its own size needs.
Value pool_each(const Pixels& pixels, Value boxes, Value images, const RegionSampler& pool) {
  const auto step = [&](Region& region, const Dim& number, const std::vector<Value>& /*carried*/) {
    const Pixels inside = {region.capture(pixels.rows), pixels.sizes};
    const Value box = narrow(region.capture(boxes), 0, number, 1);
    return Step{{}, {squeeze(pool(inside, box, narrow(region.capture(images), 0, number, 1)), {0})}};
  };
  return repeat(boxes.graph(), boxes.size(0), {}, step)[0];
}

/// The bilinear taps of the samples in each bin along one axis.
Taps aligned_taps(Value boxes, int axis, const Dim& size, const RegionPooling& pooling) {
  constexpr int64_t kMostSamples = 1 << 16;
  const Value start = side_of(boxes, axis);
  const Value extent = side_of(boxes, axis + 2) - start;
  const Value bin =
      (pooling.has_least_size ? maximum(extent, 1) : extent) / static_cast<double>(pooling.bins[axis]);
  const Dim wanted = pooling.samples > 0 ? Dim(pooling.samples) : read_size(minimum(ceil(bin), INT32_MAX));
  boxes.graph().facts().require_at_most(max(wanted, 0), kMostSamples,
                                        Message("a bin would take ") << wanted << " samples along one axis");
  const Dim samples = max(wanted, 1);
  const Value count = size_like(bin, samples);
  const Value bin_starts = start + bin_numbers(bin, pooling.bins, axis) * bin;
  const Value places = bin_starts + (tap_numbers(bin, samples) + 0.5) * bin / count;

  const Taps taps = taps_at(clamp_to_axis(places, size), size, {Filter::Linear, Outside::Edge, false});
  Value is_outside = logical_or(less(places, -1), less(size_like(places, size), places));
  if (pooling.samples == 0) is_outside = logical_or(is_outside, logical_not(greater(bin, 0)));
  const Shape shape = taps.indices.shape();
  return {merge_taps(where(is_outside, kOutside, taps.indices), shape),
          merge_taps(pooling.takes_greatest ? taps.weights : taps.weights / count, shape)};
}

/// The pixels in each bin along one axis. A bin that is shorter than the rest repeats its last.
Taps whole_taps(Value boxes, int axis, const Dim& size, const Integers& bins) {
  const auto rounded = [&](int side) {
    const Value place = side_of(boxes, side);
    return sign(place) * floor(abs(place) + 0.5);
  };
  const Value start = rounded(axis);
  const Value bin = maximum(rounded(axis + 2) - start + 1, 1) / static_cast<double>(bins[axis]);
  const Value numbers = bin_numbers(bin, bins, axis);
  const Value first = clamp_to_axis(cast(floor(numbers * bin) + start, DType::I64), size + 1);
  const Value end = clamp_to_axis(cast(ceil((numbers + 1) * bin) + start, DType::I64), size + 1);
  const Dim longest = max(read_size(reduce_max(end - first, {axis + 1})), 1);
  const Value indices = minimum(first + tap_numbers(first, longest), end - 1);
  return {where(less(first, end), indices, kOutside)};
}

/// What the moved taps read: [batch * deformation's groups, window..., counts..., channels in such a group].
Value deformed_taps(Value x, const Windows& windows, const Shape& counts, const Deformation& deformation) {
  Graph& graph = x.graph();
  const int rank = x.rank() - 2;
  const Dim taps = product(windows.window);
  const auto expect_channels = [&](Value operand, const Dim& channels) {
    Shape shape = {x.size(0), channels * deformation.groups};
    shape.insert(shape.end(), counts.begin(), counts.end());
    require_same_shape(operand.shape(), shape, graph.facts());
  };
  Shape points = {x.size(0) * deformation.groups};
  points.insert(points.end(), windows.window.begin(), windows.window.end());
  points.insert(points.end(), counts.begin(), counts.end());

  expect_channels(deformation.offsets, taps * rank);
  const Value offsets = reshape(widen(deformation.offsets), {points[0] * taps, rank, product(counts)});
  std::vector<Taps> axes;
  for (int axis = 0; axis < rank; ++axis) {
    const Value padded = cast(tap_places(graph, windows, counts, axis), offsets.dtype());
    const Value resting = padded - size_like(padded, windows.before[axis]);
    const Value places = reshape(narrow(offsets, 1, axis, 1), points) + resting;
    axes.push_back(taps_at(places, x.size(axis + 2), {Filter::Linear, Outside::Zeros, false}));
  }
  if (deformation.mask) {
    expect_channels(deformation.mask, taps);
    axes[0].weights = axes[0].weights * reshape(widen(deformation.mask), points);
  }
  Shape grouped = x.shape();
  grouped[0] = points[0];
  grouped[1] = floor_div(x.size(1), deformation.groups);
  return sample(pixels_of(reshape(widen(x), grouped)), positions(graph, points, 0), axes);
}

}  // namespace

Value grid_sample(Value x, Value grid, const GridSampling& sampling) {
  expect_rank(x, "the input", 3);
  expect_rank(grid, "the grid", x.rank(), x.rank());
  expect(is_float(grid.dtype()), "the grid must hold floats");
  const int rank = x.rank() - 2;
  const Message message = Message("a grid of shape ") << grid.shape() << " does not suit " << x.shape();
  x.graph().facts().require_equal(grid.size(0), x.size(0), message);
  x.graph().facts().require_equal(grid.size(-1), rank, message);
  std::vector<Taps> axes;
  for (int axis = 0; axis < rank; ++axis) {
    const Dim size = x.size(axis + 2);
    const Value doubled = item(widen(grid), rank - 1 - axis) + 1;
    const Value coordinates = sampling.aligns_corners ? doubled * 0.5 * size_like(doubled, size - 1)
                                                      : (doubled * size_like(doubled, size) - 1) * 0.5;
    axes.push_back(taps_at(coordinates, size, sampling));
  }
  const Pixels pixels = pixels_of(sampling.filter == Filter::Nearest ? x : to_real(x));
  const Value images = along_axis(iota(x.graph(), x.size(0)), 0, rank + 1);
  return move_axis(cast(sample(pixels, images, axes), x.dtype()), -1, 1);
}

Value affine_grid(Value matrices, const Shape& sizes, bool aligns_corners) {
  expect_rank(matrices, "the matrices", 3, 3);
  expect(is_float(matrices.dtype()), "the matrices must hold floats");
  Graph& graph = matrices.graph();
  const int rank = static_cast<int>(sizes.size());
  require_same_shape(matrices.shape(), {matrices.size(0), rank, rank + 1}, graph.facts());
  const auto column = [&](int number) {
    return unsqueeze(item(widen(matrices), number), axis_range(2, rank + 2));
  };
  Value sum = column(rank);
  for (int axis = 0; axis < rank; ++axis) {
    const Dim& size = sizes[axis];
    graph.facts().require_at_most(0, size, Message("the sizes ") << sizes << " cannot be negative");
    const Value steps = positions(graph, sizes, axis);
    const Value centred = cast(steps * 2 - size_like(steps, size - 1), sum.dtype());
    sum = sum + centred / size_like(sum, aligns_corners ? max(size - 1, 1) : size) * column(rank - 1 - axis);
  }
  return move_axis(cast(sum, matrices.dtype()), 1, -1);
}

Value align_regions(Value x, Value boxes, Value images, const RegionPooling& pooling) {
  images = region_images(x, boxes, images, pooling.bins);
  expect(pooling.samples >= 0, "the number of samples cannot be negative");
  const auto pool = [&](const Pixels& pixels, Value some_boxes, Value their_images) {
    return sample(pixels, their_images,
                  {aligned_taps(some_boxes, 0, pixels.sizes[0], pooling),
                   aligned_taps(some_boxes, 1, pixels.sizes[1], pooling)},
                  pooling.takes_greatest ? ScalarOp::Max : ScalarOp::Add);
  };
  const Pixels pixels = pixels_of(widen(x));
  const Value pooled = pooling.samples > 0 ? pool(pixels, widen(boxes), images)
                                           : pool_each(pixels, widen(boxes), images, pool);
  return move_axis(cast(pooled, x.dtype()), -1, 1);
}

Value max_pool_regions(Value x, Value boxes, Value images, const Integers& bins) {
  images = region_images(x, boxes, images, bins);
  const auto pool = [&](const Pixels& pixels, Value box, Value image) {
    return sample(pixels, image,
                  {whole_taps(box, 0, pixels.sizes[0], bins), whole_taps(box, 1, pixels.sizes[1], bins)},
                  ScalarOp::Max);
  };
  return move_axis(cast(pool_each(pixels_of(widen(x)), widen(boxes), images, pool), x.dtype()), -1, 1);
}

Value deformable_conv(Value x, Value weight, Value bias, int64_t groups, const Windows& windows,
                      const Deformation& deformation) {
  const Shape counts = window_counts(x, windows);
  expect(is_float(x.dtype()), "the input must hold floats");
  expect(groups > 0 && deformation.groups > 0, "the numbers of groups must be positive");
  Facts& facts = x.graph().facts();
  const Dim batch = x.size(0);
  const Dim channels = x.size(1);
  const Dim filters = weight.size(0);
  for (const auto& [total, parts] :
       {std::pair(channels, groups), {channels, deformation.groups}, {filters, groups}})
    facts.require_equal(mod(total, parts), 0,
                        Message() << total << " channels do not form " << parts << " groups");
  const Dim depth = floor_div(channels, groups);
  Shape expected = {filters, depth};
  expected.insert(expected.end(), windows.window.begin(), windows.window.end());
  require_same_shape(weight.shape(), expected, facts);

  const Dim taps = product(windows.window);
  const Dim places = product(counts);
  const Value read =
      reshape(deformed_taps(x, windows, counts, deformation),
              {batch, deformation.groups, taps, places, floor_div(channels, deformation.groups)});
  const Value by_group = reshape(transpose(read, {0, 3, 2, 1, 4}), {batch * places, taps, groups, depth});
  const Value rows = reshape(move_axis(by_group, 2, 0), {groups, batch * places, taps * depth});
  const Dim width = floor_div(filters, groups);
  const Value columns = transpose(reshape(widen(weight), {groups, width, depth, taps}), {0, 3, 2, 1});
  Shape shape = counts;
  shape.insert(shape.begin(), batch);
  shape.push_back(filters);
  Value result =
      reshape(move_axis(matmul(rows, reshape(columns, {groups, taps * depth, width})), 0, 1), shape);
  if (bias) {
    require_same_shape(bias.shape(), {filters}, facts);
    result = result + widen(bias);
  }
  return move_axis(cast(result, x.dtype()), -1, 1);
}

}  // namespace supple::ops

#include "ops/windows.h"

#include <algorithm>

#include "ops/indexing.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace supple::ops {
namespace {

/// Windows whose padding is stated, and how many there are along each spatial axis.
struct Placement : Windows {
  Shape counts;
};

Placement place(Value x, const Windows& windows) {
  windows.check(x);
  Facts& facts = x.graph().facts();
  Placement placed{windows, {}};
  for (int axis = 0; axis < x.rank() - 2; ++axis) {
    const Dim size = x.size(axis + 2);
    const int64_t stride = placed.strides[axis];
    Dim& before = placed.before[axis];
    Dim& after = placed.after[axis];
    if (placed.padding != Windows::Padding::Stated) {
      const Dim& count = placed.counts.emplace_back(ceil_div(size, stride));
      const Dim total = facts.simplify(max(placed.extent(axis, count) - size, 0));
      before = placed.padding == Windows::Padding::SameUpper ? floor_div(total, 2) : ceil_div(total, 2);
      after = total - before;
      continue;
    }
    const Dim room = size + before + after - placed.span(axis);
    const Dim count = placed.round_up ? min(ceil_div(room, stride) + 1, ceil_div(size + before, stride))
                                      : floor_div(room, stride) + 1;
    const Message message = Message("a window of ") << placed.span(axis) << " does not fit in axis "
                                                    << axis + 2 << " of " << x.shape() << " and its padding";
    // Only an empty input may give an empty result.
    facts.require_at_most(0, count, message);
    const bool always_fits = facts.at_most(placed.span(axis), before + 1 + after);
    if (!always_fits) facts.require_at_most(min(size, 1), count, message);
    placed.counts.push_back(count);
  }
  return placed;
}

/// `items` for the spatial axes, after those for the batch and the channels.
template <typename T>
std::vector<T> after_two(const T& first, const T& second, std::vector<T> items) {
  items.insert(items.begin(), {first, second});
  return items;
}

Value reduce_windows(ScalarOp op, Value x, const Placement& placed) {
  // Taps in the padding take time too, and a few bytes of a file can ask for years of them.
  constexpr int64_t kMostOverhang = 1 << 16;
  for (int axis = 2; axis < x.rank(); ++axis) {
    x.graph().facts().require_at_most(placed.window[axis - 2], x.size(axis) + kMostOverhang,
                                      Message("the window ")
                                          << placed.window << " is more than 65536 longer than an axis of "
                                          << x.shape());
  }
  return x.graph().add(primitives::WindowReduce(
                           op, after_two<Dim>(1, 1, placed.window), after_two<int64_t>(1, 1, placed.strides),
                           after_two<int64_t>(1, 1, placed.dilations), after_two<Dim>(0, 0, placed.before),
                           after_two(x.size(0), x.size(1), placed.counts)),
                       {x});
}

/// For each window along one axis, how many of its taps lie in `[low, high)`.
Value taps_within(Graph& graph, const Placement& placed, size_t axis, const Dim& low, const Dim& high) {
  const Value index = iota(graph, placed.counts[axis]);
  const Value start = index * size_like(index, placed.strides[axis]) - size_like(index, placed.before[axis]);
  const auto taps_below = [&](const Dim& limit) {
    const int64_t dilation = placed.dilations[axis];
    const Value reach = maximum(size_like(index, limit + dilation - 1) - start, 0);
    return minimum(dilation == 1 ? reach : reach / size_like(index, dilation),
                   size_like(index, placed.window[axis]));
  };
  const Value skipped = taps_below(low);
  return taps_below(high) - skipped;
}

/// The row-major position in `x` of a tap of each window, or the size of `x` unless it holds the maximum.
/// `shape` starts with that of `greatest`, and `tap` has an index for each axis of the window.
Value position_if_greatest(Value x, const Placement& placed, Value greatest, const Shape& shape,
                           const std::vector<Value>& tap) {
  Graph& graph = x.graph();
  const Value batch = positions(graph, shape, 0);
  const auto size = [&](const Dim& dim) { return size_like(batch, dim); };
  Value flat = batch * size(x.size(1));
  flat = flat + positions(graph, shape, 1);
  Value inside = scalar(graph, 1, DType::Bool);
  for (int axis = 0; axis < x.rank() - 2; ++axis) {
    const Value start =
        positions(graph, shape, axis + 2) * size(placed.strides[axis]) - size(placed.before[axis]);
    const Value at = start + tap[axis] * size(placed.dilations[axis]);
    inside = logical_and(inside, logical_and(greater(at, -1), less(at, size(x.size(axis + 2)))));
    flat = flat * size(x.size(axis + 2)) + at;
  }
  const Dim count = product(x.shape());
  const Value value = gather(reshape(x, {count}), where(inside, flat, 0), 0);
  return where(logical_and(inside, logical_or(equal(value, greatest), is_nan(value))), flat, size(count));
}

/// Adds up windows that lie one element apart: each tap is a whole image, shifted. `taps` is [batch,
/// channels, taps, counts...].
Value sum_of_shifts(Value taps, const Shape& sizes, const Windows& windows) {
  Value sum;
  for (int64_t number = 0; number < taps.size(2).constant_term(); ++number) {
    Shape before(sizes.size() + 2, 0);
    Shape after = before;
    int64_t rest = number;
    for (size_t axis = sizes.size(); axis-- > 0; rest /= windows.window[axis].constant_term()) {
      before[axis + 2] =
          Dim(rest % windows.window[axis].constant_term() * windows.dilations[axis]) - windows.before[axis];
      after[axis + 2] = sizes[axis] - before[axis + 2] - taps.size(static_cast<int64_t>(axis) + 3);
    }
    const Value shifted = pad(squeeze(narrow(taps, 2, number, 1), {2}), before, after);
    sum = sum ? sum + shifted : shifted;
  }
  return sum;
}

}  // namespace

void Windows::check(Value x) const {
  expect_rank(x, "the input", 3);
  const size_t rank = x.rank() - 2;
  expect(window.size() == rank && strides.size() == rank && dilations.size() == rank &&
             before.size() == rank && after.size() == rank,
         Message("the window, strides, dilations and padding do not suit an input of shape ") << x.shape());
  Facts& facts = x.graph().facts();
  for (size_t axis = 0; axis < rank; ++axis) {
    expect(strides[axis] > 0 && dilations[axis] > 0, "strides and dilations must be positive");
    facts.require_at_most(1, window[axis], Message("the window ") << window << " is empty");
  }
}

Shape window_counts(Value x, const Windows& windows) { return place(x, windows).counts; }

Value tap_places(Graph& graph, const Windows& windows, const Shape& counts, size_t axis) {
  Shape shape = windows.window;
  shape.insert(shape.end(), counts.begin(), counts.end());
  const Value tap = positions(graph, shape, static_cast<int64_t>(axis));
  const Value within = tap * size_like(tap, windows.dilations[axis]);
  const Value window = positions(graph, shape, static_cast<int64_t>(counts.size() + axis));
  return window * size_like(tap, windows.strides[axis]) + within;
}

Value conv(Value x, Value weight, Value bias, int64_t groups, const Windows& windows) {
  const Placement placed = place(x, windows);
  const int rank = x.rank();
  expect_rank(weight, "the weight", rank, rank);
  expect(weight.dtype() == x.dtype(), "the input and the weight must have the same type");
  expect(groups > 0, "the number of groups must be positive");
  Facts& facts = x.graph().facts();
  const Dim filters = weight.size(0);
  Shape grouped = weight.shape();
  require_same_shape({grouped.begin() + 2, grouped.end()}, windows.window, facts);
  grouped[0] = floor_div(filters, groups);
  facts.require_equal(grouped[0] * groups, filters,
                      Message() << filters << " filters do not form " << groups << " groups");
  grouped.insert(grouped.begin(), groups);

  // The primitive takes its channels last, and its weight as [groups, window..., channels, filters].
  Integers order = axis_range(3, rank + 1);
  order.insert(order.begin(), 0);
  order.insert(order.end(), {2, 1});
  const Value by_group =
      x.graph().add(primitives::Conv(placed.strides, placed.dilations, placed.before, placed.counts),
                    {move_axis(widen(x), 1, -1), transpose(reshape(widen(weight), grouped), order)});
  Shape merged = by_group.shape();
  merged.pop_back();
  merged.back() = filters;
  const Value result = move_axis(reshape(by_group, merged), -1, 1);
  if (!bias) return cast(result, x.dtype());
  require_same_shape(bias.shape(), {filters}, facts);
  return cast(result + along_axis(widen(bias), 1, rank), x.dtype());
}

Value fold_windows(Value columns, const Shape& sizes, const Windows& windows) {
  expect_rank(columns, "the input", 3, 3);
  Graph& graph = columns.graph();
  for (const Dim& size : sizes)
    graph.facts().require_at_most(0, size, Message("the sizes ") << sizes << " cannot be negative");
  const Value zero = scalar_like(widen(columns), 0);
  const Shape counts = window_counts(broadcast_to(zero, after_two<Dim>(1, 1, sizes)), windows);
  const Dim taps = product(windows.window);
  const Dim channels = floor_div(columns.size(1), taps);
  const Message message = Message("an input of shape ") << columns.shape() << " does not hold " << counts
                                                        << " windows of shape " << windows.window;
  graph.facts().require_equal(columns.size(1), channels * taps, message);
  graph.facts().require_equal(columns.size(2), product(counts), message);

  constexpr int64_t kMostShifts = 27;
  const auto is_one = [](int64_t stride) { return stride == 1; };
  if (std::ranges::all_of(windows.strides, is_one) && constant_shape(windows.window) &&
      taps.constant_term() <= kMostShifts && zero.dtype() != DType::Bool) {
    Shape shape = after_two(columns.size(0), channels, counts);
    shape.insert(shape.begin() + 2, taps);
    return cast(sum_of_shifts(reshape(widen(columns), shape), sizes, windows), columns.dtype());
  }

  Shape padded;
  Value targets = scalar(graph, 0, DType::I64);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    padded.push_back(windows.before[axis] + sizes[axis] + windows.after[axis]);
    const Value outer = targets * size_like(targets, padded.back());
    targets = outer + tap_places(graph, windows, counts, axis);
  }
  const Dim count = taps * product(counts);
  const Dim planes = columns.size(0) * channels;
  const Value sums =
      graph.add(primitives::Scatter(1, zero.dtype() == DType::Bool ? ScalarOp::Or : ScalarOp::Add),
                {broadcast_to(zero, {planes, product(padded)}), reshape(widen(columns), {planes, count}),
                 reshape(targets, {count})});
  Value images = reshape(sums, after_two(columns.size(0), channels, padded));
  for (int64_t axis = 0; axis < std::ssize(sizes); ++axis)
    images = narrow(images, axis + 2, windows.before[axis], sizes[axis]);
  return cast(images, columns.dtype());
}

Value max_pool(Value x, const Windows& windows) {
  return cast(reduce_windows(ScalarOp::Max, widen(x), place(x, windows)), x.dtype());
}

Value max_pool_positions(Value x, const Windows& windows) {
  constexpr int64_t kMostUnrolledTaps = 16;
  const Placement placed = place(x, windows);
  const Value greatest = max_pool(x, windows);
  Graph& graph = x.graph();
  const std::optional<int64_t> tap_count = product(placed.window).constant();
  // Unrolled, the taps of neighbouring windows share vectors. Reduced, each window has its own.
  if (tap_count && *tap_count <= kMostUnrolledTaps) {
    Value first;
    for (int64_t number = 0; number < *tap_count; ++number) {
      std::vector<Value> tap;
      Dim rest = number;
      for (const Dim& side : placed.window) {
        const Dim next = floor_div(rest, side);
        tap.push_back(size_like(scalar(graph, 0, DType::I64), rest - next * side));
        rest = next;
      }
      const Value position = position_if_greatest(x, placed, greatest, greatest.shape(), tap);
      first = first ? minimum(first, position) : position;
    }
    return first;
  }
  Shape shape = greatest.shape();
  shape.insert(shape.end(), placed.window.begin(), placed.window.end());
  const Integers tap_axes = axis_range(x.rank(), std::ssize(shape));
  std::vector<Value> taps;
  for (const int64_t axis : tap_axes) taps.push_back(positions(graph, shape, axis));
  const Value candidates = position_if_greatest(x, placed, unsqueeze(greatest, tap_axes), shape, taps);
  return squeeze(reduce_min(candidates, tap_axes), tap_axes);
}

Value max_unpool(Value values, Value positions, const Shape& shape) {
  Facts& facts = values.graph().facts();
  require_same_shape(values.shape(), positions.shape(), facts);
  for (const Dim& size : shape)
    facts.require_at_most(0, size, Message("the shape ") << shape << " has a negative size");
  const Shape flat = {product(values.shape())};
  const Value zeros = broadcast_to(scalar_like(values, 0), {product(shape)});
  return reshape(scatter_elements(zeros, reshape(positions, flat), reshape(values, flat), 0, {}), shape);
}

Value average_pool(Value x, const Windows& windows, bool count_padding) {
  const Placement placed = place(x, windows);
  const Value sum = reduce_windows(ScalarOp::Add, widen(x), placed);
  const Facts& facts = x.graph().facts();
  // The number of taps that count is a product over the axes, and varies only where windows overhang.
  Dim uniform = 1;
  std::vector<Value> varying;
  for (int axis = 0; axis < x.rank() - 2; ++axis) {
    const Dim low = count_padding ? -placed.before[axis] : 0;
    const Dim high = x.size(axis + 2) + (count_padding ? placed.after[axis] : 0);
    const Dim end = placed.extent(axis, placed.counts[axis]) - placed.before[axis];
    if (facts.at_most(low, -placed.before[axis]) && facts.at_most(end, high)) {
      uniform = uniform * placed.window[axis];
    } else {
      const Value taps = cast(taps_within(x.graph(), placed, axis, low, high), sum.dtype());
      varying.push_back(along_axis(taps, axis + 2, x.rank()));
    }
  }
  Value divisor = size_like(sum, uniform);
  for (const Value& taps : varying) divisor = divisor * taps;
  return cast(sum / divisor, x.dtype());
}

Value norm_pool(Value x, const Windows& windows, double p) {
  expect(p > 0, "the order of a norm must be positive");
  const Value magnitude = abs(widen(x));
  const Value sum =
      reduce_windows(ScalarOp::Add, power(magnitude, scalar_like(magnitude, p)), place(x, windows));
  return cast(power(sum, scalar_like(sum, 1 / p)), x.dtype());
}

}  // namespace supple::ops

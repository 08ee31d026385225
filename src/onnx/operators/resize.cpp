// Resize, and Upsample, which it replaced.
#include "ops/resize.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "onnx/operators.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "reference/reference.h"

namespace supple::onnx {
namespace {

enum class Filter : std::uint8_t { Nearest, Linear, Cubic };

struct Sampling {
  Filter filter = Filter::Nearest;
  /// Absent where the coordinates come from a region of interest.
  std::optional<ops::Alignment> alignment = ops::Alignment::Origin;
  ops::Rounding rounding = ops::Rounding::Down;
  /// Before opset 11, an axis that shrinks rounds up.
  bool shrinks_upward = false;
  double cubic_parameter = 0;
  bool inside_only = false;
  bool antialiases = false;
  /// The value of samples that a region puts outside the input.
  double fill = 0;
};

/// What becomes of one axis.
struct Target {
  int64_t axis;
  Dim count;
  /// A float32 scalar.
  Value scale;
};

Sampling read_sampling(NodeReader& node) {
  using enum ops::Alignment;
  using enum ops::Rounding;
  Sampling sampling;
  sampling.filter = node.choice<Filter>(
      "mode", {{"nearest", Filter::Nearest}, {"linear", Filter::Linear}, {"cubic", Filter::Cubic}});
  sampling.shrinks_upward = node.opset() < 11;
  if (node.opset() < 11) return sampling;
  sampling.antialiases = node.flag("antialias");
  sampling.alignment = node.choice<std::optional<ops::Alignment>>("coordinate_transformation_mode",
                                                                  {{"half_pixel", Centres},
                                                                   {"pytorch_half_pixel", CentresOrFirst},
                                                                   {"half_pixel_symmetric", Symmetric},
                                                                   {"align_corners", Corners},
                                                                   {"asymmetric", Origin},
                                                                   {"tf_half_pixel_for_nn", Halfway},
                                                                   {"tf_crop_and_resize", std::nullopt}});
  sampling.rounding = node.choice<ops::Rounding>(
      "nearest_mode",
      {{"round_prefer_floor", HalfDown}, {"round_prefer_ceil", HalfUp}, {"floor", Down}, {"ceil", Up}});
  sampling.cubic_parameter = node.real("cubic_coeff_a", -0.75F);
  sampling.inside_only = node.flag("exclude_outside");
  sampling.fill = node.real("extrapolation_value", 0);
  return sampling;
}

/// The elements of a vector, as float32 scalars.
std::vector<Value> scalars_of(Value vector, size_t count) {
  require_same_shape(vector.shape(), {static_cast<int64_t>(count)}, vector.graph().facts());
  // Scales are often joined from parts of which only some depend on data.
  const auto is_fixed = [](Value part) { return part.size(0).is_constant(); };
  const bool is_joined =
      vector.as<primitives::Concat>() != nullptr && std::ranges::all_of(vector->operands, is_fixed);
  std::vector<Value> scalars;
  for (const Value& part : is_joined ? vector->operands : std::vector{vector}) {
    for (int64_t i = 0; i < part.size(0).constant_term(); ++i)
      scalars.push_back(ops::reshape(ops::narrow(ops::cast(part, DType::F32), 0, i, 1), {}));
  }
  return scalars;
}

std::optional<double> constant_real(Value scalar) {
  const std::optional<Tensor> tensor = reference::constant_value(scalar);
  return tensor ? std::optional(tensor->at(0).real) : std::nullopt;
}

/// `floor(size * scale + offset)`. It stays symbolic for scales such as 2 and 0.5, which multiply exactly.
Dim scaled_size(const Dim& size, Value scale, double offset, KnownValues& known) {
  constexpr int64_t kUnits = 1024;
  const std::optional<double> factor = constant_real(scale);
  expect(factor.value_or(1) > 0, "scales must be positive");
  if (const double units = factor.value_or(NAN) * kUnits; units == std::floor(units) && *factor <= INT32_MAX)
    return floor_div(size * static_cast<int64_t>(units) + static_cast<int64_t>(offset * kUnits), kUnits);
  return known.sizes(ops::cast(ops::floor(ops::size_like(scale, size) * scale + offset), DType::I64))[0];
}

std::vector<Target> targets_from_scales(Value x, const Integers& axes, Value scales, KnownValues& known) {
  std::vector<Target> targets;
  for (const Value& scale : scalars_of(scales, axes.size())) {
    const int64_t axis = axes[targets.size()];
    targets.push_back({axis, scaled_size(x.size(axis), scale, 0, known), scale});
  }
  return targets;
}

/// With `common`, all the axes share the least (Min) or the greatest (Max) of their scales.
std::vector<Target> targets_from_sizes(Value x, const Integers& axes, const Shape& sizes,
                                       std::optional<ScalarOp> common, KnownValues& known) {
  expect(sizes.size() == axes.size(),
         fmt::format("there are {} sizes for {} axes", sizes.size(), axes.size()));
  const Value one = ops::scalar(x.graph(), 1, DType::F32);
  std::vector<Target> targets;
  Value shared;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Value count = ops::size_like(one, sizes[i]);
    const bool same = x.graph().facts().equal(sizes[i], x.size(axes[i]));
    const Value scale = same ? one : count / ops::size_like(one, x.size(axes[i]));
    targets.push_back({axes[i], sizes[i], scale});
    if (common) shared = shared ? ops::elementwise(*common, {shared, scale}) : scale;
  }
  if (!common) return targets;
  for (Target& target : targets)
    target = {target.axis, scaled_size(x.size(target.axis), shared, 0.5, known), shared};
  return targets;
}

ops::WideKernel wide_kernel(const Dim& size, Value scale, const Sampling& sampling, KnownValues& known) {
  const bool is_cubic = sampling.filter == Filter::Cubic;
  Value stretch = ops::maximum(1 / scale, 1);
  // Only an empty result has a smaller scale, and its taps would be beyond counting.
  if (constant_real(scale).value_or(0) < 1e-4)
    stretch = ops::minimum(stretch, ops::size_like(scale, 2 * size + 1));
  const Dim taps = known.sizes(ops::cast(ops::ceil(stretch * (is_cubic ? 4 : 2)), DType::I64))[0];
  return {stretch, max(taps, 1), is_cubic ? std::optional(sampling.cubic_parameter) : std::nullopt};
}

Value sample(Value x, const Target& target, Value coordinates, const Sampling& sampling, KnownValues& known) {
  const int64_t axis = target.axis;
  if (sampling.filter == Filter::Nearest) {
    if (sampling.shrinks_upward && constant_real(target.scale).value_or(0) < 1)
      coordinates = ops::where(ops::less(target.scale, 1), ops::ceil(coordinates), coordinates);
    return ops::sample_nearest(x, axis, coordinates, sampling.rounding);
  }
  if (sampling.antialiases && constant_real(target.scale).value_or(0) < 1) {
    return ops::sample_smoothly(
        x, axis, coordinates, wide_kernel(x.size(axis), target.scale, sampling, known), sampling.inside_only);
  }
  if (sampling.filter == Filter::Linear) return ops::sample_linear(x, axis, coordinates);
  return ops::sample_cubic(x, axis, coordinates, sampling.cubic_parameter, sampling.inside_only);
}

/// `region` holds a start for each target and then an end for each, where the sampling needs one.
Value resample(Value x, const std::vector<Target>& targets, const Sampling& sampling,
               const std::vector<Value>& region, KnownValues& known) {
  Facts& facts = x.graph().facts();
  Value result = sampling.filter == Filter::Nearest ? x : ops::to_real(x);
  Value outside;
  for (size_t i = 0; i < targets.size(); ++i) {
    const auto& [axis, count, scale] = targets[i];
    const Dim size = x.size(axis);
    const Message message = Message("cannot resize an axis of size ") << size << " to " << count;
    facts.require_at_most(0, count, message);
    facts.require_at_most(min(count, 1), size, message);
    if (sampling.alignment) {
      if (facts.equal(count, size) && constant_real(scale) == 1) continue;
      result = sample(result, targets[i], ops::resize_coordinates(size, count, scale, *sampling.alignment),
                      sampling, known);
      continue;
    }
    const Value coordinates = ops::crop_coordinates(size, count, region[i], region[targets.size() + i]);
    result = sample(result, targets[i], coordinates, sampling, known);
    const Value beyond = ops::less(ops::size_like(coordinates, size - 1), coordinates);
    const Value missed = ops::along_axis(ops::logical_or(beyond, ops::less(coordinates, 0)), axis, x.rank());
    outside = outside ? ops::logical_or(outside, missed) : missed;
  }
  if (outside) result = ops::where(outside, sampling.fill, result);
  if (is_float(result.dtype()) && !is_float(x.dtype())) {
    const auto limit = [&](Scalar bound) { return convert(bound, x.dtype(), DType::F64).real; };
    result = ops::elementwise(ScalarOp::Round, {result});
    result = ops::minimum(ops::maximum(result, limit(lowest(x.dtype()))), limit(highest(x.dtype())));
  }
  return ops::cast(result, x.dtype());
}

Value upsample(NodeReader& node) {
  const Sampling sampling = read_sampling(node);
  const Value x = node.input(0);
  const Value scales = node.opset() < 9 ? ops::constant(node.graph(), node.reals("scales")) : node.input(1);
  return resample(x, targets_from_scales(x, ops::axis_range(0, x.rank()), scales, node.known()), sampling, {},
                  node.known());
}

Value resize(NodeReader& node) {
  if (node.opset() < 11) return upsample(node);
  const Sampling sampling = read_sampling(node);
  const auto common = node.choice<std::optional<ScalarOp>>(
      "keep_aspect_ratio_policy",
      {{"stretch", std::nullopt}, {"not_larger", ScalarOp::Min}, {"not_smaller", ScalarOp::Max}});
  const Value x = node.input(0);
  const Integers axes = ops::normalize_axes(node.integers("axes", ops::axis_range(0, x.rank())), x.rank());
  // An empty tensor stands for an input that is left out.
  const auto count = [&](size_t position) {
    const Value value = node.optional_input(position);
    return value ? product(value.shape()) : 0;
  };
  const bool has_sizes = count(3) != 0;
  const char* rule = "exactly one of scales and sizes must be given";
  expect(has_sizes || count(2) != 0, rule);
  if (has_sizes) node.graph().facts().require_equal(count(2), 0, rule);
  const std::vector<Target> targets = has_sizes
                                          ? targets_from_sizes(x, axes, node.sizes(3), common, node.known())
                                          : targets_from_scales(x, axes, node.input(2), node.known());
  return resample(x, targets, sampling,
                  sampling.alignment ? std::vector<Value>() : scalars_of(node.input(1), 2 * axes.size()),
                  node.known());
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Resize", 10, resize},
    {"Upsample", 7, upsample},
});

}  // namespace

std::span<const Operator> resize_operators() { return kOperators; }

}  // namespace supple::onnx

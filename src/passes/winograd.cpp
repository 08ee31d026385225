#include "passes/winograd.h"

#include <algorithm>
#include <cmath>

#include "graph/tiles.h"
#include "ops/basic.h"
#include "passes/fold_constants.h"
#include "passes/narrow_weights.h"
#include "reference/reference.h"

namespace supple::passes {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)
using Matrix = std::vector<std::vector<double>>;

constexpr int64_t kWindow = 3;
/// With fewer channels the transforms cost more than they save.
constexpr int64_t kFewestChannels = 32;
/// The transformed weights are float32. Narrow ones are given up only in layers with up to this many pairs of
/// channels, which hold little of a model's memory and gain the most.
constexpr int64_t kMostNarrowPairs = 128 * 128;

/// For one axis: `output * ((weight * g) . (input * d))` is the correlation of `d` with `g`.
struct Transforms {
  Matrix input;
  Matrix weight;
  Matrix output;
};

/// The coefficients of the product of `x - root`, constant first, padded to `count`.
std::vector<double> with_roots(const std::vector<double>& roots, size_t count) {
  std::vector<double> coefficients(count);
  coefficients[0] = 1;
  for (const double root : roots) {
    for (size_t i = count; i-- > 0;)
      coefficients[i] = (i > 0 ? coefficients[i - 1] : 0) - (root * coefficients[i]);
  }
  return coefficients;
}

/// Toom-Cook: evaluation at a few points and at infinity, and Lagrange interpolation.
Transforms make_transforms(int64_t step) {
  // Points of magnitude near 1 and in reciprocal pairs keep the errors small. These are also exact in binary.
  const std::vector<double> points =
      step == 2 ? std::vector<double>{0, 1, -1} : std::vector<double>{0, 0.625, -0.625, 1.5, -1.5};
  Transforms result{{}, {}, Matrix(step)};
  for (const double point : points) {
    std::vector<double> others = points;
    std::erase(others, point);
    double scale = 1;
    for (const double other : others) scale *= point - other;
    result.input.push_back(with_roots(others, points.size() + 1));
    result.weight.push_back({1 / scale, point / scale, point * point / scale});
    for (int64_t i = 0; i < step; ++i) result.output[i].push_back(std::pow(point, i));
  }
  result.input.push_back(with_roots(points, points.size() + 1));
  result.weight.push_back({0, 0, 1});
  for (int64_t i = 0; i < step; ++i) result.output[i].push_back(i == step - 1 ? 1 : 0);
  return result;
}

Tensor to_tensor(const Matrix& matrix) {
  std::vector<Scalar> values;
  for (const std::vector<double>& row : matrix)
    std::ranges::transform(row, std::back_inserter(values), Scalar::of_real);
  return Tensor::of(DType::F32, {std::ssize(matrix), std::ssize(matrix[0])}, values);
}

bool is_finite(const Tensor& given) {
  const Tensor weights(DType::F32, given.shape());
  given.copy_to(weights);
  const auto* first = reinterpret_cast<const float*>(weights.data());
  return std::all_of(first, first + weights.count(), [](float value) { return std::isfinite(value); });
}

/// [1, 3, 3, c, f] to [side * side, c, f]. It is left to folding, which holds one weight's temporaries at a
/// time.
Value transform_weights(Value weights, const Matrix& matrix) {
  Matrix both_axes;
  for (const std::vector<double>& down : matrix) {
    for (const std::vector<double>& along : matrix) {
      std::vector<double>& row = both_axes.emplace_back();
      for (int64_t tap = 0; tap < kWindow * kWindow; ++tap)
        row.push_back(down[tap / kWindow] * along[tap % kWindow]);
    }
  }
  Graph& graph = weights.graph();
  const Value taps = ops::reshape(weights, {kWindow * kWindow, weights.size(3) * weights.size(4)});
  return ops::reshape(graph.add(Dot(), {ops::constant(graph, to_tensor(both_axes)), taps}),
                      {std::ssize(both_axes), weights.size(3), weights.size(4)});
}

/// The side of the tiles of results that should be fastest, or 1 for the plain convolution.
int64_t choose_step(Value conv) {
  // Unknown sizes are taken as one photograph at the customary resolution.
  const auto typical = [](const Dim& size, int64_t guess) {
    return evaluate(size, [&](const Atom& symbol) {
      return std::clamp(guess, symbol.interval.low, symbol.interval.high);
    });
  };
  constexpr int64_t kTypicalSide = 224;
  // In the time of one multiply-add: reading a weight from memory, and transforming one element.
  constexpr double kWeightCost = 10;
  constexpr double kTransformCost = 12;
  const auto inputs = static_cast<double>(conv->operands[1].size(3).constant_term());
  const auto outputs = static_cast<double>(conv.size(-1).constant_term());
  const auto cost = [&](int64_t step) {
    double tiles = static_cast<double>(typical(conv.size(0), 1));
    for (const int axis : {1, 2})
      tiles *= static_cast<double>(typical(ceil_div(conv.size(axis), step), kTypicalSide));
    const auto points = static_cast<double>((step + kWindow - 1) * (step + kWindow - 1));
    return points * ((inputs * outputs * std::max(tiles, kWeightCost)) +
                     (step > 1 ? tiles * (inputs + outputs) * kTransformCost : 0));
  };
  return std::ranges::min({int64_t{1}, int64_t{2}, int64_t{4}}, {}, cost);
}

bool is_candidate(Value value, const std::vector<bool>& constant) {
  const auto* conv = value.as<Conv>();
  if (conv == nullptr || value.dtype() != DType::F32 || !constant[value->operands[1]->id] ||
      constant[value->id])
    return false;
  const Integers weight = constant_shape(value->operands[1].shape()).value();
  const Integers ones = {1, 1};
  return conv->strides == ones && conv->dilations == ones && weight[0] == 1 && weight[1] == kWindow &&
         weight[2] == kWindow && std::min(weight[3], weight[4]) >= kFewestChannels &&
         (weight[3] * weight[4] <= kMostNarrowPairs || narrow_bits(value->operands[1]) == 0);
}

}  // namespace

std::unique_ptr<Graph> use_winograd(const Graph& graph) {
  const std::vector<bool> constant = constant_nodes(graph);
  return rewrite(graph, [&](Graph& into, Value old, const std::vector<Value>& operands) {
    // This cancels the reshape that the rule below ends with, so that the bias can join the transform.
    if (const auto* reshape = old.as<Reshape>()) return ops::reshape(operands[0], reshape->shape);
    const int64_t step = is_candidate(old, constant) ? choose_step(old) : 1;
    if (step == 1 || (!operands[1]->varies && !is_finite(reference::fold(operands[1])))) return Value();
    const Transforms transforms = make_transforms(step);
    const Value weights = transform_weights(operands[1], transforms.weight);

    const Conv& conv = *old.as<Conv>();
    ToTiles to_tiles;
    to_tiles.matrix = to_tensor(transforms.input);
    to_tiles.step = step;
    to_tiles.before = conv.before;
    to_tiles.tiles = {ceil_div(conv.sizes[0], step), ceil_div(conv.sizes[1], step)};
    const Value tiles = into.add(to_tiles, {operands[0]});

    Shape shape = tiles.shape();
    const Value rows = ops::reshape(tiles, {shape[0] * shape[1], shape[2] * shape[3] * shape[4], shape[5]});
    shape.back() = old.size(-1);
    const Value products = ops::reshape(into.add(Dot(), {rows, weights}), shape);

    FromTiles from_tiles;
    from_tiles.matrix = to_tensor(transforms.output);
    from_tiles.sizes = conv.sizes;
    return ops::reshape(into.add(from_tiles, {products}), old.shape());
  });
}

}  // namespace supple::passes

#include "tools/verify/derivatives.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "graph/queries.h"
#include "reference/products.h"

namespace supple::verification {
namespace {

using reference::reals_of;
using reference::widened;

/// Small enough that few of a large network's units cross a kink, relative to each tensor's typical size.
constexpr double kStep = 0x1p-26;
/// Far above the errors of that step and of rules whose constants are float32, and below those of a wrong
/// rule.
constexpr double kTolerance = 2e-3;
/// What float64 leaves uncertain of a model's value.
constexpr double kPrecision = 0x1p-46;

constexpr Sample kSmooth = {.is_smooth = true};

/// A sum of products, and the sum of their squares.
struct InnerProduct {
  double sum = 0;
  double squares = 0;

  void add(const Tensor& a, const Tensor& b) {
    const std::array<Tensor, 2> wide = {widened(a), widened(b)};
    const std::span<const double> right = reals_of(wide[1]);
    auto next = right.begin();
    for (const double left : reals_of(wide[0]).first(std::min<size_t>(a.count(), right.size()))) {
      const double term = left * *next++;
      sum += term;
      squares += term * term;
    }
  }
};

/// One step from `point` in a random direction.
Tensor step_for(const Tensor& point, reference::Noise& noise) {
  InnerProduct size;
  size.add(point, point);
  const double scale = size.sum > 0 ? std::sqrt(size.sum / static_cast<double>(point.count())) : 1;
  const Tensor step(DType::F64, point.shape());
  for (double& each : reals_of(step)) each = kStep * scale * noise.draw();
  return step;
}

Tensor moved(const Tensor& point, const Tensor& step, double times) {
  const Tensor result = widened(point).copy();
  std::ranges::transform(reals_of(result), reals_of(step), reals_of(result).begin(),
                         [&](double at, double by) { return at + (times * by); });
  return result;
}

}  // namespace

std::optional<Slopes> measure_slopes(const onnx::Source& source, const Subject& subject,
                                     const gradient::Request& request, const Tensors& inputs) {
  const Graph& primal = *subject.primal;
  onnx::TensorLoader loader = source.loader();
  Tensors point;
  auto next = inputs.begin();
  for (const Value& input : primal.inputs()) {
    point.push_back(input.as<primitives::Input>()->parameter
                        ? loader.load(*source.initializer(label_of(input)))
                        : *next++);
  }
  // The inputs that are left weigh the outputs, in the order of the request.
  std::vector<size_t> weighed;
  for (const std::string& name : request.outputs)
    weighed.push_back(std::ranges::find(primal.outputs(), name, &Output::name) - primal.outputs().begin());
  for (size_t i = 0; request.outputs.empty() && i < primal.outputs().size(); ++i) {
    if (is_float(primal.outputs()[i].value.dtype())) weighed.push_back(i);
  }

  reference::Noise noise(1);
  std::map<size_t, Tensor> steps;
  InnerProduct derived;
  for (const Tensor& gradient : run_sample(*subject.graph, inputs, kSmooth)) {
    const std::string name =
        subject.graph->outputs()[steps.size()].name.substr(std::string_view("grad_").size());
    const size_t position = std::ranges::find(primal.inputs(), name, label_of) - primal.inputs().begin();
    derived.add(gradient, steps[position] = step_for(point.at(position), noise));
  }
  std::array<InnerProduct, 3> values;
  for (int side = 0; side < 3; ++side) {
    Tensors at = point;
    for (const auto& [position, step] : steps) at[position] = moved(point[position], step, side - 1);
    try {
      const Tensors outputs = run_sample(primal, at, kSmooth);
      for (size_t i = 0; i < weighed.size(); ++i) values[side].add(outputs[weighed[i]], next[i]);
    } catch (const InputError&) {
      return std::nullopt;  // The step has changed an index.
    }
  }
  const double before = values[1].sum - values[0].sum;
  const double after = values[2].sum - values[1].sum;
  const double tolerance = (kTolerance * std::sqrt(derived.squares)) +
                           (kPrecision * (std::sqrt(values[1].squares) + std::abs(values[1].sum)));
  if (!std::isfinite(before + after + derived.sum) || std::abs(after - before) > tolerance / 4)
    return std::nullopt;
  return Slopes{derived.sum / kStep, (before + after) / 2 / kStep, tolerance / kStep};
}

}  // namespace supple::verification

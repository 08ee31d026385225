#include "support/gradients.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "gradient/differentiate.h"
#include "graph/text.h"
#include "reference/reference.h"
#include "support/tensors.h"

namespace supple::test {
namespace {

using Tensors = std::vector<Tensor>;

Tensor noise(const Integers& shape, std::uint64_t seed, double low = -1, double high = 1) {
  std::mt19937_64 random(seed);
  const Tensor tensor(DType::F64, shape);
  for (int64_t i = 0; i < tensor.count(); ++i)
    tensor.set(i,
               Scalar::of_real(low + ((high - low) * std::ldexp(static_cast<double>(random() >> 11), -53))));
  return tensor;
}

Tensors floats_among(Tensors tensors) {
  std::erase_if(tensors, [](const Tensor& tensor) { return !is_float(tensor.dtype()); });
  return tensors;
}

struct Sum {
  double value = 0;
  /// That of the terms' magnitudes.
  double size = 0;
};

Sum inner_product(const Tensors& a, const Tensors& b) {
  Sum sum;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i].shape() != b[i].shape()) return {NAN, NAN};
    for (int64_t at = 0; at < a[i].count(); ++at) {
      sum.value += a[i].at(at).real * b[i].at(at).real;
      sum.size += std::abs(a[i].at(at).real * b[i].at(at).real);
    }
  }
  return sum;
}

/// Says whether it could compare.
bool expect_slope(const Graph& graph, Tensors inputs, size_t position, const Tensors& seeds,
                  const Tensor& gradient) {
  constexpr double kStep = 1e-6;
  const Tensor start = inputs[position];
  const Tensor direction = noise(start.shape(), 1000 + position);
  const auto value_at = [&](double distance) {
    inputs[position] = start.copy();
    for (int64_t i = 0; i < start.count(); ++i)
      inputs[position].set(i, Scalar::of_real(start.at(i).real + (distance * direction.at(i).real)));
    return inner_product(floats_among(reference::run(graph, inputs)), seeds);
  };
  const Sum middle = value_at(0);
  const double ahead = (value_at(kStep).value - middle.value) / kStep;
  const double behind = (middle.value - value_at(-kStep).value) / kStep;
  const double slope = (ahead + behind) / 2;
  const double tolerance = (1e-5 * std::abs(slope)) + (1e-8 * middle.size) + 1e-7;
  if (!std::isfinite(slope) || std::abs(ahead - behind) > (1e-3 * std::abs(slope)) + 1e-4) return false;
  EXPECT_EQ(gradient.shape(), start.shape());
  // A kink near the point moves the central difference by at most half of what the two sides differ by.
  EXPECT_NEAR(inner_product({gradient}, {direction}).value, slope, tolerance + std::abs(ahead - behind))
      << "by input " << position << " of shape " << testing::PrintToString(start.shape());
  return start.count() > 0;
}

double largest_finite(const Tensor& tensor) {
  double largest = 0;
  for (const double value : values_of(tensor))
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  return largest;
}

}  // namespace

std::unique_ptr<Graph> in_float64(const Graph& graph) {
  return rewrite(graph, [](Graph& into, Value old, const std::vector<Value>& operands) {
    const std::unique_ptr<Primitive> primitive = old->primitive->clone();
    for (const Attribute& attribute : primitive->attributes()) {
      if (auto* const* dtype = std::get_if<DType*>(&attribute.field); dtype != nullptr && is_float(**dtype))
        **dtype = DType::F64;
      if (auto* const* value = std::get_if<Tensor*>(&attribute.field);
          value != nullptr && is_float((*value)->dtype())) {
        std::vector<double> elements = values_of(**value);
        std::ranges::replace_if(elements, [](double element) { return std::isnan(element); }, 0.5);
        **value = tensor_of(DType::F64, (*value)->shape(), elements);
      }
    }
    return into.add(*primitive, operands);
  });
}

std::vector<Tensor> with_real_noise(std::vector<Tensor> inputs, double low, double high) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (is_float(inputs[i].dtype())) inputs[i] = noise(inputs[i].shape(), i, low, high);
  }
  return inputs;
}

int expect_gradient_is_right(const Graph& graph, const std::vector<std::vector<Tensor>>& calls,
                             const GradientCheck& check) {
  const std::unique_ptr<Graph> backward = gradient::differentiate(graph, {});
  verify(*backward);
  SCOPED_TRACE("with the gradient\n" + to_text(*backward, 8).substr(0, 6000));
  int compared = 0;
  std::vector<Tensors> backward_calls;
  std::vector<double> tolerances(backward->outputs().size(), 1e-9);
  for (const Tensors& inputs : calls) {
    Tensors seeds = floats_among(reference::run(graph, inputs));
    for (size_t i = 0; i < seeds.size(); ++i) seeds[i] = noise(seeds[i].shape(), 100 + i + inputs.size());
    Tensors& all = backward_calls.emplace_back(inputs);
    all.insert(all.end(), seeds.begin(), seeds.end());
    const Tensors gradients = reference::run(*backward, all);
    for (size_t position = 0, output = 0; position < inputs.size(); ++position) {
      if (!is_float(inputs[position].dtype())) continue;
      compared += expect_slope(graph, inputs, position, seeds, gradients[output]) ? 1 : 0;
      tolerances[output] = std::max(tolerances[output], 1e-9 * largest_finite(gradients[output]));
      ++output;
    }
  }
  expect_matches_reference(*backward, backward_calls, {.target = check.target, .dump_stage = ""}, tolerances);
  if (check.order > 1 && !testing::Test::HasFailure())
    expect_gradient_is_right(*backward, backward_calls, {check.order - 1, check.target});
  return compared;
}

}  // namespace supple::test

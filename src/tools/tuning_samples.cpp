#include "tools/tuning_samples.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "shape/bounds.h"
#include "tools/calls/timing.h"

namespace supple::tools {
namespace {

constexpr int64_t kLargestSize = int64_t{1} << 26;
constexpr double kMostBytes = 256 << 20;

/// The sizes in the caller's inputs that the request leaves open.
std::vector<Symbol> open_sizes(const Program& program, const Artifact& artifact,
                               const InputRequest& request) {
  DimSet open;
  DimSet given;
  for (const ProgramBuffer& input : std::span(program.buffers).first(artifact.caller_inputs().size()))
    (request.tensors.contains(input.name) ? given : open)
        .insert(input.type.shape.begin(), input.type.shape.end());
  std::vector<Symbol> sizes;
  for (const Dim& size : open) {
    const std::optional<Symbol> symbol = Symbol::from(size);
    if (symbol && !given.contains(size) && !request.sizes.contains(symbol->name())) sizes.push_back(*symbol);
  }
  return sizes;
}

/// A size that another loses by, as an image does by its filter's, is a window, and stays small.
int64_t value_for(const Symbol& symbol, int64_t size, const Program& program) {
  constexpr int64_t kUsualWindow = 3;
  const auto shrinks = [&](const Dim& dim) {
    const std::optional<Dim> large = bound_over(dim, End::Least, symbol, 0, kLargestSize);
    return depends_on(dim, symbol) && large && *large != substitute(dim, {{symbol, 0}});
  };
  const bool is_window = std::ranges::any_of(program.buffers, [&](const ProgramBuffer& buffer) {
    return std::ranges::any_of(buffer.type.shape, shrinks);
  });
  return std::clamp(is_window ? std::min(size, kUsualWindow) : size, interval_of(symbol).low,
                    interval_of(symbol).high);
}

double bytes_at(const Program& program, const std::map<std::string, int64_t>& sizes) {
  double bytes = 0;
  for (const ProgramBuffer& buffer : program.buffers) {
    double own = buffer.type.count().is_constant() ? 0 : size_of(buffer.type.dtype);
    for (const Dim& size : buffer.type.shape) {
      own *= static_cast<double>(evaluate(size, [&](const Atom& symbol) {
        const auto found = sizes.find(symbol.name);
        return found != sizes.end() ? found->second : 1;
      }));
    }
    bytes = std::max(bytes, own);
  }
  return bytes;
}

Sample sample_at(const Program& program, const Model& model, const InputRequest& request) {
  Sample sample{{}, {}, make_inputs(model.artifact(), request), {}};
  for (size_t input = 0; input < sample.inputs.size(); ++input) {
    const Shape& shape = program.buffers[input].type.shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!Symbol::from(shape[axis])) continue;
      sample.symbols[shape[axis]] = sample.sizes[shape[axis].as_atom()->name] =
          sample.inputs[input].shape()[axis];
    }
  }
  return sample;
}

bool is_near(const Tensor& actual, const Tensor& expected) {
  if (actual.shape() != expected.shape()) return false;
  if (!is_float(expected.dtype()))
    return std::ranges::equal(actual.dense().contents(), expected.dense().contents());
  if (std::ranges::equal(actual.dense().contents(), expected.dense().contents())) return true;
  double scale = 0;
  for (int64_t i = 0; i < expected.count(); ++i) {
    if (std::isfinite(expected.at(i).real)) scale = std::max(scale, std::abs(expected.at(i).real));
  }
  const double tolerance = scale * (is_half(expected.dtype()) ? 2e-2 : 1e-4);
  for (int64_t i = 0; i < expected.count(); ++i) {
    const double a = actual.at(i).real;
    const double b = expected.at(i).real;
    if (a != b && !(std::isnan(a) && std::isnan(b)) && !(std::abs(a - b) <= tolerance)) return false;
  }
  return true;
}

}  // namespace

std::vector<Sample> choose_samples(const Program& program, const Model& model, const InputRequest& request,
                                   double seconds) {
  // A candidate makes about ten calls, and there are about twenty candidates.
  constexpr double kCallsInABudget = 400;
  constexpr size_t kMostSamples = 3;
  if (!model.artifact().state.tensors.empty()) throw UnsupportedError("a model with a state cannot be tuned");
  const std::vector<Symbol> open = open_sizes(program, model.artifact(), request);
  std::vector<Sample> samples;
  std::map<std::string, int64_t> last;
  const int64_t growth = open.size() > 1 ? 2 : 4;
  for (int64_t size = 2; size <= kLargestSize; size *= growth) {
    InputRequest own = request;
    for (const Symbol& symbol : open) own.sizes[symbol.name()] = value_for(symbol, size, program);
    if (size > 2 && (own.sizes == last || bytes_at(program, own.sizes) > kMostBytes)) break;
    last = own.sizes;
    try {
      Sample sample = sample_at(program, model, own);
      sample.outputs = model.run(sample.inputs);
      const Stopwatch watch;
      model.run(sample.inputs);
      samples.push_back(std::move(sample));
      if (watch.seconds() * 4 > seconds / kCallsInABudget) break;
    } catch (const InputError&) {
      continue;  // Other sizes may suit the model.
    }
  }
  if (samples.empty()) samples.push_back(sample_at(program, model, request));
  if (samples[0].outputs.empty()) samples[0].outputs = model.run(samples[0].inputs);
  // The largest, and every second one below it.
  std::vector<Sample> chosen;
  const size_t gap = samples.size() > kMostSamples + 1 ? 2 : 1;
  for (size_t back = 0; back < samples.size() && chosen.size() < kMostSamples; back += gap)
    chosen.insert(chosen.begin(), std::move(samples[samples.size() - 1 - back]));
  return chosen;
}

bool gives_expected(const Model& model, const Sample& sample) {
  return std::ranges::equal(model.run(sample.inputs), sample.outputs, is_near);
}

}  // namespace supple::tools

#include "driver/gradients.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "graph/control.h"
#include "ops/basic.h"
#include "passes/channels_last.h"

namespace supple {
namespace {

/// The graph with the source's own values for its parameters.
std::unique_ptr<Graph> bind_parameters(const Graph& graph, const onnx::Source& source) {
  onnx::TensorLoader loader = source.loader();
  return rewrite(graph, [&](Graph& into, Value old, const std::vector<Value>& /*operands*/) {
    const auto* input = old.as<primitives::Input>();
    if (input == nullptr || !input->parameter) return Value();
    return ops::constant(into, loader.load(*source.initializer(input->label)));
  });
}

}  // namespace

std::unique_ptr<Graph> import_for_gradients(const onnx::Source& source, const BuildOptions& options) {
  const CompileOptions& compile = options.compile;
  if (compile.precision || !compile.padding_mask.empty() || compile.state.automatic ||
      !compile.state.pairs.empty())
    throw UnsupportedError(
        "precision=, padding_mask= and state= serve inference alone, and have no gradient");
  const onnx::Imported imported = onnx::import_model(source, options.import);
  if (!imported.graph) {
    throw UnsupportedError("a gradient needs one graph for all inputs and all values of the weights:\n  " +
                           join(imported.undecided, std::identity(), "\n  "));
  }
  for (const Result& result : imported.results) {
    if (result.form != Form())
      throw UnsupportedError(
          fmt::format("output {} is no tensor, so it has no gradient", quote(result.name)));
  }
  // Gradients then lie as the images that they belong to do.
  return apply_everywhere(*imported.graph, passes::keep_channels_last);
}

Derivation derive_gradient(const onnx::Source& source, std::span<const gradient::Request> requests,
                           BuildOptions options) {
  std::vector<std::string>& parameters = options.import.parameters;
  for (const gradient::Request& request : requests) {
    for (const std::string& name : request.wrt) {
      if (source.initializer(name) != nullptr && std::ranges::count(parameters, name) == 0)
        parameters.push_back(name);
    }
  }
  std::unique_ptr<Graph> primal;
  std::unique_ptr<Graph> graph = import_for_gradients(source, options);
  for (const gradient::Request& request : requests)
    primal = std::exchange(graph, gradient::differentiate(*graph, request));
  return {std::move(primal), bind_parameters(*graph, source)};
}

Bundle build_gradient(const onnx::Source& source, std::span<const gradient::Request> requests,
                      const BuildOptions& options) {
  std::string recipe;
  for (const auto& [wrt, outputs] : requests)
    recipe += fmt::format("the gradient of [{}] by [{}]\n", join(outputs, quote), join(wrt, quote));
  return build_derived(source, options, *derive_gradient(source, requests, options).gradient, recipe);
}

}  // namespace supple

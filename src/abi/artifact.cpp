#include "abi/artifact.h"

#include "base/text.h"

namespace supple {

std::string TensorSpec::shape_text() const {
  return join(shape, [](const SizeSpec& size) {
    return std::visit([](const auto& value) { return fmt::format("{}", value); }, size);
  });
}

std::span<const TensorSpec> Artifact::caller_inputs() const {
  return std::span(inputs).first(state.tensors.empty() ? inputs.size() : state.caller_inputs);
}

std::span<const TensorSpec> Artifact::caller_outputs() const {
  return std::span(outputs).first(state.tensors.empty() ? outputs.size() : state.caller_outputs);
}

std::vector<TensorSpec> Artifact::state_inputs() const {
  auto buffer = inputs.begin() + state.caller_inputs;
  auto length = buffer + std::ssize(state.tensors);
  std::vector<TensorSpec> specs;
  for (const StateTensor& tensor : state.tensors) {
    TensorSpec& spec = specs.emplace_back(*buffer++);
    if (tensor.growing_axis) spec.shape[*tensor.growing_axis] = (length++)->shape[0];
  }
  return specs;
}

std::vector<Result> Artifact::caller_results() const {
  if (!results.empty()) return results;
  std::vector<Result> plain;
  for (const TensorSpec& output : caller_outputs()) plain.push_back({output.name, {}});
  return plain;
}

}  // namespace supple

#include "runtime/model.h"

#include <functional>

#include "base/cpu.h"
#include "base/error.h"
#include "base/text.h"
#include "runtime/cpu_call.h"
#include "runtime/image.h"

namespace supple {
namespace {

constexpr int kMostThreads = 1024;

/// The artifact's code, once this CPU is known to run it.
const auto& runnable_image(const Artifact& artifact) {
  if (artifact.architecture != host_architecture()) {
    throw DeviceError(fmt::format("the model was compiled for {}, but this CPU is {}", artifact.architecture,
                                  host_architecture()));
  }
  for (const std::string& feature : artifact.features) {
    if (!host_has_feature(feature))
      throw DeviceError(fmt::format("the model's code needs {}, which this CPU lacks", feature));
  }
  return artifact.image;
}

std::string shape_text(const TensorSpec& spec) {
  return join(spec.shape, [](const SizeSpec& size) {
    return std::visit([](const auto& value) { return fmt::format("{}", value); }, size);
  });
}

Tensor copy_of(const Tensor& tensor) {
  Tensor copy(tensor.dtype(), tensor.shape());
  tensor.copy_to(copy);
  return copy;
}

/// The input as kernels need it: dense, and with aligned elements.
Tensor prepare(const Tensor& input, const TensorSpec& spec) {
  if (input.dtype() != spec.dtype) {
    throw InputError(fmt::format("input {}: the dtype is {}, but the model takes {}", quote(spec.name),
                                 long_name(input.dtype()), long_name(spec.dtype)));
  }
  if (input.shape().size() != spec.shape.size()) {
    throw InputError(fmt::format("input {}: the shape [{}] has rank {}, but the model takes rank {}: [{}]",
                                 quote(spec.name), join(input.shape()), input.rank(), spec.shape.size(),
                                 shape_text(spec)));
  }
  if (input.is_dense() && reinterpret_cast<std::uintptr_t>(input.data()) % size_of(input.dtype()) == 0)
    return input;
  return copy_of(input);
}

/// Copies each argument that shares memory with one that an output takes over, so that it keeps its values.
void separate(std::vector<Tensor>& arguments, const std::vector<TensorSpec>& outputs) {
  std::vector<std::span<std::byte>> memory;
  for (const TensorSpec& output : outputs) {
    if (!output.takes_over) continue;
    for (size_t i = memory.size(); i < arguments.size(); ++i)
      memory.emplace_back(arguments[i].data(), arguments[i].bytes());
    const std::span<std::byte>& target = memory[*output.takes_over];
    for (size_t i = 0; i < memory.size(); ++i) {
      const bool overlaps = std::less()(memory[i].data(), target.data() + target.size()) &&
                            std::less()(target.data(), memory[i].data() + memory[i].size());
      if (!overlaps || &memory[i] == &target) continue;
      arguments[i] = copy_of(arguments[i]);
      memory[i] = {};
    }
  }
}

abi::TensorView view_of(const Tensor& tensor) {
  return {.data = reinterpret_cast<abi::Address>(tensor.data()), .sizes = tensor.shape().data()};
}

}  // namespace

struct Model::State {
  State(Artifact given, int threads)
      : artifact(std::move(given)), image(runnable_image(artifact)), threads(threads) {}

  Artifact artifact;
  Image image;
  int threads;
  abi::Entry entry = image.function<abi::Entry>(abi::kEntrySymbol);
  std::vector<abi::CpuKernel> kernels;
  std::vector<abi::TensorView> constants;
  WorkspaceShelf workspaces;
  std::atomic<abi::Word> draws = 0;
};

Model::Model(Artifact artifact, int threads) {
  if (threads < 0 || threads > kMostThreads)
    throw InputError(fmt::format("threads must be 1 to {}, not {}", kMostThreads, threads));
  state_ = std::make_unique<State>(std::move(artifact), threads > 0 ? threads : available_threads());
  for (int number = 0; number < state_->artifact.kernel_count; ++number) {
    state_->kernels.push_back(
        state_->image.function<abi::CpuKernel>(abi::kKernelSymbolPrefix + std::to_string(number)));
  }
  for (const Tensor& constant : state_->artifact.constants) state_->constants.push_back(view_of(constant));
}

Model::~Model() = default;

const Artifact& Model::artifact() const { return state_->artifact; }
const std::vector<TensorSpec>& Model::inputs() const { return state_->artifact.inputs; }
const std::vector<TensorSpec>& Model::outputs() const { return state_->artifact.outputs; }
const std::vector<StepInfo>& Model::steps() const { return state_->artifact.steps; }
const StateLayout& Model::state_layout() const { return state_->artifact.state; }
int Model::threads() const { return state_->threads; }

std::vector<Tensor> Model::run(std::span<const Tensor> given, std::span<double> step_seconds,
                               std::span<std::int64_t> step_launches) const {
  if (given.size() != inputs().size()) {
    throw InputError(fmt::format("the model takes {} inputs ({}), not {}", inputs().size(),
                                 join(inputs(), [](const TensorSpec& spec) { return quote(spec.name); }),
                                 given.size()));
  }
  SUPPLE_CHECK(step_launches.empty() || step_launches.size() == steps().size(),
               "there must be a count for each step");
  SUPPLE_CHECK(step_seconds.empty() || step_seconds.size() == steps().size(),
               "each step needs a place for its time");
  std::vector<Tensor> arguments;
  for (size_t i = 0; i < given.size(); ++i) arguments.push_back(prepare(given[i], inputs()[i]));
  separate(arguments, outputs());
  std::vector<abi::TensorView> views;
  for (const Tensor& argument : arguments) views.push_back(view_of(argument));
  std::vector<const abi::TensorView*> tensors;
  tensors.reserve(views.size() + state_->constants.size());
  for (const auto* list : {&views, &state_->constants}) {
    for (const abi::TensorView& view : *list) tensors.push_back(&view);
  }

  // A call that fails drops its workspace, which may have grown out of all proportion.
  std::unique_ptr<Workspace> workspace = state_->workspaces.take();
  std::vector<Tensor> results = CpuCall(state_->artifact, state_->kernels, *workspace, state_->draws,
                                        state_->threads, step_seconds, step_launches)
                                    .run(state_->entry, tensors.data());
  state_->workspaces.put_back(std::move(workspace));
  for (size_t i = 0; i < results.size(); ++i) {
    if (const std::optional<int> input = outputs()[i].takes_over) results[i] = arguments[*input];
  }
  return results;
}

}  // namespace supple

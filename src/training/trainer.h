#pragma once

#include <deque>

#include "onnx/writing.h"
#include "runtime/module.h"
#include "training/checkpoint.h"
#include "training/ranks.h"

namespace supple::training {

struct TrainerOptions {
  /// Its `clips` and `ranks` follow from what is below.
  StepOptions step;
  BuildOptions build;
  LoadOptions loading;
  /// Bounds the norm of all gradients together.
  std::optional<double> most_norm = {};
  /// Decides the random numbers of every step.
  int64_t seed = 0;
  /// Null for a process that trains alone.
  Ranks* ranks = nullptr;
  double seconds_to_wait = 0;
};

/// A compiled step, and the weights and the optimiser's state that it updates. It keeps nothing of its
/// source. Calls from several threads take turns. A member that throws leaves it as it was.
class Trainer {
 public:
  /// In a job, every rank starts from the weights of rank 0.
  Trainer(const onnx::Source& source, TrainerOptions options);

  std::span<const TensorSpec> feeds() const { return module_.artifact().caller_inputs().first(step_.feeds); }
  std::span<const TensorSpec> labels() const {
    return module_.artifact().caller_inputs().subspan(step_.feeds, step_.labels);
  }
  const Module& module() const { return module_; }
  std::span<const Slot> slots() const { return step_.slots; }
  int64_t steps() const { return steps_; }

  /// Takes the feeds and then the labels, each on the device at its place in `devices` if that is not empty.
  /// Returns the mean loss before the update. Throws InputError if that or a gradient is not finite.
  double step(std::span<const Tensor> batch, std::span<const DeviceName> devices, const Optimizer& optimizer);

  /// A copy of a weight, in its own type.
  Tensor weight(const std::string& name);
  void set_weights(const std::map<std::string, Tensor>& weights);

  void save(const std::filesystem::path& path, const Optimizer& optimizer, const std::string& notes);
  /// Returns the checkpoint without its values.
  Checkpoint restore(const std::filesystem::path& path);

  /// The model with the present weights, and perhaps with its dropout and batch norms set for inference.
  onnx::Source trained(bool ends_training);
  void export_onnx(const std::filesystem::path& path, bool ends_training, size_t most_bytes);

 private:
  class StepCaller;

  void expect_same_state(const Optimizer& optimizer) const;
  size_t slot_of(const std::string& weight) const;
  /// The memory of a slot, up to date.
  const Tensor& fetched(size_t slot);
  void overwrite(size_t slot, const Tensor& value);
  onnx::Changes changes(bool ends_training);

  TrainerOptions options_;
  Step step_;
  Module module_;
  /// The model without the data of what is trained.
  onnx::Source skeleton_;

  std::mutex mutex_;
  /// The inputs of the step that follow the labels.
  std::vector<Tensor> arguments_;
  std::deque<Mirror> mirrors_;
  std::atomic<int64_t> steps_ = 0;
  /// A hash of all that has set the slots, other than steps. The ranks of a job must agree on it.
  std::uint64_t history_ = 0;
};

}  // namespace supple::training

#pragma once

#include <memory>
#include <span>

#include "abi/artifact.h"

namespace supple {

/// The CPUs that this process may use, given its affinity and its cgroup's quota.
int available_threads();

/// A loaded artifact. It is immutable, and any number of threads may run it at once.
class Model {
 public:
  /// `threads` of 0 means `available_threads()`. Throws DeviceError if this CPU cannot run the code.
  explicit Model(Artifact artifact, int threads = 0);
  ~Model();

  const Artifact& artifact() const;
  const std::vector<TensorSpec>& inputs() const;
  const std::vector<TensorSpec>& outputs() const;
  const std::vector<StepInfo>& steps() const;
  /// Which inputs and outputs belong to a State. A model that has any is run through one.
  const StateLayout& state_layout() const;
  int threads() const;

  /// Runs on one tensor for each input, in order. Dense, aligned inputs are not copied. The outputs are the
  /// caller's. With `step_seconds`, adds the time of each step to its element there, and with `step_launches`
  /// too, how often it ran. Throws InputError if the inputs do not suit the model, and DeviceError if memory
  /// runs out.
  std::vector<Tensor> run(std::span<const Tensor> given, std::span<double> step_seconds = {},
                          std::span<std::int64_t> step_launches = {}) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace supple

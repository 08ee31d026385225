#pragma once

#include "schedule/launches.h"

namespace supple::schedule::gpu {

/// What the Shared buffers that a function has so far take.
int64_t shared_bytes_of(const loop::Function& function);

/// Adds the launches of one kernel to a plan.
class Launcher {
 public:
  using Role = loop::Function::Role;

  /// `kernel` is the plan's own, or a part of it.
  Launcher(const Kernel& kernel, PlanBuilder& plan);

  const Gpu& gpu() const { return gpu_; }
  const Machine& machine() const { return plan_.machine; }
  loop::Builder& host() { return plan_.host(); }
  /// Whether only this kernel reads the buffer.
  bool is_temporary(const std::string& buffer) const { return temporaries_.contains(buffer); }

  /// Launches what `body` writes, with the barriers that it needs and the buffers that it uses. Through the
  /// buffers in `exchanged` the threads of a block hand values to each other.
  void launch(const std::function<void(loop::Builder&)>& body, Role role = Role::Own,
              const std::set<std::string>& exchanged = {});
  /// Launches a library's function.
  void call(const std::vector<std::string>& buffers, std::vector<Dim> sizes, const Dim& tasks);
  /// A new buffer for one launch to write and a later one to read. Nothing if its size changes from step to
  /// step of a loop of the host's.
  std::optional<std::string> temporary(DType dtype, const Dim& count);

 private:
  PlanBuilder& plan_;
  Gpu gpu_;
  std::vector<loop::Buffer> buffers_;
  std::set<std::string> temporaries_;
};

}  // namespace supple::schedule::gpu

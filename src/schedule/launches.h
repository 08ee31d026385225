#pragma once

#include "loop/plan.h"
#include "schedule/arranged_loops.h"

namespace supple::schedule {

/// Writes the plan of a kernel that takes several launches.
class PlanBuilder {
 public:
  PlanBuilder(const Kernel& kernel, const Symbol& threads, const Machine& machine)
      : kernel(kernel), threads(threads), machine(machine) {}

  const Kernel& kernel;
  const Symbol& threads;
  const Machine& machine;

  /// For the host's loops and sizes.
  loop::Builder& host() { return builder_; }

  /// Launches a function over the tensors of `statements`. `body` splits it into tasks and writes its loops.
  void launch(std::span<const Arranged> statements, const Dim& work,
              const std::function<void(const Storages&, loop::Builder&)>& body);
  /// Launches one statement with no loops of its own, as a model's would be scheduled.
  void launch(const Statement& statement);
  /// Launches a function that has its buffers, its tasks and its body.
  void launch(loop::Function function);
  /// Memory in which one launch leaves something for a later one. Its size must not depend on the host's
  /// loops.
  void pass_on(const loop::Buffer& buffer);
  size_t launch_count() const { return plan_.versions.size(); }
  void note(const Statement& first, const std::string& text);

  loop::Plan finish() &&;

 private:
  loop::Plan plan_;
  loop::Function host_;
  loop::Builder builder_{host_};
};

/// A rough count of the vector operations of the statements, with each loop as long as it gets.
Dim work_of(std::span<const Arranged> statements, const Machine& machine);

/// Sets a function's sizes to the symbols that it uses and does not define.
void take_free_symbols(loop::Function& function);

}  // namespace supple::schedule

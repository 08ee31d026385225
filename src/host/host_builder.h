#pragma once

#include "graph/control.h"
#include "host/host_program.h"
#include "loop/builder.h"

namespace supple {

/// Writes the host program.
class HostBuilder {
 public:
  HostBuilder(const Program& program, const MemoryPlan& plan, const KernelTable& kernels, Artifact& artifact)
      : program_(program),
        plan_(plan),
        arena_(plan.begin()),
        kernels_(kernels),
        artifact_(artifact),
        builder_(function_),
        last_use_(last_uses(program)) {}

  loop::Block build();

 private:
  // Sizes, memory and launches (host_program.cpp).
  Dim call(loop::HostFunction function, const std::string& name, std::vector<Dim> arguments);
  int64_t add_message(std::vector<std::string> texts);
  void fail_if(const Expr& condition, const Message& message);
  void bind_input(int position);
  void define(const Dim& symbol, const Expr& value);
  /// Emits the checks that have become possible.
  void check_requirements();
  bool is_known(const Dim& dim) const;
  /// Fails on a shape so large that its byte count, or a sum of several, could wrap around.
  void check_size(const TensorType& type);
  /// A slot of the host's memory, from the present step to `last_step`.
  int64_t reserve_slot(int last_step);
  void allocate(const Arena& arena);
  /// Constants are fetched, and outputs allocated, when they are first needed.
  Dim address_of(int position);
  /// What the launches of one step have in common.
  struct Launcher {
    const ProgramStep& step;
    int position;
    int64_t first_message;
    /// By the kernel's names for its tensors.
    std::map<std::string, Dim> addresses;
  };
  /// The host code of a kernel's plan, with its launches complete.
  loop::Block completed(const loop::Block& launches, const Launcher& launcher) const;
  loop::Stmt launch(int64_t number, const Launcher& launcher) const;
  /// Runs the steps from the next one up to `end`.
  void run_steps(int end);
  void run_kernel(const ProgramStep& step, int position);

  // Branches and loops (host_control.cpp).
  /// The variables through which a tensor leaves a body.
  struct Handle {
    Expr address;
    std::vector<Expr> sizes;
  };
  Handle new_handle(int rank);
  void hold(const Handle& handle, const Dim& address, const Shape& shape);
  /// The value that a variable has now.
  Dim settle(const Expr& variable);
  void run_control(const ProgramStep& step, int position);
  /// Runs a body between `enter` and `leave`, and then forgets what holds only inside it.
  void run_body(const ProgramBody& body, const std::function<void()>& enter,
                const std::function<void()>& leave);
  std::vector<Handle> run_branch(const primitives::If& choice, const std::vector<ProgramBody>& bodies,
                                 int last_step);
  std::vector<Handle> run_loop(const primitives::While& loop, const ProgramStep& step,
                               const ProgramBody& body, int last_step);
  /// Where step `number` writes its part of a stack.
  Dim extend_stack(const Handle& stack, const Dim& slot, const TensorType& part, const Dim& number,
                   const ProgramStep& step);

  /// What holds at this point of the program.
  struct Scope {
    std::map<int, Dim> addresses;
    DimSet known;
    DimSet sized;
    /// The checks that wait for a size.
    std::vector<const Requirement*> unchecked;
  };

  const Program& program_;
  const MemoryPlan& plan_;
  MemoryPlan::const_iterator arena_;
  const KernelTable& kernels_;
  Artifact& artifact_;
  loop::Function function_;
  loop::Builder builder_;
  std::vector<int> last_use_;
  Scope scope_;
  /// For each symbol of the signature, the input that gave it its value.
  DimMap<std::string> binders_;
  /// Each constant's place among the tensors of a call, by its memory, which several bodies may share.
  std::map<std::pair<const std::byte*, size_t>, int64_t> constants_;
  /// How to allocate each result of a body.
  std::map<int, std::function<Dim()>> allocators_;
  /// Each slot of the host's memory, by the last step that needs it.
  std::multimap<int, int64_t> slots_;
};

}  // namespace supple

#pragma once

#include <memory>
#include <string>

#include "machine/machine.h"

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace supple::cpu {

/// LLVM's optimiser and code generator for one machine. One thread uses it at a time.
class Backend {
 public:
  /// Without `optimizes`, code generation is quick and linear in the size of a function, as the host program
  /// needs.
  Backend(const Machine& machine, bool optimizes);
  ~Backend();

  /// Sets a module's target. Call it before adding functions.
  void adopt(llvm::Module& module) const;
  void optimize(llvm::Module& module) const;
  /// An object file, or its assembly. It uses the module up.
  std::string compile(llvm::Module& module, bool as_assembly) const;

 private:
  std::unique_ptr<llvm::TargetMachine> target_;
  std::string tuning_;
  bool optimizes_;
  bool has_only_avx_;
};

}  // namespace supple::cpu

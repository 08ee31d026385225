#pragma once

#include "poly/directed.h"
#include "schedule/nest.h"

// Loops for statements whose order has been decided, by isl or by the user.
namespace supple::schedule {

using poly::Arranged;

/// Where a tensor's elements lie: in its own buffer, or in a copy of a box of it.
struct Storage {
  std::string buffer;
  Shape shape;
  /// The subscripts of the first element, if it is a copy.
  std::vector<Dim> origin = {};

  Expr offset(std::vector<Expr> subscripts) const;
};
using Storages = std::map<std::string, Storage>;

/// Gives the function a buffer for each tensor that the statements touch.
Storages declare_tensors(std::span<const Arranged> statements, const Kernel& kernel,
                         loop::Function& function);

/// `expr` with loads for reads.
Expr with_loads(const Expr& expr, const Storages& storages);

/// The statements, which share their first loop, at one step of it.
std::vector<Arranged> at_step(std::span<const Arranged> statements, const Dim& step);

/// Cuts statements into the runs that share their first loop.
std::vector<std::span<const Arranged>> runs_of(std::span<const Arranged> statements);

/// Appends all the loops of the statements, to run in one task.
void emit_arranged(std::span<const Arranged> statements, const Storages& storages, const Machine& machine,
                   loop::Builder& builder);

}  // namespace supple::schedule

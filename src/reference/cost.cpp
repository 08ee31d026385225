#include "reference/cost.h"

#include <algorithm>

#include "graph/lowering.h"

namespace supple::reference {
namespace {

/// An empty axis counts as 1: the loops around it still run.
double volume(const Shape& shape) {
  double result = 1;
  for (const Dim& size : shape) result *= static_cast<double>(std::max<int64_t>(size.constant_term(), 1));
  return result;
}

}  // namespace

double steps_to_compute(Value value) {
  const Role role = value->primitive->role();
  if (role != Role::Reduction && role != Role::Contraction) return volume(value.shape());
  double steps = 0;
  for (const Statement& statement : kernel_of(value).statements)
    steps += volume(extents_of(statement.indices)) * volume(extents_of(statement.reduced));
  return std::max(steps, volume(value.shape()));
}

}  // namespace supple::reference

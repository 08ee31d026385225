#pragma once

#include "graph/program.h"

// The least that a program's steps must compute and move, whatever their schedules.
namespace supple::tools {

struct Work {
  /// Arithmetic on elements, not on subscripts. A multiply-add is two; a function such as `exp` is one.
  double operations = 0;
  /// The elements of its buffers that a step touches, each counted once.
  double bytes = 0;
  /// The part of `bytes` that is in constants.
  double weight_bytes = 0;
};

/// The value of each symbol in a call with these inputs. A size that depends on data is recomputed by the
/// reference interpreter, and left out if that would take long.
DimMap<Dim> sizes_of_call(const Program& program, std::span<const Tensor> inputs);

/// Nothing if `sizes` lacks one that the step needs.
std::optional<Work> count_work(const Program& program, const ProgramStep& step, const DimMap<Dim>& known);

}  // namespace supple::tools

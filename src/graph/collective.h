#pragma once

#include "graph/primitive.h"

namespace supple::primitives {

/// The sums of a float32 or float64 operand over all the processes of a job, each of which must get here with
/// the same shape. The host program carries it out.
struct AllReduce final : PrimitiveOf<AllReduce, Role::Opaque> {
  static constexpr std::string_view kName = "all_reduce";

  AllReduce() = default;
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  std::string routine() const override { return std::string(kName); }
};

}  // namespace supple::primitives

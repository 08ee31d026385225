#pragma once

#include "graph/primitive.h"

namespace supple::primitives {

/// The discrete Fourier transforms of float64 [..., 2, n]: for each row, its real parts and then its
/// imaginary ones. Operand 1 is [2, n / 2], and holds the first powers of the root of unity in the same way.
/// Whoever builds it sees that `n` is a power of two.
struct Fft final : PrimitiveOf<Fft, Role::Opaque> {
  static constexpr std::string_view kName = "fft";

  Fft() = default;
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  std::string routine() const override { return "fft"; }
};

}  // namespace supple::primitives

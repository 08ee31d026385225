#pragma once

#include "kernel/scalar_op.h"

namespace supple::reference {

/// Whether the least change in a float operand can move the result a long way.
bool is_discontinuous(ScalarOp op, DType operand, DType result);
/// Whether a float result is always one of the operands, or exact.
bool never_rounds(ScalarOp op);
/// Whether every device gives the nearest float.
bool rounds_correctly(ScalarOp op);

/// The most by which rounding to a float type changes a normal number, relative to it.
double rounding_unit(DType dtype);
/// The most by which a result near 0 may be off. Devices may flush subnormal float32 numbers.
double underflow_of(DType dtype);

/// Made-up rounding errors, several times those of a sound device. Added to a run in float64, they show how
/// far each result may move.
class Noise {
 public:
  /// The seed 0 makes no errors.
  explicit Noise(std::uint64_t seed) : seed_(seed), state_(seed) {}

  bool is_silent() const { return seed_ == 0; }

  /// The result of one operation in `dtype`. Equal results get equal errors, so ties stay ties.
  double after(ScalarOp op, DType dtype, double exact) const;
  /// A sum of that many terms in `dtype`, in any order. `norm` is the root of the sum of their squares.
  double after_sum(DType dtype, std::int64_t terms, double norm, double exact);
  /// Uniform from -1 to 1.
  double draw();

 private:
  std::uint64_t seed_;
  std::uint64_t state_;
};

}  // namespace supple::reference

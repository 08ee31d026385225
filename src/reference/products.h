#pragma once

#include "reference/reference.h"

// Plain loops for matrix products and convolutions in float64, where the interpreter is too slow.
namespace supple::reference {

/// The elements as a dense float64 tensor, which may be the same one.
Tensor widened(const Tensor& tensor);
/// The elements of such a tensor.
std::span<double> reals_of(const Tensor& wide);

/// The size of one operand's part in a result.
struct Magnitude {
  /// The root of the mean square.
  double typical = 0;
  double greatest = 0;
};

/// Gives the value to store for a sum of that many products of a row and a column.
using Finish = std::function<double(double sum, int64_t terms, Magnitude row, Magnitude column)>;

/// The float64 result of a Dot or a Conv of numbers. Nothing for any other node, or for integers whose sums
/// float64 might not hold exactly.
std::optional<Tensor> wide_product(Value value, const std::vector<Tensor>& operands, const Bindings& sizes,
                                   const Finish& finish);

}  // namespace supple::reference

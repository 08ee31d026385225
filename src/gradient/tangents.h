#pragma once

#include "kernel/expr.h"

namespace supple::gradient {

struct Tangent {
  /// Null if it is always 0.
  Expr value;
  /// Whether evaluating the expression gets as far as the read.
  Expr reached;
};

/// `seed` times the derivative of `expr` by one of its reads. It reads no more than `expr` does.
Tangent tangent_of(const Expr& expr, const Expr& element, const Expr& seed);

}  // namespace supple::gradient

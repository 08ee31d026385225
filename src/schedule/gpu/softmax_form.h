#pragma once

#include "schedule/gpu/launcher.h"
#include "schedule/gpu/panel.h"

namespace supple::schedule::gpu {

/// Nests that amount to `result = softmax(logit(queries x keys)) x values`, which one pass over the keys can
/// compute.
struct Attention {
  /// The row indices along which keys or values change, and the others.
  std::vector<Symbol> batch;
  std::vector<Symbol> queries;
  Symbol key;
  Operand query_operand;
  Operand key_operand;
  Operand value_operand;

  /// Of the variable `score`, which is the product of a query and a key.
  Expr logit;
  Expr score = loop::variable("score", DType::F32);

  // These are of two variables: the greatest logit of the row, and the sum of `exp(logit - greatest)`.
  Expr greatest = loop::variable("greatest", DType::F32);
  Expr sum = loop::variable("sum", DType::F32);
  /// The weight of a key is this times `exp(logit - greatest)`.
  Expr scale = {};
  /// The last nest, whose total is the weighted sum of the values.
  Nest result = {};
};

std::optional<Attention> as_attention(const NestedKernel& nested, const Launcher& launcher);

}  // namespace supple::schedule::gpu

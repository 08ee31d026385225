#pragma once

#include "kernel/expr.h"

namespace supple::gradient {

/// The type in which gradients are computed and summed.
constexpr DType wide_type(DType dtype) { return is_half(dtype) ? DType::F32 : dtype; }

/// Whether the op is constant between its jumps, so that no gradient passes.
constexpr bool is_stepped(ScalarOp op) {
  return op == ScalarOp::Floor || op == ScalarOp::Ceil || op == ScalarOp::Round;
}

/// `incoming` times the derivative of `result` by the operand at `position`, in the type of `incoming`; or
/// null if that is always 0. It is 0 wherever `incoming` is. Throws UnsupportedError for a bitcast.
Expr chain(ScalarOp op, std::vector<Expr> operands, const Expr& result, size_t position,
           const Expr& incoming);

}  // namespace supple::gradient

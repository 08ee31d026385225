#pragma once

#include "kernel/text.h"

namespace supple::gradient {

/// Sums that a read's gradient spreads over the tensor that was read, as a statement with no such limits as
/// a schedule sets: at each point, `value` is added to the target's element. Many points may share one.
struct Spread {
  Statement statement;
  /// Whether the read happens at a point. Where it does not, the value is 0 and a subscript may be invalid.
  Expr reached;
};

/// Statements that add the same to the target, in which each point writes an element of its own. They turn
/// the subscripts round where they can, so that each element gathers its sum, and run in order where they
/// cannot. If `is_first`, the target holds nothing yet, and the result is either one statement that assigns
/// it all, or needs it to hold zeros. Temporaries are added to the definition.
std::vector<Statement> gather_sums(const Spread& spread, bool is_first, Definition& definition);

/// The shape of a tensor with an element for each point of `indices`, which are among the statement's.
Shape shape_over(std::span<const Symbol> indices, const Statement& statement);

}  // namespace supple::gradient

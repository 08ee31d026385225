#pragma once

#include "shape/dim.h"

namespace supple {

// What follows from the bounds of the symbols alone. Each predicate is true only when it has a proof.

Interval interval_of(const Dim& dim);
Interval interval_of(Atom::Kind kind, std::span<const Dim> arguments);

bool is_nonnegative(const Dim& dim);
bool is_at_most(const Dim& a, const Dim& b);
/// `0 <= index < extent`.
bool is_within(const Dim& index, const Dim& extent);

/// Which end of a range.
enum class End : std::uint8_t { Least, Most };

/// A bound on `dim` while `symbol` runs from `low` to `high` inclusive, which it reaches if it is affine.
/// Nothing if a term neither only rises nor only falls.
std::optional<Dim> bound_over(const Dim& dim, End end, const Symbol& symbol, const Dim& low, const Dim& high);

/// False only when the two can be proved to differ.
bool may_equal(const Dim& a, const Dim& b);

/// A guess at the value, for choices that affect only speed.
int64_t likely_value(const Dim& dim);

}  // namespace supple

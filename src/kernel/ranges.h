#pragma once

#include "kernel/expr_parser.h"

// Range inference.
namespace supple {

/// `start..end step step`, as written.
struct Range {
  Dim start;
  Dim end;
  Dim step = 1;

  /// How many values it has. This is negative where it runs backwards.
  Dim count() const;
};

/// An index from 0, and the count of the range that it stands for.
struct CountedIndex {
  Symbol symbol;
  Dim count;
};

/// A bound on `dim` at all points of `indices`, if one is found. It means nothing where there is no point.
std::optional<Dim> bound_over(Dim dim, End end, std::span<const CountedIndex> indices);

/// A statement whose indices have no ranges yet.
struct Draft {
  Statement statement;
  std::vector<ExprParser::Index> indices;
  /// Its `where` clause.
  std::vector<std::pair<Symbol, Range>> stated;
  /// Whether the shape of its target is still to follow from what is written to it, and whether this is the
  /// first statement to write there.
  bool target_grows = false;
  bool target_is_new = false;
};

/// Gives each index its range, by the rules of docs/kernels.md, and completes the statement. Returns those
/// indices. `known` holds the latest index of each name, so that statements share them. Throws TextError.
std::vector<CountedIndex> infer_ranges(Draft& draft, Definition& definition,
                                       std::map<std::string, Symbol>& known);

}  // namespace supple

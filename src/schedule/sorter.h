#pragma once

#include "schedule/routine_builder.h"

namespace supple::schedule {

/// The dtype of the keys of elements of `dtype`.
DType key_type(DType dtype);
/// A signed integer that orders as `x` does, with NaN greatest and both zeros equal.
Expr key_of(const Expr& x);

/// Finds the least keys of a row, in order; equal ones keep theirs. Once it has enough, the worst of them is
/// a bound that lets it skim most of what follows.
class Sorter {
 public:
  Sorter(RoutineBuilder& builder, DType type, const Dim& length, const Dim& most_wanted);

  /// Finds up to `wanted` keys, which is at least 1, among those that are at most `most`.
  void run(const RowReader& keys, const Expr& wanted, const Expr& most);

  /// How many it found.
  const Expr& count() const { return count_; }
  Expr position(const Expr& rank) const { return loop::load(positions_, DType::I64, base_ + rank); }

 private:
  Expr key(const Expr& rank) const { return loop::load(keys_, type_, base_ + rank); }
  void put(const Expr& offset, const Expr& value, const Expr& source);

  /// Puts the key at `next_` in its place among the few that it holds.
  void insert(const Expr& candidate, const Expr& wanted);
  /// If it holds enough keys, which must be in order, drops the rest and lowers the bound.
  void keep_best(const Expr& wanted);
  /// Merges runs of 1, 2, 4... back and forth between the halves of the buffers.
  void merge_sort();
  /// The same by counting, a byte of the keys at a time. It skips the bytes that all keys share.
  void radix_sort();
  /// Merges the two runs that start at `done`, and moves that past them. No branch depends on one comparison.
  void merge(const Expr& done, const Expr& run);

  RoutineBuilder& builder_;
  DType type_;
  Dim length_;
  Dim half_;
  std::string keys_;
  std::string positions_;
  // Variables.
  /// Where the half that is in use starts.
  Expr base_;
  Expr count_;
  /// The first position in the row that it has not seen.
  Expr next_;
  /// The greatest key that may still be wanted.
  Expr bound_;
};

}  // namespace supple::schedule

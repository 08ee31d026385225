#pragma once

#include "kernel/kernel.h"
#include "loop/builder.h"
#include "machine/machine.h"

namespace supple::schedule {

/// A statement over flat buffers, ready to be given loops. A reduction carries the statement that consumes
/// it.
struct Nest {
  /// The parallel indices. The last is the one along which the result is contiguous, if any is.
  std::vector<Symbol> indices;
  std::vector<Symbol> ordered;
  std::vector<Symbol> reduced;
  std::optional<ScalarOp> reduction;
  /// What is reduced.
  Expr term;
  /// `buffer[offset] = value`. In a reduction, `value` finds the result in the variable `kTotal`.
  std::string buffer;
  Expr offset;
  Expr value;
  /// Loads of what a loop around the nest will want in its next step.
  std::vector<Expr> prefetched = {};

  /// `value`, with `total` as the reduction's result.
  Expr finish(const Expr& total) const;
  /// The loads of `term`, `offset` and `value`.
  std::vector<Expr> loads() const;
  /// A rough count of the vector operations in the whole nest.
  Dim work(int lanes) const;
};

/// The nest that reduces what `nest.value` is, and stores the result.
Nest as_reduction(Nest nest);
/// The nest with symbols replaced in its expressions. Its lists of indices are unchanged.
Nest substitute(Nest nest, const DimMap<Dim>& replacements);
/// The nest at one value of each of the given parallel indices.
Nest fix(Nest nest, const std::vector<Symbol>& indices, const std::vector<Dim>& values);
/// The nest for `count` values of its parallel index at `position`, from `start` on.
Nest restrict_index(Nest nest, size_t position, const Dim& start, const Dim& count);
/// Pairs each index with its value.
DimMap<Dim> pair_up(std::span<const Symbol> indices, std::span<const Dim> values);

/// A kernel as nests.
struct NestedKernel {
  /// The indices that all nests share, when there are several nests. They are not among any nest's own.
  std::vector<Symbol> rows;
  std::vector<Nest> nests;

  /// A run of values of the last row index: a symbol for the first, and the most that there can be.
  struct Run {
    Symbol start;
    int64_t most_rows;
  };
  /// Where some nests are matrix products, they take a block of rows, so that register tiles have some to
  /// work on.
  std::optional<Run> block;
  /// The other nests each take a strip of rows. Its rows are independent, so their latencies overlap.
  std::optional<Run> strip;
};

/// Flattens a kernel's accesses, and declares its buffers in `builder`'s function. A temporary shrinks to one
/// block or one strip, or to nothing if it only carries a reduction to the next statement.
NestedKernel make_nests(const Kernel& kernel, const Machine& machine, loop::Builder& builder);

/// The same with every tensor whole, and under its own name.
NestedKernel make_whole_nests(const Kernel& kernel);

/// Whether a nest among several reduces for many results in each row, as a matrix product does.
inline bool is_product(const Nest& nest) { return nest.reduction && !nest.indices.empty(); }

/// Splits indices that reshapes divide, then merges neighbours that every access walks as one.
Nest simplify_indices(Nest nest);
/// Only the merging, and only among the reduced indices.
Nest merge_reduced(Nest nest);

/// The stride of an offset along an index: 0 if it does not move, nothing if it moves irregularly.
std::optional<Dim> stride_along(const Expr& offset, const Symbol& index);
/// Whether a vector along `index` is one plain access: contiguous or a single element, perhaps chosen at run
/// time.
bool is_regular(const Expr& offset, const Symbol& index);

/// Whether it is a few plain accesses and shuffles.
bool is_nearly_regular(const Expr& offset, const Symbol& index);
/// The same for a store, or whether it is regular.
bool stores_in_vectors(const Expr& offset, const Symbol& index, const Machine& machine);

/// `total` combined with `term`; a sum of products becomes a fused multiply-add.
Expr accumulate(ScalarOp op, const Expr& total, const Expr& term);

/// A load that a guard may replace by a literal, as padding does.
struct PaddedLoad {
  Expr condition;
  Expr load;
  Expr fill;
};
/// Null `fill` and a true condition for a plain load; nothing for any other expression.
std::optional<PaddedLoad> as_padded_load(const Expr& expr);

}  // namespace supple::schedule

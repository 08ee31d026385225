#pragma once

#include <span>
#include <string>
#include <vector>

#include "kernel/expr.h"
#include "shape/lexer.h"

namespace supple {

struct TensorType {
  DType dtype = DType::F32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  Dim count() const { return product(shape); }
  Dim bytes() const { return count() * size_of(dtype); }
  /// "f32[batch, 3]".
  std::string str() const { return std::string(short_name(dtype)) + to_string(shape); }
  bool operator==(const TensorType& other) const = default;
};

/// A dense, row-major tensor that a kernel names.
struct KernelTensor {
  std::string name;
  TensorType type;
};

/// `target[subscripts] = value`, or a reduction into it, at every point of its indices. Each index runs
/// from 0 to its symbol's extent, which may depend on those before it: `ordered`, `indices`, then `reduced`.
struct Statement {
  std::string target;
  std::vector<Expr> subscripts;
  Expr value;
  /// Indices whose points run in any order. As a user writes it, a statement reads at all of them before it
  /// writes at any, and a reduction may combine several into one element. A schedule needs more: that each
  /// point writes an element of its own, which no other point reads.
  std::vector<Symbol> indices = {};
  /// Indices that run in sequence, outermost first. A step may read what earlier steps wrote.
  /// Neighbouring statements whose lists start alike share those loops.
  std::vector<Symbol> ordered = {};
  /// The target is set to `reduction`'s identity, and combined with the value at each point of `reduced`.
  std::optional<ScalarOp> reduction = {};
  std::vector<Symbol> reduced = {};
  /// Where a user wrote it.
  Place place = {};

  /// All its indices, outermost first.
  std::vector<Symbol> loops() const;
  /// The element that it writes, as a Read.
  Expr written() const { return read(target, value->dtype, subscripts); }
};

using Statements = std::span<const Statement>;

/// One line of a schedule that a user wrote. docs/kernels.md describes each.
struct Directive {
  enum class Kind : std::uint8_t { Tile, Reorder, Parallel, Vectorize, Unroll, Cache };

  Kind kind;
  /// It is for the statements that write this tensor, or for all if this is empty.
  std::string target;
  /// The loops that it names. A tile names the loop, and then its outer and inner parts.
  std::vector<std::string> loops = {};
  int64_t size = 0;
  /// What is cached.
  std::string tensor = {};
  Place place = {};
};

/// The message of a Check that fails: its sizes go between the texts.
using FailureText = std::vector<std::string>;
/// The most sizes that one Check reports.
constexpr int kFailureSizes = 2;

/// Statements, run in order. An output may be written only in part, and may be read.
struct Kernel {
  std::string name;
  std::vector<KernelTensor> inputs;
  std::vector<KernelTensor> outputs;
  std::vector<KernelTensor> temporaries;
  std::vector<Statement> statements;
  std::vector<FailureText> failures;
  /// The name of a routine that is written in loop IR. A kernel that has one has no statements.
  std::string routine = {};
  std::vector<Directive> schedule = {};
  /// What `explain` should say of how it was compiled.
  std::vector<std::string> notes = {};

  /// The input, output or temporary of that name, or null.
  const KernelTensor* find(const std::string& tensor) const;
  const TensorType& type_of(const std::string& tensor) const;
  bool is_temporary(const std::string& tensor) const;
  /// The symbols that sizes depend on, oldest first: what a launch must supply besides tensors.
  std::vector<Symbol> size_symbols() const;
};

/// A subscript for each of `extents`: a new index, added to `indices`, or 0 where the extent is 1.
std::vector<Dim> make_indices(const Shape& extents, std::vector<Symbol>& indices, const std::string& prefix);

Shape extents_of(const std::vector<Symbol>& indices);

/// The statement with symbols replaced in its subscripts and value. Its lists of indices are unchanged.
Statement substitute(Statement statement, const DimMap<Dim>& replacements);

/// The same, also in its extents. An index of its own may be replaced only by another. One whose extent
/// changes is made anew, and added to `replacements` for the statements that share it.
Statement rebind(Statement statement, DimMap<Dim>& replacements);
/// The kernel with other sizes.
Kernel rebind(Kernel kernel, DimMap<Dim> sizes);

/// The statement with `transform` applied to its subscripts and value.
Statement transform(Statement statement, const std::function<Expr(const Expr&)>& rule);

/// Cuts statements that share `depth` loops into the runs that share one more. A statement with no more loops
/// is a run by itself.
std::vector<Statements> nests_of(Statements statements, size_t depth = 0);
/// The number of loops that two statements of one kernel share.
size_t shared_depth(const Statement& a, const Statement& b);
/// Whether no extent of `indices` or `reduced` depends on another of them.
bool is_box(const Statement& statement);
bool reads(const Statement& statement, const std::string& tensor);

/// The distinct Read expressions in a statement's value and subscripts.
std::vector<Expr> reads_of(const Statement& statement);

/// The row-major offset, in elements, of `subscripts` in `shape`. It is an Index unless a subscript is data.
Expr flat_offset(const std::vector<Expr>& subscripts, const Shape& shape);

}  // namespace supple

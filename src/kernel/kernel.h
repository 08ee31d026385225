#pragma once

#include <string>
#include <vector>

#include "kernel/expr.h"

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

/// `target[subscripts] = value`, or a reduction into it, at every point of a box of indices.
/// Each index runs from 0 to its symbol's extent.
struct Statement {
  std::string target;
  std::vector<Expr> subscripts;
  Expr value;
  /// Indices whose points write different elements, in any order.
  std::vector<Symbol> indices = {};
  /// Indices that run in sequence, outermost first. A step may read what earlier steps wrote.
  std::vector<Symbol> ordered = {};
  /// The target is set to `reduction`'s identity, and combined with the value at each point of `reduced`.
  std::optional<ScalarOp> reduction = {};
  std::vector<Symbol> reduced = {};
};

/// The message of a Check that fails: its sizes go between the texts.
using FailureText = std::vector<std::string>;
/// The most sizes that one Check reports.
constexpr int kFailureSizes = 2;

/// A few statements, run in order, that become one launch. An output may be written only in part, and may be
/// read.
struct Kernel {
  std::string name;
  std::vector<KernelTensor> inputs;
  std::vector<KernelTensor> outputs;
  std::vector<KernelTensor> temporaries;
  std::vector<Statement> statements;
  std::vector<FailureText> failures;
  /// The name of a routine that is written in loop IR. A kernel that has one has no statements.
  std::string routine = {};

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

/// The distinct Read expressions in a statement's value and subscripts.
std::vector<Expr> reads_of(const Statement& statement);

/// The row-major offset, in elements, of `subscripts` in `shape`. It is an Index unless a subscript is data.
Expr flat_offset(const std::vector<Expr>& subscripts, const Shape& shape);

}  // namespace supple

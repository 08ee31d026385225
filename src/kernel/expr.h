#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kernel/scalar_op.h"
#include "shape/dim.h"

namespace supple {

enum class ExprKind : std::uint8_t {
  // In kernels and in loops.
  Constant,  ///< `value`. Never an i64: those are Index.
  Index,     ///< The i64 value of `dim`.
  Apply,     ///< `op` on the operands, all of which are evaluated.
  Guard,     ///< Operand 1 if operand 0 holds, else operand 2. Only the chosen side is read.
  Check,     ///< Operand 1 if operand 0 holds. Else the kernel stops with failure `number`; the rest are its
             ///< sizes.
  // In kernels only.
  Read,  ///< An element of the tensor `name`; the operands are its subscripts. In a user's kernel,
         ///< `number` says where it was written.
  // In loops only.
  Variable,  ///< The current value of the variable `name`.
  Load,    ///< From the buffer `name` at offset operand 0, its lanes `dim` apart, under the mask in operand 1
           ///< if any.
  Splat,   ///< Operand 0 in every lane.
  Ramp,    ///< The lane numbers: 0, 1, 2...
  Across,  ///< The lanes of operand 0, combined pairwise by `op`.
  Shuffle,  ///< The lanes `picks` of operands 0 and 1 laid end to end. A scalar one within Lanes picks among
            ///< those lanes.
};

struct ExprNode;

/// An immutable expression. Subexpressions are shared, and a shared one is evaluated once.
class Expr {
 public:
  Expr() = default;
  explicit Expr(ExprNode node);
  /// The i64 value of a Dim.
  Expr(const Dim& dim);  // NOLINT(google-explicit-constructor)

  const ExprNode* operator->() const { return node_.get(); }
  const ExprNode* get() const { return node_.get(); }
  explicit operator bool() const { return node_ != nullptr; }

 private:
  std::shared_ptr<const ExprNode> node_;
};

struct ExprNode {
  ExprKind kind = ExprKind::Constant;
  DType dtype = DType::I64;
  int lanes = 1;
  std::vector<Expr> operands = {};

  ScalarOp op = ScalarOp::Add;
  Scalar value = {};
  Dim dim = {};
  std::string name = {};
  int number = 0;
  std::vector<int> picks = {};
};

Expr literal(Scalar value, DType dtype);
/// `value`, converted to `dtype`.
Expr literal(double value, DType dtype);
Expr truth(bool value);
/// The value of a literal, or of a splat of one.
std::optional<Scalar> as_literal(const Expr& expr);
bool is_true(const Expr& expr);
bool is_false(const Expr& expr);
/// The Dim that an Index expression holds, or null.
const Dim* as_dim(const Expr& expr);

/// Builds `op`, folding literals and the comparisons that bounds decide. `stated` is the target of a cast.
/// Scalar operands are splatted to match vector ones.
Expr operation(ScalarOp op, std::vector<Expr> operands, DType stated = DType::Bool);
Expr cast(const Expr& value, DType dtype);
Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false);
Expr guard(const Expr& condition, const Expr& if_true, const Expr& if_false);
Expr checked(const Expr& condition, const Expr& value, int failure, const std::vector<Expr>& sizes);
Expr read(std::string tensor, DType dtype, std::vector<Expr> subscripts);
Expr splat(const Expr& value, int lanes);

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
Expr operator/(const Expr& a, const Expr& b);
Expr equal(const Expr& a, const Expr& b);
Expr less(const Expr& a, const Expr& b);
Expr less_equal(const Expr& a, const Expr& b);
Expr both(const Expr& a, const Expr& b);
Expr negation(const Expr& condition);
/// `0 <= position < extent`.
Expr in_range(const Expr& position, const Dim& extent);

std::vector<Expr> to_exprs(const std::vector<Dim>& dims);
/// The Dims of `exprs`, if every one is an Index.
std::optional<std::vector<Dim>> to_dims(const std::vector<Expr>& exprs);

/// `expr` with other operands, simplified again.
Expr with_operands(const Expr& expr, std::vector<Expr> operands);
/// Calls `visitor` once on each distinct subexpression, operands first.
void visit(const Expr& expr, const std::function<void(const Expr&)>& visitor);
bool contains(const Expr& expr, const std::function<bool(const Expr&)>& predicate);
/// Rebuilds bottom-up, keeping what was shared shared. `rule` sees each node with its operands already
/// rebuilt.
Expr transform(const Expr& expr, const std::function<Expr(const Expr&)>& rule);
Expr substitute(const Expr& expr, const DimMap<Dim>& replacements);
bool depends_on(const Expr& expr, const Symbol& symbol);
void collect_symbols(const Expr& expr, DimSet& symbols);
/// `expr` with equal subexpressions made one.
Expr share_repeats(const Expr& expr);
/// The summed cost of the distinct operations in `expr`.
int cost_of(const Expr& expr);

}  // namespace supple

// One statement as primitives.
#include <algorithm>
#include <unordered_map>

#include "language/forms.h"
#include "language/parts.h"
#include "ops/basic.h"
#include "ops/einsum.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace supple::language {
namespace {

/// For each axis of a statement, whether something varies along it.
using Axes = std::vector<bool>;

void collect_factors(const Expr& expr, std::vector<Expr>& factors) {
  constexpr size_t kMostFactors = 16;
  if (expr->kind != ExprKind::Apply || expr->op != ScalarOp::Mul || factors.size() > kMostFactors)
    return factors.push_back(expr);
  for (const Expr& operand : expr->operands) collect_factors(operand, factors);
}

/// Values have an axis for each subscript of the target, and then one for each reduced index. Where a value
/// does not vary, its size is 1.
class StatementLowering {
 public:
  StatementLowering(const Statement& statement, Site& site) : statement_(statement), site_(site) {
    for (const Expr& subscript : statement.subscripts)
      axes_.push_back(Symbol::from(subscript->dim).value_or(Symbol::index("i", 1)));
    axes_.insert(axes_.end(), statement.reduced.begin(), statement.reduced.end());
  }

  Value run() {
    const Axes all(axes_.size(), true);
    const Shape shape = site_.bind(site_.definition.kernel.type_of(statement_.target).shape);
    const Expr& term = statement_.value;
    // Only if a tensor is as large as the terms is it harmless that fusion might store them.
    if (statement_.reduced.empty() || has_read_along(term, all)) {
      const Value terms = ops::broadcast_to(value_of(term), shape_along(all));
      const Integers reduced = ops::axis_range(std::ssize(shape), std::ssize(axes_));
      return ops::reshape(reduced.empty() ? terms : ops::reduce(*statement_.reduction, terms, reduced),
                          shape);
    }
    const Value product = statement_.reduction == ScalarOp::Add ? matrix_product() : Value();
    if (product) return ops::broadcast_to(product, shape);
    return site_.add<primitives::Fold>(
        kernel_for(statement_, site_.definition.kernel.type_of(statement_.target).shape));
  }

 private:
  Axes axes_of(const Expr& expr) const {
    DimSet symbols;
    collect_symbols(expr, symbols);
    Axes along;
    for (const Symbol& index : axes_) along.push_back(symbols.contains(index));
    return along;
  }

  Shape shape_along(const Axes& along) const {
    Shape shape;
    for (size_t axis = 0; axis < axes_.size(); ++axis)
      shape.push_back(along[axis] ? site_.bind(axes_[axis].extent()) : 1);
    return shape;
  }

  /// A read as a slice, and for each of the tensor's axes the statement's axis that it becomes, or -1.
  struct View {
    primitives::Slice slice;
    Integers axes;
  };

  /// Nothing unless the slice lies inside the tensor, even when the statement has no points.
  std::optional<View> as_view(const Expr& element) const {
    const Shape& shape = site_.definition.kernel.type_of(element->name).shape;
    const Facts& facts = site_.definition.facts;
    View view;
    for (size_t position = 0; position < shape.size(); ++position) {
      const Expr& subscript = element->operands[position];
      const Axes along = axes_of(subscript);
      if (as_dim(subscript) == nullptr || std::ranges::count(along, true) > 1) return std::nullopt;
      const int64_t axis = std::ranges::find(along, true) - along.begin();
      const bool moves = axis < std::ssize(along);
      const int64_t step =
          moves ? stride_of(subscript->dim, axes_[axis]).value_or(0).constant().value_or(0) : 1;
      if (step == 0 || (moves && std::ranges::count(view.axes, axis) > 0)) return std::nullopt;
      const Dim start = moves ? subscript->dim - axes_[axis] * step : subscript->dim;
      const Dim count = moves ? axes_[axis].extent() : 1;
      const Dim last = start + (count - 1) * step;
      if (!facts.at_most(0, step > 0 ? start : last) ||
          !facts.at_most((step > 0 ? last : start) + 1, shape[position]))
        return std::nullopt;
      view.slice.starts.push_back(site_.bind(start));
      view.slice.steps.push_back(step);
      view.slice.shape.push_back(site_.bind(count));
      view.axes.push_back(moves ? axis : -1);
    }
    return view;
  }

  bool has_read_along(const Expr& expr, const Axes& along) const {
    return contains(expr, [&](const Expr& part) {
      if (part->kind != ExprKind::Read || !as_view(part)) return false;
      const Axes own = axes_of(part);
      for (size_t axis = 0; axis < axes_.size(); ++axis) {
        if (along[axis] && !own[axis] && axes_[axis].extent() != 1) return false;
      }
      return true;
    });
  }

  /// Whether it may be computed at points where the statement would not.
  bool is_harmless(const Expr& expr) const {
    return !contains(expr, [&](const Expr& part) {
      return part->kind == ExprKind::Check || (part->kind == ExprKind::Read && !as_view(part));
    });
  }

  Value viewed(const Expr& element, const View& view) {
    Value x = site_.value_of(element->name);
    const auto is_one = [](int64_t step) { return step == 1; };
    if (view.slice.shape != x.shape() || !std::ranges::all_of(view.slice.steps, is_one))
      x = site_.graph.add(view.slice, {x});
    Integers order = ops::axis_range(0, x.rank());
    std::ranges::stable_sort(order, {}, [&](int64_t position) { return view.axes[position]; });
    return ops::reshape(ops::transpose(x, order), shape_along(axes_of(element)));
  }

  Kernel kernel_for(Statement statement, const Shape& shape) const {
    // The target may be among the tensors that it reads.
    do statement.target += "_new";
    while (site_.definition.kernel.find(statement.target) != nullptr);
    return {site_.definition.kernel.name,
            {},
            {{statement.target, {statement.value->dtype, shape}}},
            {},
            {statement},
            {}};
  }

  Value formula(const Expr& expr, const Axes& along) {
    Statement statement{statement_.target, {}, expr};
    Shape shape;
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      if (along[axis]) statement.indices.push_back(axes_[axis]);
      statement.subscripts.emplace_back(along[axis] ? Dim(axes_[axis]) : Dim(0));
      shape.push_back(along[axis] ? axes_[axis].extent() : 1);
    }
    return site_.add<primitives::Formula>(kernel_for(statement, shape));
  }

  Value value_of(const Expr& expr) {
    if (const auto found = known_.find(expr.get()); found != known_.end()) return found->second;
    const Value value = compute(expr);
    return known_[expr.get()] = value;
  }

  Value compute(const Expr& expr) {
    Graph& graph = site_.graph;
    const Axes all(axes_.size(), true);
    if (expr->kind == ExprKind::Constant)
      return ops::constant(graph, Tensor::of(expr->dtype, {}, {expr->value}));
    if (expr->kind == ExprKind::Index) {
      const Axes along = axes_of(expr);
      return std::ranges::count(along, true) > 0 ? formula(expr, along)
                                                 : ops::sizes(graph, {}, {site_.bind(expr->dim)});
    }
    if (expr->kind == ExprKind::Read) {
      const std::optional<View> view = as_view(expr);
      return view ? viewed(expr, *view) : formula(expr, all);
    }
    // A test of indices costs less than reading its result.
    const bool tests_indices = expr->dtype == DType::Bool && to_dims(expr->operands) && !statement_.reduction;
    if (expr->kind == ExprKind::Check || tests_indices ||
        (expr->kind == ExprKind::Guard && !is_harmless(expr)))
      return formula(expr, all);
    std::vector<Value> operands;
    for (const Expr& operand : expr->operands) operands.push_back(value_of(operand));
    if (expr->kind == ExprKind::Guard) return ops::elementwise(ScalarOp::Select, operands);
    if (info(expr->op).result != ScalarOpInfo::Result::Stated) return ops::elementwise(expr->op, operands);
    return graph.add(primitives::Elementwise(expr->op, expr->dtype), operands);
  }

  /// Null unless the factors that vary along the last axis of the result make one matrix, and the others
  /// another.
  Value matrix_product() {
    const size_t rank = statement_.subscripts.size();
    if (rank == 0 || !is_harmless(statement_.value)) return {};
    std::vector<Expr> factors;
    collect_factors(statement_.value, factors);
    std::array<Expr, 2> sides;
    for (const Expr& factor : factors) {
      Expr& side = sides[depends_on(factor, axes_[rank - 1]) ? 1 : 0];
      side = side ? side * factor : factor;
    }
    if (!sides[0] || !sides[1]) return {};
    const Axes used = axes_of(statement_.value);
    if (std::find(used.begin() + static_cast<int64_t>(rank), used.end(), false) != used.end()) return {};
    const auto letters = [](const Axes& along, size_t count) {
      std::string text;
      for (size_t axis = 0; axis < count; ++axis)
        text += along[axis] ? std::string(1, static_cast<char>('a' + axis)) : "";
      return text;
    };
    std::vector<Value> operands;
    for (const Expr& side : sides) {
      const Axes along = axes_of(side);
      if (axes_.size() > 'z' - 'a' || !has_read_along(side, along)) return {};
      Shape shape;
      for (const char letter : letters(along, along.size()))
        shape.push_back(site_.bind(axes_[letter - 'a'].extent()));
      operands.push_back(ops::reshape(ops::broadcast_to(value_of(side), shape_along(along)), shape));
    }
    const Value product =
        ops::einsum(letters(axes_of(sides[0]), axes_.size()) + "," +
                        letters(axes_of(sides[1]), axes_.size()) + "->" + letters(used, rank),
                    operands);
    Shape shape = shape_along(used);
    shape.resize(rank);
    return ops::reshape(product, shape);
  }

  const Statement& statement_;
  Site& site_;
  std::vector<Symbol> axes_;
  /// The statement keeps these alive. The products of `matrix_product` live as long as it uses this.
  std::unordered_map<const ExprNode*, Value> known_;
};

}  // namespace

Value lower_statement(const Statement& statement, Site& site) {
  return StatementLowering(statement, site).run();
}

}  // namespace supple::language

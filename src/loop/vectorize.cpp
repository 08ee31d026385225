#include "loop/vectorize.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "shape/bounds.h"

namespace supple::loop {
namespace {

/// Where a vector of elements lies: `stride` apart from a scalar offset, or at a vector of offsets.
struct Address {
  Expr offset;
  Dim stride = 1;
};

/// Widens the expressions of one Lanes statement. What does not depend on the lane stays scalar.
class Widener {
 public:
  Widener(Symbol lane, int width, const std::set<std::string>& per_lane)
      : lane_(std::move(lane)),
        width_(width),
        per_lane_(per_lane),
        mask_(first_lanes(lane_.extent(), width)) {}

  Block widen(const Block& block) {
    Block result;
    for (Stmt stmt : block) {
      known_.clear();
      if (stmt.kind == StmtKind::Assign) {
        widen_assignment(stmt);
      } else if (stmt.kind == StmtKind::Store) {
        const Address address = address_of(stmt.offset);
        stmt.value = splat(widen(stmt.value), width_);
        stmt.offset = address.offset;
        stmt.stride = address.stride;
        stmt.condition = mask_;
      } else if (stmt.kind == StmtKind::Prefetch) {
        stmt.offset = substitute(stmt.offset, {{lane_, 0}});
      } else {
        for (const Expr& expr : {stmt.value, stmt.offset, stmt.condition}) {
          SUPPLE_CHECK(!expr || widen(expr)->lanes == 1, "control flow depends on the lane");
        }
        stmt.body = widen(stmt.body);
        stmt.otherwise = widen(stmt.otherwise);
      }
      result.push_back(std::move(stmt));
    }
    return result;
  }

 private:
  void widen_assignment(Stmt& stmt) {
    const bool updates = contains(stmt.value, [&](const Expr& part) { return part->name == stmt.name; });
    stmt.value = splat(widen(stmt.value), width_);
    if (mask_ && updates)
      stmt.value = select(mask_, stmt.value, variable(stmt.name, stmt.value->dtype, width_));
  }

  Expr widen(const Expr& expr) {
    if (const auto found = known_.find(expr.get()); found != known_.end()) return found->second.second;
    Expr result = compute(expr);
    known_.emplace(expr.get(), std::pair(expr, result));
    return result;
  }

  Expr compute(const Expr& expr) {
    switch (expr->kind) {
      case ExprKind::Index: return widen_dim(expr->dim);
      case ExprKind::Variable:
        return per_lane_.contains(expr->name) ? variable(expr->name, expr->dtype, width_) : expr;
      case ExprKind::Load: return widen_load(expr);
      case ExprKind::Guard: return widen_guard(expr);
      default: break;
    }
    if (const Expr comparison = widen_lane_comparison(expr)) return comparison;
    std::vector<Expr> operands;
    for (const Expr& operand : expr->operands) operands.push_back(widen(operand));
    if (expr->kind == ExprKind::Shuffle)
      return shuffle(splat(operands[0], width_), splat(operands[1], width_), expr->picks);
    if (expr->kind == ExprKind::Check && mask_ && (guarded_ || operands[0]->lanes > 1)) {
      operands[0] = operation(ScalarOp::Or, {operands[0], negation(mask_)});
    }
    return with_operands(expr, std::move(operands));
  }

  /// A bound on the lane, as padding has, compares lane numbers in 32 bits: half the work of comparing
  /// indices.
  Expr widen_lane_comparison(const Expr& expr) const {
    if (expr->kind != ExprKind::Apply || (expr->op != ScalarOp::Less && expr->op != ScalarOp::LessEqual))
      return {};
    const std::optional<std::vector<Dim>> sides = to_dims(expr->operands);
    const auto is_moderate = [](const Dim& side) { return side.constant_term() / INT32_MAX == 0; };
    if (!sides || !std::ranges::all_of(*sides, is_moderate)) return {};
    const Dim slack = sides->back() - sides->front() - (expr->op == ScalarOp::Less ? 1 : 0);
    const std::optional<Dim> stride = stride_of(slack, lane_);
    if (stride != Dim(1) && stride != Dim(-1)) return {};
    const Dim first = substitute(slack, {{lane_, 0}});
    const Expr below = first_lanes(stride == Dim(1) ? -first : first + 1, width_);
    const Expr mask = below ? below : splat(truth(true), width_);
    return stride == Dim(1) ? negation(mask) : mask;
  }

  Expr widen_dim(const Dim& dim) {
    if (!depends_on(dim, lane_)) return dim;
    std::vector<Term> uniform;
    Expr varying;
    for (const Term& term : dim.terms()) {
      Dim scale = term.coefficient;
      Expr value;
      for (const AtomPointer& factor : term.factors) {
        if (!depends_on(Dim(factor), lane_)) {
          scale = scale * Dim(factor);
        } else {
          value = value ? value * widen_atom(*factor) : widen_atom(*factor);
        }
      }
      if (!value) {
        uniform.push_back(term);
      } else {
        varying = varying ? varying + value * Expr(scale) : value * Expr(scale);
      }
    }
    return varying + Expr(Dim(dim.constant_term(), uniform));
  }

  Expr widen_atom(const Atom& atom) {
    if (atom.kind == Atom::Kind::Symbol) return ramp(width_, DType::I64);
    SUPPLE_CHECK(atom.kind != Atom::Kind::Broadcast, "a broadcast size depends on the lane");
    const Expr a = widen_dim(atom.arguments[0]);
    const Expr b = widen_dim(atom.arguments[1]);
    if (atom.kind != Atom::Kind::FloorDiv)
      return operation(atom.kind == Atom::Kind::Min ? ScalarOp::Min : ScalarOp::Max, {a, b});
    if (is_nonnegative(atom.arguments[0])) return cast(cast(a, DType::U64) / cast(b, DType::U64), DType::I64);
    return select(less(a, Dim(0)), a - b + Expr(Dim(1)), a) / b;
  }

  Address address_of(const Expr& offset) {
    // An offset is an Index, or data plus an Index.
    const bool indirect = offset->kind == ExprKind::Apply && offset->op == ScalarOp::Add;
    const Dim* direct = as_dim(indirect ? offset->operands[1] : offset);
    const std::optional<Dim> stride = direct != nullptr ? stride_of(*direct, lane_) : std::nullopt;
    if (stride) {
      const Expr first = *direct - *stride * lane_;
      if (!indirect) return {first, *stride};
      if (const Expr data = widen(offset->operands[0]); data->lanes == 1) return {data + first, *stride};
    }
    const Expr offsets = widen(offset);
    return {offsets, offsets->lanes == 1 ? 0 : 1};
  }

  Expr widen_load(const Expr& expr) {
    const Address address = address_of(expr->operands[0]);
    // Under a guard, even one element may be out of bounds when no lane wants it.
    if (address.stride == 0 && !guarded_) return load(expr->name, expr->dtype, address.offset);
    return load_vector(expr->name, expr->dtype, address.offset, width_, address.stride, mask_);
  }

  Expr widen_guard(const Expr& expr) {
    const Expr condition = widen(expr->operands[0]);
    if (condition->lanes == 1) return guard(condition, widen(expr->operands[1]), widen(expr->operands[2]));
    const auto side = [&](const Expr& chosen, const Expr& value) {
      Widener inner(lane_, width_, per_lane_);
      inner.mask_ = mask_ ? both(mask_, chosen) : chosen;
      inner.guarded_ = true;
      return inner.widen(value);
    };
    return select(condition, side(condition, expr->operands[1]),
                  side(negation(condition), expr->operands[2]));
  }

  Symbol lane_;
  int width_;
  const std::set<std::string>& per_lane_;
  /// The lanes that count, or null for all.
  Expr mask_;
  /// Whether the mask may be empty.
  bool guarded_ = false;
  /// The original is kept so that its address cannot be reused.
  std::unordered_map<const ExprNode*, std::pair<Expr, Expr>> known_;
};

Block vectorize(const Block& block, const std::set<std::string>& per_lane) {
  Block result;
  for (const Stmt& stmt : block) {
    if (stmt.kind == StmtKind::Lanes) {
      const Block widened = Widener(Symbol::from(stmt.symbol).value(), stmt.width, per_lane).widen(stmt.body);
      result.insert(result.end(), widened.begin(), widened.end());
    } else {
      result.push_back(stmt);
      result.back().body = vectorize(stmt.body, per_lane);
      result.back().otherwise = vectorize(stmt.otherwise, per_lane);
    }
  }
  return result;
}

}  // namespace

void vectorize(Function& function) {
  std::set<std::string> per_lane;
  visit(function.body, [&](const Stmt& outer) {
    if (outer.kind != StmtKind::Lanes) return;
    visit(outer.body, [&](const Stmt& stmt) {
      if (stmt.kind == StmtKind::Assign) per_lane.insert(stmt.name);
    });
  });
  function.body = vectorize(function.body, per_lane);
}

}  // namespace supple::loop

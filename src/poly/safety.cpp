#include "poly/safety.h"

#include <algorithm>

#include "poly/model.h"
#include "shape/bounds.h"

namespace supple::poly {
namespace {

using enum Fault::Kind;

/// A fault that every size from this one on has is certain.
constexpr int64_t kLargeSize = int64_t{1} << 24;

/// Turns isl's test of the parameters into arithmetic.
class Translator {
 public:
  explicit Translator(const Model& model) : model_(model) {}

  /// A number that is negative exactly where the condition is false.
  Dim truth(const isl::ast_expr& expr) const {
    if (!expr.isa<isl::ast_expr_op>()) return number(expr) - 1;
    const auto op = expr.as<isl::ast_expr_op>();
    switch (isl_ast_expr_op_get_type(op.get())) {
      case isl_ast_expr_op_and:
      case isl_ast_expr_op_and_then: return min(truth(op.arg(0)), truth(op.arg(1)));
      case isl_ast_expr_op_or:
      case isl_ast_expr_op_or_else: return max(truth(op.arg(0)), truth(op.arg(1)));
      default: break;
    }
    Dim rise = number(op.arg(1)) - number(op.arg(0));
    switch (isl_ast_expr_op_get_type(op.get())) {
      case isl_ast_expr_op_eq: return min(rise, -rise);
      case isl_ast_expr_op_le: return rise;
      case isl_ast_expr_op_lt: return rise - 1;
      case isl_ast_expr_op_ge: return -rise;
      case isl_ast_expr_op_gt: return -rise - 1;
      default: throw isl::exception("a condition");
    }
  }

 private:
  Dim number(const isl::ast_expr& expr) const {
    if (expr.isa<isl::ast_expr_int>()) return to_integer(expr.as<isl::ast_expr_int>().val());
    if (expr.isa<isl::ast_expr_id>()) return model_.parameters().at(expr.as<isl::ast_expr_id>().id().name());
    const auto op = expr.as<isl::ast_expr_op>();
    const Dim first = number(op.arg(0));
    switch (isl_ast_expr_op_get_type(op.get())) {
      case isl_ast_expr_op_minus: return -first;
      case isl_ast_expr_op_add: return first + number(op.arg(1));
      case isl_ast_expr_op_sub: return first - number(op.arg(1));
      case isl_ast_expr_op_mul: return first * number(op.arg(1));
      case isl_ast_expr_op_div:
      case isl_ast_expr_op_fdiv_q:
      case isl_ast_expr_op_pdiv_q: return floor_div(first, number(op.arg(1)));
      case isl_ast_expr_op_pdiv_r:
      case isl_ast_expr_op_zdiv_r: return mod(first, number(op.arg(1)));
      default: throw isl::exception("a number");
    }
  }

  const Model& model_;
};

/// Whether every large value of the parameters is among `sizes`.
bool holds_all_large(Model& model, const isl::set& sizes) {
  const Scope none = model.scope_of({}, "none");
  isl::set large = model.sizes();
  for (const auto& [name, dim] : model.parameters()) {
    // Nothing ties a product to its factors, so its values may be impossible ones.
    const int position = isl_set_find_dim_by_name(sizes.get(), isl_dim_param, name.c_str());
    if (position < 0 || isl_set_involves_dims(sizes.get(), isl_dim_param, position, 1) == isl_bool_false)
      continue;
    if (!Symbol::from(dim)) return false;
    const Expr is_large = less_equal(Dim(std::min(kLargeSize, interval_of(dim).high)), dim);
    large = large.intersect(model.where(is_large, true, none).value.params());
  }
  return !large.is_empty() && large.is_subset(sizes);
}

/// `points` are those at which something goes wrong.
Fault judge(Model& model, const Cover<isl::set>& points, std::span<const Symbol> indices) {
  const isl::set possible = points.value.intersect_params(model.sizes());
  if (possible.is_empty()) return {Never};
  if (!points.is_exact) return {Unknown};
  const isl::set sizes = possible.params().gist(model.sizes()).coalesce();
  if (holds_all_large(model, sizes)) return {Certain, -1, model.witness(possible, indices)};
  const isl::ast_expr test = isl::manage(isl_ast_build_expr_from_set(
      isl::ast_build::from_context(isl::set::universe(sizes.space())).get(), sizes.copy()));
  return {AtSomeSizes, -Translator(model).truth(test) - 1};
}

}  // namespace

struct Safety::State {
  const Kernel& kernel;
  Model model;
  Statements nest = {};
  /// What finished nests have certainly written, and the tensors of which they may have written more.
  std::map<std::string, isl::set> written = {};
  std::set<std::string> vague = {};
  bool has_given_up = false;

  Fault attempt(const std::function<Fault()>& analysis) {
    try {
      return analysis();
    } catch (const isl::exception&) {
      has_given_up = true;
      return {Unknown};
    }
  }

  Cover<isl::set> points_of(const Access& access, const Scope& scope) {
    Cover<isl::set> points = model.domain(scope);
    for (const auto& [condition, holds] : access.conditions) {
      const Cover<isl::set> chosen = model.where(condition, holds, scope);
      points = {points.value.intersect(chosen.value), points.is_exact && chosen.is_exact};
    }
    return points;
  }

  /// A reduction writes even where it has no terms.
  Scope writer_scope(size_t statement) const {
    Statement writer = nest[statement];
    writer.reduced.clear();
    return model.scope_of(writer.loops(), "W");
  }
};

Safety::Safety(const Kernel& kernel, const Facts& facts)
    : state_(new State{kernel, Model(facts.requirements().size())}) {
  state_->attempt([&] {
    for (const Requirement& requirement : facts.requirements()) {
      state_->model.assume_nonnegative(requirement.value);
      if (requirement.kind == Requirement::Kind::Zero) state_->model.assume_nonnegative(-requirement.value);
    }
    return Fault();
  });
}

Safety::~Safety() = default;

bool Safety::has_given_up() const { return state_->has_given_up; }

void Safety::enter(Statements nest) {
  state_->nest = nest;
  state_->model.renew_quota(nest.size());
}

Fault Safety::is_outside(size_t statement, const Access& access, size_t axis, bool is_write) {
  const Expr& subscript = access.element->operands[axis];
  if (as_dim(subscript) == nullptr) return {Unknown};
  return state_->attempt([&] {
    Model& model = state_->model;
    const Scope scope =
        is_write ? state_->writer_scope(statement) : model.scope_of(state_->nest[statement], statement);
    // These are built as nodes, since folding would trust the bounds of indices that have no points.
    const auto below = [](const Expr& a, const Expr& b) {
      return Expr({.kind = ExprKind::Apply, .dtype = DType::Bool, .operands = {a, b}, .op = ScalarOp::Less});
    };
    const Dim size = state_->kernel.type_of(access.element->name).shape[axis];
    const Cover<isl::set> points = state_->points_of(access, scope);
    const Cover<isl::set> before = model.where(below(subscript, Dim(0)), true, scope);
    const Cover<isl::set> after = model.where(below(subscript, size), false, scope);
    return judge(model,
                 {points.value.intersect(before.value.unite(after.value)), points.is_exact && after.is_exact},
                 scope.indices);
  });
}

Fault Safety::is_unwritten(size_t statement, const Access& access) {
  return state_->attempt([&] {
    Model& model = state_->model;
    const Statements nest = state_->nest;
    const std::string& tensor = access.element->name;
    const Scope scope = model.scope_of(nest[statement], statement);
    auto [reads, is_exact] = model.access(access.element, state_->points_of(access, scope), scope);
    isl::set missing = model.elements(tensor, state_->kernel.type_of(tensor).shape);
    if (state_->written.contains(tensor)) missing = missing.subtract(state_->written.at(tensor));
    reads = reads.intersect_range(missing);
    is_exact &= !state_->vague.contains(tensor);
    for (size_t other = 0; other < nest.size() && !reads.is_empty(); ++other) {
      if (nest[other].target != tensor) continue;
      const Scope writer = state_->writer_scope(other);
      const Cover<isl::map> writes = model.access(nest[other].written(), model.domain(writer), writer);
      is_exact &= writes.is_exact;
      if (!writes.is_exact) continue;
      const isl::map earlier =
          Model::precedes(writer, scope, shared_depth(nest[other], nest[statement]), other < statement);
      reads = reads.subtract(earlier.reverse().apply_range(writes.value)).coalesce();
    }
    return judge(model, {reads.domain(), is_exact}, scope.indices);
  });
}

void Safety::leave() {
  Model& model = state_->model;
  model.renew_quota(state_->nest.size());
  for (size_t statement = 0; statement < state_->nest.size(); ++statement) {
    const std::string& tensor = state_->nest[statement].target;
    const Fault outcome = state_->attempt([&] {
      const Scope scope = state_->writer_scope(statement);
      const Cover<isl::map> writes =
          model.access(state_->nest[statement].written(), model.domain(scope), scope);
      if (!writes.is_exact) return Fault{Unknown};
      const auto [entry, is_new] = state_->written.emplace(tensor, writes.value.range());
      if (!is_new) entry->second = entry->second.unite(writes.value.range()).coalesce();
      return Fault();
    });
    if (outcome.kind == Unknown) state_->vague.insert(tensor);
  }
}

Fault Safety::has_gap(const std::string& tensor, const std::vector<Symbol>& subscripts) {
  Model& model = state_->model;
  model.renew_quota(1);
  return state_->attempt([&] {
    isl::set missing = model.elements(tensor, state_->kernel.type_of(tensor).shape);
    if (state_->written.contains(tensor)) missing = missing.subtract(state_->written.at(tensor));
    return judge(model, {missing, !state_->vague.contains(tensor)}, subscripts);
  });
}

Fault writes_twice(const Statement& statement) {
  Model model(1);
  try {
    Statement writer = statement;
    writer.reduced.clear();
    const Scope scope = model.scope_of(writer, 0);
    const auto [writes, is_exact] = model.access(writer.written(), model.domain(scope), scope);
    const isl::map clashes = writes.apply_range(writes.reverse())
                                 .intersect(Model::pairs(scope, scope, writer.ordered.size(), false))
                                 .subtract(Model::pairs(scope, scope, scope.indices.size(), false));
    return judge(model, {clashes.domain(), is_exact}, scope.indices);
  } catch (const isl::exception&) {
    return {Unknown};
  }
}

}  // namespace supple::poly

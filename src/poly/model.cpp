#include "poly/model.h"

#include <algorithm>

#include "shape/bounds.h"

namespace supple::poly {
namespace {

/// isl's own count of its work, so that a kernel always compiles to the same code.
constexpr size_t kBaseQuota = 200'000;
constexpr size_t kQuotaForEachStatement = 12'000;

isl::pw_aff constant(int64_t value, const isl::space& space) {
  return isl::aff::zero_on_domain(space).add_constant(isl::val(space.ctx(), value));
}

isl::pw_aff coordinate(const isl::space& space, size_t position) {
  return isl::manage(
      isl_pw_aff_var_on_domain(isl_local_space_from_space(space.copy()), isl_dim_set, position));
}

/// `e` for `max(e, 0)`, which bounds a number that is not negative in the same way.
Dim unclamped(const Dim& extent) {
  const Atom* atom = extent.as_atom();
  if (atom == nullptr || atom->kind != Atom::Kind::Max) return extent;
  if (atom->arguments[0] == 0) return atom->arguments[1];
  return atom->arguments[1] == 0 ? atom->arguments[0] : extent;
}

bool varies(const Dim& dim, const Scope& scope) {
  return std::ranges::any_of(scope.indices, [&](const Symbol& index) { return depends_on(dim, index); });
}

}  // namespace

int64_t to_integer(const isl::val& value) {
  if (!value.is_int() || value.abs().gt(int64_t{1} << 62)) throw isl::exception("a fraction");
  return value.num_si();
}

Model::Model(size_t statements) : context_(isl_ctx_alloc(), isl_ctx_free) {
  if (!context_) throw std::bad_alloc();
  isl_options_set_on_error(context_.get(), ISL_ON_ERROR_CONTINUE);
  sizes_ = isl::set::universe(isl::space::unit(context()));
  renew_quota(statements);
}

void Model::renew_quota(size_t statements) {
  isl_ctx_reset_error(context_.get());
  isl_ctx_reset_operations(context_.get());
  isl_ctx_set_max_operations(context_.get(), kBaseQuota + (kQuotaForEachStatement * statements));
}

Scope Model::scope_of(const Statement& statement, size_t number) const {
  return scope_of(statement.loops(), "S" + std::to_string(number));
}

Scope Model::scope_of(std::vector<Symbol> indices, const std::string& name) const {
  return {isl::space::unit(context()).add_named_tuple(name, indices.size()), std::move(indices)};
}

isl::space Model::tensor_space(const std::string& tensor, size_t rank) {
  const size_t number = tensors_.emplace(tensor, tensors_.size()).first->second;
  return isl::space::unit(context()).add_named_tuple("T" + std::to_string(number), rank);
}

isl::pw_aff Model::parameter(const Dim& dim, const Scope& scope) {
  const auto [entry, is_new] = names_.emplace(dim, "p" + std::to_string(names_.size()));
  const isl::id name(context(), entry->second);
  if (is_new) {
    parameters_.emplace(entry->second, dim);
    const Interval range = interval_of(dim);
    const std::optional<Symbol> symbol = Symbol::from(dim);
    if (range.low != INT64_MIN) assume_nonnegative(dim - range.low);
    if (symbol && symbol->as_atom()->upper) assume_nonnegative(unclamped(symbol->extent()) - 1 - dim);
  }
  return scope.space.add_param(name).param_aff_on_domain(name);
}

void Model::assume_nonnegative(const Dim& dim) {
  const Scope none = scope_of({}, "none");
  if (const std::optional<isl::pw_aff> value = affine(dim, none))
    sizes_ = sizes_.intersect(value->ge_set(constant(0, none.space)).params()).coalesce();
}

std::optional<isl::pw_aff> Model::affine(const AtomPointer& atom, const Scope& scope) {
  const Dim whole(atom);
  if (const auto index = std::ranges::find(scope.indices, whole); index != scope.indices.end())
    return coordinate(scope.space, index - scope.indices.begin());
  const bool divides = atom->kind == Atom::Kind::FloorDiv && atom->arguments[1].is_constant();
  if (!divides && atom->kind != Atom::Kind::Min && atom->kind != Atom::Kind::Max)
    return varies(whole, scope) ? std::nullopt : std::optional(parameter(whole, scope));
  const std::optional<isl::pw_aff> a = affine(atom->arguments[0], scope);
  const std::optional<isl::pw_aff> b = affine(atom->arguments[1], scope);
  if (!a || !b) return std::nullopt;
  if (divides) return a->scale_down(atom->arguments[1].constant_term()).floor();
  return atom->kind == Atom::Kind::Min ? a->min(*b) : a->max(*b);
}

std::optional<isl::pw_aff> Model::affine(const Dim& dim, const Scope& scope) {
  isl::pw_aff sum = constant(dim.constant_term(), scope.space);
  for (const Term& term : dim.terms()) {
    std::optional<isl::pw_aff> value;
    if (term.factors.size() == 1) {
      value = affine(term.factors[0], scope);
    } else if (const Dim product(0, {{1, term.factors}}); !varies(product, scope)) {
      value = parameter(product, scope);
    }
    if (!value) return std::nullopt;
    sum = sum.add(value->scale(term.coefficient));
  }
  return sum;
}

Cover<isl::set> Model::domain(const Scope& scope) {
  Cover<isl::set> points{isl::set::universe(scope.space)};
  for (size_t position = 0; position < scope.indices.size(); ++position) {
    const isl::pw_aff index = coordinate(scope.space, position);
    points.value = points.value.intersect(index.ge_set(constant(0, scope.space)));
    const std::optional<isl::pw_aff> extent = affine(unclamped(scope.indices[position].extent()), scope);
    if (extent) points.value = points.value.intersect(index.lt_set(*extent)).coalesce();
    points.is_exact &= extent.has_value();
  }
  return points;
}

Cover<isl::set> Model::where(const Expr& condition, bool holds, const Scope& scope) {
  Cover<isl::set> unknown{isl::set::universe(scope.space), false};
  if (!condition || condition->kind != ExprKind::Apply) return unknown;
  const std::vector<Expr>& operands = condition->operands;
  if (condition->op == ScalarOp::Not) return where(operands[0], !holds, scope);
  if (condition->op == ScalarOp::And || condition->op == ScalarOp::Or) {
    const Cover<isl::set> a = where(operands[0], holds, scope);
    const Cover<isl::set> b = where(operands[1], holds, scope);
    const bool needs_both = holds == (condition->op == ScalarOp::And);
    return {(needs_both ? a.value.intersect(b.value) : a.value.unite(b.value)).coalesce(),
            a.is_exact && b.is_exact};
  }
  const std::optional<std::vector<Dim>> sides = to_dims(operands);
  if (!sides || info(condition->op).result != ScalarOpInfo::Result::Bool) return unknown;
  const std::optional<isl::pw_aff> a = affine(sides->front(), scope);
  const std::optional<isl::pw_aff> b = affine(sides->back(), scope);
  if (!a || !b) return unknown;
  if (condition->op == ScalarOp::Equal) return {holds ? a->eq_set(*b) : a->ne_set(*b)};
  if (condition->op == ScalarOp::Less) return {holds ? a->lt_set(*b) : a->ge_set(*b)};
  return {holds ? a->le_set(*b) : a->gt_set(*b)};
}

Cover<isl::map> Model::access(const Expr& element, const Cover<isl::set>& points, const Scope& scope) {
  Cover<isl::map> result{isl::manage(isl_map_from_domain(points.value.copy())), points.is_exact};
  for (const Expr& subscript : element->operands) {
    const Dim* dim = as_dim(subscript);
    const std::optional<isl::pw_aff> value = dim != nullptr ? affine(*dim, scope) : std::nullopt;
    result.is_exact &= value.has_value();
    result.value =
        isl::manage(value ? isl_map_flat_range_product(result.value.release(), value->as_map().release())
                          : isl_map_add_dims(result.value.release(), isl_dim_out, 1));
  }
  const isl::space space = tensor_space(element->name, element->operands.size());
  result.value = result.value.set_range_tuple(isl::manage(isl_space_get_tuple_id(space.get(), isl_dim_set)));
  return result;
}

isl::set Model::elements(const std::string& tensor, const Shape& shape) {
  Scope scope{tensor_space(tensor, shape.size()), {}};
  for (const Dim& size : shape) scope.indices.push_back(Symbol::index("element", size));
  return domain(scope).value;
}

isl::map Model::pairs(const Scope& first, const Scope& second, size_t depth, bool is_earlier) {
  isl_map* map =
      isl_map_universe(isl_space_map_from_domain_and_range(first.space.copy(), second.space.copy()));
  const auto last = static_cast<int>(depth);
  for (int loop = 0; loop < last; ++loop) map = isl_map_equate(map, isl_dim_in, loop, isl_dim_out, loop);
  return isl::manage(is_earlier ? isl_map_order_lt(map, isl_dim_in, last, isl_dim_out, last) : map);
}

isl::map Model::precedes(const Scope& first, const Scope& second, size_t shared, bool is_written_first) {
  isl::map order = pairs(first, second, shared, false);
  if (!is_written_first) order = isl::map::empty(order.space());
  for (size_t depth = 0; depth < shared; ++depth) order = order.unite(pairs(first, second, depth, true));
  return order;
}

DimMap<Dim> Model::witness(const isl::set& points, std::span<const Symbol> indices) const {
  isl::set all = points.intersect_params(sizes_).flatten();
  std::vector<Dim> keys;
  for (int i = 0; i < isl_set_dim(all.get(), isl_dim_param); ++i)
    keys.push_back(parameters_.at(isl_set_get_dim_name(all.get(), isl_dim_param, i)));
  const auto count = static_cast<unsigned>(keys.size());
  keys.insert(keys.end(), indices.begin(), indices.end());
  all = isl::manage(isl_set_move_dims(all.release(), isl_dim_set, 0, isl_dim_param, 0, count));
  // A size of 0 is a poor example of a fault that larger sizes have too.
  isl::set positive = all;
  for (unsigned i = 0; i < count; ++i)
    positive = isl::manage(isl_set_lower_bound_si(positive.release(), isl_dim_set, i, 1));
  const isl::multi_val values = (positive.is_empty() ? all : positive).lexmin().sample_point().multi_val();
  DimMap<Dim> result;
  for (int i = 0; i < std::ssize(keys); ++i) result.emplace(keys[i], to_integer(values.at(i)));
  return result;
}

}  // namespace supple::poly

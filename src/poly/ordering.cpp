#include "poly/ordering.h"

#include <algorithm>

#include "poly/model.h"

namespace supple::poly {
namespace {

/// The search solves integer programs, in which one of isl's operations costs as much as the program is
/// large. So their size, as statements times pieces of dependence, is a part of the quota.
constexpr size_t kLargestSearch = 500;
constexpr size_t kMostStatements = 64;
/// With more, the dependences go without the bounds of their loops, which makes the programs much smaller.
constexpr size_t kMostBoundedStatements = 5;

size_t count_pieces(const isl::union_map& relation) {
  size_t pieces = 0;
  relation.foreach_map([&](const isl::map& each) { pieces += each.n_basic_map(); });
  return pieces;
}

class Analysis {
 public:
  explicit Analysis(Statements statements) : model_(statements.size()), statements_(statements) {
    domain_ = isl::union_set::empty(model_.context());
    reads_ = writes_ = certain_writes_ = order_ = isl::union_map::empty(model_.context());
    for (const Statement& statement : statements) {
      targets_.insert(statement.target);
      deepest_ = std::max(deepest_, statement.ordered.size());
    }
    for (size_t number = 0; number < statements.size(); ++number) add(number);
    domain_ = domain_.intersect_params(model_.sizes());
  }

  std::optional<Ordering> run() {
    isl_ctx* context = model_.context().get();
    // Bounds on the coefficients would make a program with no solution, and that is very slow to prove.
    isl_options_set_schedule_maximize_band_depth(context, 1);
    const isl::union_map dependences =
        last_touches(reads_, writes_).unite(last_touches(writes_, writes_.unite(reads_))).coalesce();
    if (count_pieces(dependences) * statements_.size() > kLargestSearch) return evident_ordering(dependences);
    const isl::union_map kept = statements_.size() <= kMostBoundedStatements
                                    ? dependences
                                    : dependences.gist_domain(domain_).gist_range(domain_);
    model_.renew_quota(statements_.size());
    const isl::schedule_node top = isl::schedule_constraints::on_domain(domain_)
                                       .set_context(model_.sizes())
                                       .set_validity(kept)
                                       .set_coincidence(kept)
                                       .set_proximity(kept)
                                       .compute_schedule()
                                       .root()
                                       .child(0);
    model_.renew_quota(statements_.size());
    if (top.isa<isl::schedule_node_sequence>() || top.isa<isl::schedule_node_set>()) return parts_of(top);
    Ordering ordering = in_one_part();
    if (top.isa<isl::schedule_node_band>())
      ordering.axes = axes_of(top.as<isl::schedule_node_band>(), dependences);
    return ordering;
  }

 private:
  void add(size_t number) {
    const Statement& statement = statements_[number];
    const Scope whole = model_.scope_of(statement, number);
    const size_t count = whole.indices.size() - statement.reduced.size();
    const std::string name = "S" + std::to_string(number);
    const Scope& scope = scopes_.emplace_back(
        model_.scope_of({whole.indices.begin(), whole.indices.begin() + static_cast<int64_t>(count)}, name));
    const Cover<isl::set> points = model_.domain(scope);
    domain_ = domain_.unite(points.value);
    const Cover<isl::map> writes = model_.access(statement.written(), points, scope);
    writes_ = writes_.unite(writes.value);
    if (writes.is_exact) certain_writes_ = certain_writes_.unite(writes.value);
    const Cover<isl::set> terms = model_.domain(whole);
    for (const Expr& element : reads_of(statement)) {
      if (!targets_.contains(element->name)) continue;
      isl_map* reads = model_.access(element, terms, whole).value.release();
      reads = isl_map_project_out(reads, isl_dim_in, count, statement.reduced.size());
      reads_ = reads_.unite(isl::manage(reads).set_domain_tuple(name));
    }

    // As written: at each depth, the first statement of its nest there, and then the loop.
    std::vector<Expr> time;
    for (size_t depth = 0; depth <= deepest_; ++depth) {
      size_t first = number;
      while (first > 0 && shared_depth(statements_[first - 1], statement) > depth) --first;
      time.emplace_back(Dim(static_cast<int64_t>(first)));
      if (depth < deepest_)
        time.emplace_back(depth < statement.ordered.size() ? Dim(statement.ordered[depth]) : Dim(0));
    }
    order_ = order_.unite(
        model_.access(read("", DType::I64, time), {isl::set::universe(scope.space)}, scope).value);
  }

  /// From each of `sources` to the later `sinks` of the same element, unless a write certainly lies between.
  isl::union_map last_touches(const isl::union_map& sinks, const isl::union_map& sources) const {
    return isl::union_access_info(sinks.coalesce())
        .set_must_source(certain_writes_)
        .set_may_source(sources.subtract(certain_writes_).coalesce())
        .set_schedule_map(order_)
        .compute_flow()
        .may_dependence();
  }

  Ordering in_one_part() const {
    Ordering ordering;
    std::vector<size_t>& all = ordering.parts.emplace_back();
    for (size_t number = 0; number < statements_.size(); ++number) all.push_back(number);
    return ordering;
  }

  /// With no search: the statements' own indices, counted from the last, as far as they are parallel.
  std::optional<Ordering> evident_ordering(const isl::union_map& dependences) {
    model_.renew_quota(statements_.size());
    Ordering ordering = in_one_part();
    const auto count = [](const Statement& statement) { return statement.indices.size(); };
    for (size_t back = count(*std::ranges::min_element(statements_, {}, count)); back > 0; --back) {
      std::vector<Dim> positions;
      for (const Statement& statement : statements_)
        positions.push_back(statement.indices[count(statement) - back]);
      const std::optional<Axis> axis = as_axis(positions, dependences);
      if (axis && axis->is_parallel) ordering.axes.push_back(*axis);
    }
    return ordering.axes.empty() ? std::nullopt : std::optional(ordering);
  }

  Ordering parts_of(const isl::schedule_node& top) const {
    Ordering ordering;
    std::vector<bool> placed(statements_.size());
    for (int child = 0; child < static_cast<int>(top.n_children()); ++child) {
      const isl::union_set filter = top.child(child).as<isl::schedule_node_filter>().filter();
      std::vector<size_t>& part = ordering.parts.emplace_back();
      for (size_t number = 0; number < statements_.size(); ++number) {
        if (placed[number] || filter.extract_set(scopes_[number].space).is_empty()) continue;
        part.push_back(number);
        placed[number] = true;
      }
    }
    // A statement that is in no part has no points.
    std::erase_if(ordering.parts, [](const std::vector<size_t>& part) { return part.empty(); });
    return ordering;
  }

  /// Nothing unless it is a sum of whole multiples.
  std::optional<Dim> to_dim(const isl::pw_aff& function, const Scope& scope) const {
    if (function.domain().is_empty()) return 0;
    if (isl_pw_aff_n_piece(function.get()) != 1) return std::nullopt;
    std::optional<isl::aff> only;
    function.foreach_piece(
        [&](const isl::set& /*points*/, const isl::multi_aff& piece) { only = piece.at(0); });
    isl_aff* aff = only.value().get();
    if (isl_aff_dim(aff, isl_dim_div) > 0 || !isl::manage(isl_aff_get_denominator_val(aff)).is_one())
      return std::nullopt;
    const auto coefficient = [&](isl_dim_type type, int i) {
      return to_integer(isl::manage(isl_aff_get_coefficient_val(aff, type, i)));
    };
    Dim sum = to_integer(only->constant_val());
    for (int i = 0; i < std::ssize(scope.indices); ++i)
      sum = sum + scope.indices[i] * coefficient(isl_dim_in, i);
    for (int i = 0; i < isl_aff_dim(aff, isl_dim_param); ++i)
      sum = sum + model_.parameters().at(isl_aff_get_dim_name(aff, isl_dim_param, i)) *
                      coefficient(isl_dim_param, i);
    return sum;
  }

  /// Nothing if a dependence points backwards along it.
  std::optional<Axis> as_axis(const std::vector<Dim>& positions, const isl::union_map& dependences) {
    isl::union_map position = isl::union_map::empty(model_.context());
    for (size_t number = 0; number < scopes_.size(); ++number)
      position = position.unite(model_.affine(positions[number], scopes_[number]).value().as_map());
    const isl::union_set distances =
        dependences.intersect_params(model_.sizes()).apply_domain(position).apply_range(position).deltas();
    const isl::set forward =
        isl::manage(isl_set_nat_universe(isl::space::unit(model_.context()).add_unnamed_tuple(1).release()));
    if (!distances.is_subset(forward)) return std::nullopt;
    return Axis{positions,
                distances.is_subset(isl::manage(isl_set_fix_si(forward.copy(), isl_dim_set, 0, 0)))};
  }

  /// The members of a band that are plain sums. What each is good for is worked out from the dependences
  /// themselves, so that nothing rests on reading isl's tree rightly.
  std::vector<Axis> axes_of(const isl::schedule_node_band& band, const isl::union_map& dependences) {
    std::vector<Axis> axes;
    for (int member = 0; member < static_cast<int>(band.n_member()); ++member) {
      const isl::union_pw_aff all = band.partial_schedule().at(member);
      std::vector<Dim> positions;
      for (const Scope& scope : scopes_) {
        isl_space* space = isl_space_add_dims(isl_space_from_domain(scope.space.copy()), isl_dim_out, 1);
        if (const auto dim = to_dim(isl::manage(isl_union_pw_aff_extract_pw_aff(all.get(), space)), scope))
          positions.push_back(*dim);
      }
      if (positions.size() < scopes_.size()) continue;
      if (const std::optional<Axis> axis = as_axis(positions, dependences)) axes.push_back(*axis);
    }
    return axes;
  }

  Model model_;
  Statements statements_;
  std::set<std::string> targets_;
  size_t deepest_ = 0;
  std::vector<Scope> scopes_;
  isl::union_set domain_;
  isl::union_map reads_;
  isl::union_map writes_;
  isl::union_map certain_writes_;
  isl::union_map order_;
};

}  // namespace

std::optional<Ordering> find_ordering(Statements statements) {
  if (statements.size() > kMostStatements) return std::nullopt;
  try {
    return Analysis(statements).run();
  } catch (const isl::exception&) {
    return std::nullopt;
  }
}

}  // namespace supple::poly

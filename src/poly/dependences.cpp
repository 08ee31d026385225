#include "poly/dependences.h"

#include <algorithm>

#include "base/error.h"
#include "poly/model.h"

namespace supple::poly {
namespace {

struct Touch {
  size_t statement;
  bool writes;
  Expr element;
  Cover<isl::map> elements;
};

/// The accesses of some statements to the tensors that they write.
class Touches {
 public:
  Touches(Statements statements, const std::set<std::string>& ignored) : model(statements.size()) {
    for (const Statement& statement : statements) {
      if (!ignored.contains(statement.target)) by_tensor_[statement.target];
    }
    for (size_t number = 0; number < statements.size(); ++number) {
      const Scope& scope = scopes.emplace_back(model.scope_of(statements[number], number));
      const Cover<isl::set> points = model.domain(scope);
      const auto add = [&](const Expr& element, bool writes) {
        if (const auto found = by_tensor_.find(element->name); found != by_tensor_.end())
          found->second.push_back({number, writes, element, model.access(element, points, scope)});
      };
      for (const Expr& element : reads_of(statements[number])) add(element, false);
      // A reduction writes even where it has no terms.
      const Scope writer{
          scope.space, {scope.indices.begin(), scope.indices.end() - std::ssize(statements[number].reduced)}};
      if (const auto found = by_tensor_.find(statements[number].target); found != by_tensor_.end()) {
        const Expr element = statements[number].written();
        found->second.push_back({number, true, element, model.access(element, model.domain(writer), scope)});
      }
    }
  }

  /// Whether `test` holds of any two accesses of which one writes, and the pairs of points at which they
  /// meet.
  bool any(const std::function<bool(const Touch&, const Touch&, const isl::map&)>& test) const {
    for (const auto& [tensor, touches] : by_tensor_) {
      for (const Touch& first : touches) {
        for (const Touch& second : touches) {
          if (!first.writes && !second.writes) continue;
          const isl::map meetings = first.elements.value.apply_range(second.elements.value.reverse());
          if (test(first, second, meetings.intersect_params(model.sizes()))) return true;
        }
      }
    }
    return false;
  }

  Model model;
  std::vector<Scope> scopes;

 private:
  std::map<std::string, std::vector<Touch>> by_tensor_;
};

/// Whether two accesses may meet at a pair of points that `chosen` gives for their statements.
bool may_meet(Statements statements, const std::set<std::string>& ignored,
              const std::function<isl::map(const Scope&, const Scope&)>& chosen) {
  try {
    const Touches touches(statements, ignored);
    return touches.any([&](const Touch& first, const Touch& second, const isl::map& meetings) {
      return !meetings.intersect(chosen(touches.scopes[first.statement], touches.scopes[second.statement]))
                  .is_empty();
    });
  } catch (const isl::exception&) {
    return true;
  }
}

Violation describe(Touches& touches, const Touch& first, const Touch& second, const isl::map& pairs,
                   size_t coordinate) {
  Violation violation{{first.statement, first.writes, {}, first.element},
                      {second.statement, second.writes, {}, second.element},
                      coordinate};
  if (!first.elements.is_exact || !second.elements.is_exact) return violation;
  // The two sides may be one statement, so the second has stand-ins for its indices.
  std::vector<Symbol> indices = touches.scopes[first.statement].indices;
  const std::vector<Symbol>& later = touches.scopes[second.statement].indices;
  for (const Symbol& index : later) indices.push_back(Symbol::size(index.name()));
  violation.first.witness = violation.second.witness = touches.model.witness(pairs.wrap(), indices);
  for (size_t i = 0; i < later.size(); ++i)
    violation.second.witness[later[i]] =
        violation.first.witness.at(indices[indices.size() - later.size() + i]);
  return violation;
}

}  // namespace

bool may_read_own_writes(const Statement& statement) {
  try {
    const Touches touches({&statement, 1}, {});
    const Scope& scope = touches.scopes[0];
    const size_t depth = statement.ordered.size();
    const isl::map others =
        Model::pairs(scope, scope, depth, false)
            .subtract(Model::pairs(scope, scope, depth + statement.indices.size(), false));
    return touches.any([&](const Touch& first, const Touch& second, const isl::map& meetings) {
      return first.writes && !second.writes && !meetings.intersect(others).is_empty();
    });
  } catch (const isl::exception&) {
    return true;
  }
}

bool may_carry(Statements statements, size_t depth, const std::set<std::string>& ignored) {
  return may_meet(statements, ignored, [&](const Scope& first, const Scope& second) {
    return Model::pairs(first, second, depth, true);
  });
}

bool can_interchange(Statements statements, size_t depth) {
  return !may_meet(statements, {}, [&](const Scope& first, const Scope& second) {
    const auto inner = static_cast<int>(depth) + 1;
    return isl::manage(isl_map_order_gt(Model::pairs(first, second, depth, true).release(), isl_dim_in, inner,
                                        isl_dim_out, inner));
  });
}

std::optional<Violation> find_violation(Statements statements, const std::vector<Time>& times) {
  try {
    Touches touches(statements, {});
    // There is no plainer schedule to fall back on, and every pair of statements counts.
    constexpr size_t kQuotaFactor = 40;
    touches.model.renew_quota(kQuotaFactor * statements.size());
    const auto time_of = [&](size_t statement, size_t coordinate) {
      const Dim value = coordinate < times[statement].size() ? times[statement][coordinate].value : 0;
      return isl::multi_pw_aff(touches.model.affine(value, touches.scopes[statement]).value());
    };
    std::optional<Violation> found;
    touches.any([&](const Touch& first, const Touch& second, const isl::map& meetings) {
      const size_t a = first.statement;
      const size_t b = second.statement;
      isl::map open = meetings.intersect(Model::precedes(touches.scopes[a], touches.scopes[b],
                                                         shared_depth(statements[a], statements[b]), a < b));
      for (size_t i = 0; i < std::min(times[a].size(), times[b].size()) && !open.is_empty(); ++i) {
        const isl::map same = time_of(a, i).as_map().apply_range(time_of(b, i).as_map().reverse());
        const isl::map wrong =
            times[a][i].is_parallel
                ? open.subtract(same)
                : open.intersect(isl::manage(isl_map_lex_gt_map(time_of(a, i).as_map().release(),
                                                                time_of(b, i).as_map().release())));
        if (!wrong.is_empty()) {
          found = describe(touches, first, second, wrong, i);
          return true;
        }
        open = open.intersect(same);
      }
      return false;
    });
    return found;
  } catch (const isl::exception&) {
    throw UnsupportedError("the schedule cannot be checked within isl's quota");
  }
}

}  // namespace supple::poly

#include "schedule/recurrence.h"

#include <algorithm>

#include "poly/dependences.h"

namespace supple::schedule {
namespace {

/// The accesses that a vector along `index` could not make in one piece.
int64_t strided_accesses(Statements statements, const Kernel& kernel,
                         const std::function<Symbol(const Statement&)>& index) {
  int64_t count = 0;
  for (const Statement& statement : statements) {
    std::vector<Expr> elements = reads_of(statement);
    elements.push_back(statement.written());
    for (const Expr& element : elements) {
      const Expr offset = flat_offset(element->operands, kernel.type_of(element->name).shape);
      count +=
          is_regular(offset, index(statement)) || stride_along(offset, index(statement)) == Dim(-1) ? 0 : 1;
    }
  }
  return count;
}

/// The statements of an innermost loop, with that loop inside their indices, if that is legal and pays.
std::optional<std::vector<Statement>> sunk(Statements nest, const Kernel& kernel) {
  constexpr int64_t kArithmeticPerStridedAccess = 12;
  const Statement& first = nest[0];
  int64_t cost = 0;
  for (const Statement& statement : nest) {
    if (statement.reduction || statement.ordered != first.ordered || !is_box(statement) ||
        extents_of(statement.indices) != extents_of(first.indices))
      return std::nullopt;
    cost += cost_of(statement.value);
  }
  const Symbol& time = first.ordered.back();
  int64_t fewest = INT64_MAX;
  for (size_t i = 0; i < first.indices.size(); ++i) {
    if (depends_on(first.indices[i].extent(), time)) return std::nullopt;
    fewest = std::min(fewest,
                      strided_accesses(nest, kernel, [&](const Statement& each) { return each.indices[i]; }));
  }
  if (first.indices.empty() || cost >= fewest * kArithmeticPerStridedAccess ||
      strided_accesses(nest, kernel, [&](const Statement& /*each*/) { return time; }) >= fewest)
    return std::nullopt;

  std::vector<Symbol> loops(first.ordered.begin(), first.ordered.end() - 1);
  const size_t depth = loops.size();
  for (const Symbol& index : first.indices) loops.push_back(Symbol::index(index.name(), index.extent()));
  loops.push_back(time);
  std::vector<Statement> result;
  for (const Statement& statement : nest) {
    const std::vector<Dim> values(loops.begin() + static_cast<int64_t>(depth), loops.end());
    result.push_back(substitute(statement, pair_up(statement.indices, values)));
    result.back().ordered = loops;
    result.back().indices.clear();
  }
  for (size_t level = depth; level + 1 < loops.size(); ++level) {
    if (poly::may_carry(result, level)) return std::nullopt;
  }
  return result;
}

void append_sunk(Statements statements, size_t depth, const Kernel& kernel, std::vector<Statement>& result) {
  for (const Statements nest : nests_of(statements, depth)) {
    if (nest[0].ordered.size() == depth) {
      result.push_back(nest[0]);
    } else if (const auto moved = nest[0].ordered.size() == depth + 1 ? sunk(nest, kernel) : std::nullopt) {
      result.insert(result.end(), moved->begin(), moved->end());
    } else {
      append_sunk(nest, depth + 1, kernel, result);
    }
  }
}

/// `arranged` starts with the first of `statements`.
void mark_jams(Statements statements, size_t depth, std::span<Arranged> arranged) {
  constexpr size_t kMostJammed = 6;
  for (const Statements nest : nests_of(statements, depth)) {
    const std::span<Arranged> own = arranged.subspan(nest.data() - statements.data(), nest.size());
    const std::vector<Symbol>& loops = nest[0].ordered;
    const auto is_point = [&](const Statement& each) {
      return each.loops() == loops && each.ordered == loops && !each.reduction;
    };
    if (loops.size() > depth) mark_jams(nest, depth + 1, own);
    if (loops.size() != depth + 2 || nest.size() > kMostJammed || !std::ranges::all_of(nest, is_point) ||
        depends_on(loops.back().extent(), loops[depth]) || !poly::can_interchange(nest, depth))
      continue;
    for (Arranged& each : own) each.modes[depth].kind = poly::LoopMode::Kind::Jammed;
  }
}

/// Replaces reads by the variables that hold what this step or the last one wrote.
class Forwarder {
 public:
  Forwarder(std::vector<Statement> statements, Symbol step, const Storages& storages, loop::Builder& builder)
      : statements_(std::move(statements)), step_(std::move(step)), storages_(storages), builder_(builder) {
    for (const Statement& statement : statements_)
      now_.push_back(loop::variable(builder.fresh("now"), statement.value->dtype));
  }

  void emit() {
    std::vector<Statement> body;
    for (size_t position = 0; position < statements_.size(); ++position) {
      body.push_back(transform(statements_[position], [&](const Expr& part) {
        return part->kind == ExprKind::Read ? forwarded(part, position) : part;
      }));
    }
    for (const auto& [writer, variable] : before_)
      builder_.assign(variable, first_value(statements_[writer]));
    builder_.repeat(step_.name(), step_.extent(), [&](const Dim& step) {
      for (size_t position = 0; position < body.size(); ++position) {
        const Statement statement = substitute(body[position], {{step_, step}});
        const Storage& target = storages_.at(statement.target);
        builder_.assign(now_[position], with_loads(statement.value, storages_));
        builder_.store(target.buffer, with_loads(target.offset(statement.subscripts), storages_),
                       now_[position]);
      }
      for (const auto& [writer, variable] : before_) builder_.assign(variable, now_[writer]);
    });
  }

 private:
  /// What a step before the first would have written, if there is such an element.
  Expr first_value(const Statement& writer) const {
    const Expr element = substitute(writer.written(), {{step_, -1}});
    const Storage& storage = storages_.at(element->name);
    Expr inside = truth(true);
    for (size_t axis = 0; axis < storage.shape.size(); ++axis) {
      const Dim position = element->operands[axis]->dim - (storage.origin.empty() ? 0 : storage.origin[axis]);
      inside = both(inside, in_range(position, storage.shape[axis]));
    }
    return guard(inside, with_loads(element, storages_), literal(Scalar{}, element->dtype));
  }

  /// Whether the subscripts differ by constants, and move by constants. Then equality is plain to see.
  bool is_uniform(const std::vector<Dim>& read, const Statement& writer) const {
    const std::optional<std::vector<Dim>> written = to_dims(writer.subscripts);
    for (size_t axis = 0; written && axis < read.size(); ++axis) {
      if (!((*written)[axis] - read[axis]).is_constant() ||
          !stride_of(read[axis], step_).value_or(step_).is_constant())
        return false;
    }
    return written.has_value();
  }

  Expr forwarded(const Expr& element, size_t reader) {
    const std::optional<std::vector<Dim>> read = to_dims(element->operands);
    std::vector<size_t> writers;
    for (size_t position = statements_.size(); position-- > 0;) {
      if (statements_[position].target != element->name) continue;
      if (!read || !is_uniform(*read, statements_[position])) return element;
      writers.push_back(position);
    }
    for (const size_t writer : writers) {
      if (writer < reader && to_dims(statements_[writer].subscripts) == read) return now_[writer];
    }
    for (const size_t writer : writers) {
      if (to_dims(substitute(statements_[writer], {{step_, step_ - 1}}).subscripts) != read) continue;
      if (!before_.contains(writer))
        before_[writer] = loop::variable(builder_.fresh("before"), element->dtype);
      return before_[writer];
    }
    return element;
  }

  std::vector<Statement> statements_;
  Symbol step_;
  const Storages& storages_;
  loop::Builder& builder_;
  /// What each statement has written in this step, and what some wrote in the last.
  std::vector<Expr> now_;
  std::map<size_t, Expr> before_;
};

}  // namespace

std::vector<Arranged> arrange_recurrences(Statements nest, const Kernel& kernel) {
  std::vector<Statement> statements;
  append_sunk(nest, 0, kernel, statements);
  std::vector<Arranged> arranged;
  for (const Statement& statement : statements)
    arranged.push_back({statement, std::vector<poly::LoopMode>(statement.ordered.size())});
  mark_jams(statements, 0, arranged);
  return arranged;
}

int64_t jammed_rows(std::span<const Arranged> statements) {
  constexpr int kMostCostForFour = 40;
  int cost = 0;
  for (const Arranged& each : statements) cost += cost_of(each.statement.value) + 1;
  return cost <= kMostCostForFour ? 4 : 2;
}

void emit_recurrence(std::span<const Arranged> statements, const Dim& start, const Dim& count,
                     const Storages& storages, loop::Builder& builder) {
  // With no bounds, nothing is simplified that would not hold for the step before the first.
  const Symbol step = Symbol::bounded("step", {}, count - 1);
  std::vector<Statement> body;
  for (const Arranged& each : at_step(statements, start + step)) {
    Statement& statement = body.emplace_back(each.statement);
    if (each.update) statement.value = accumulate(*each.update, statement.written(), statement.value);
  }
  Forwarder(std::move(body), step, storages, builder).emit();
}

}  // namespace supple::schedule

#include "schedule/arranged_loops.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "schedule/diagonals.h"
#include "schedule/direct.h"
#include "schedule/promotion.h"
#include "schedule/recurrence.h"
#include "shape/bounds.h"

namespace supple::schedule {
namespace {

using Mode = poly::LoopMode::Kind;
using Run = std::span<const Arranged>;

bool depends_on_any(const Dim& dim, std::span<const Symbol> indices) {
  return std::ranges::any_of(indices, [&](const Symbol& index) { return depends_on(dim, index); });
}

/// The values of a loop that some statements need.
struct Span {
  Dim start;
  Dim count;
};

class ArrangedEmitter {
 public:
  ArrangedEmitter(const Storages& storages, const Machine& machine, loop::Builder& builder)
      : storages_(storages), machine_(machine), builder_(builder) {}

  void emit(Run statements) {
    for (const Run run : runs_of(statements)) {
      std::vector<Arranged> own(run.begin(), run.end());
      const Expr condition = own.size() == 1 ? take_settled_limits(own[0]) : truth(true);
      builder_.when(condition,
                    [&] { own[0].statement.ordered.empty() ? emit_statement(own[0]) : emit_loop(own); });
    }
  }

 private:
  /// Removes the limits that no loop of the statement affects, and returns their test.
  static Expr take_settled_limits(Arranged& arranged) {
    Expr condition = truth(true);
    const std::vector<Symbol> loops = arranged.statement.loops();
    std::erase_if(arranged.limits, [&](const Dim& limit) {
      if (depends_on_any(limit, loops)) return false;
      condition = both(condition, less_equal(Dim(0), limit));
      return true;
    });
    return condition;
  }

  /// The stride of a limit along `index`, if it bounds that and no loop inside.
  static std::optional<int64_t> bounding_stride(const Dim& limit, const Symbol& index,
                                                const Statement& statement) {
    std::vector<Symbol> inner = statement.loops();
    std::erase(inner, index);
    const std::optional<int64_t> stride = stride_of(limit, index).value_or(0).constant();
    return stride == 0 || depends_on_any(limit, inner) ? std::nullopt : stride;
  }

  /// The limits of a statement. If none bounds `index` itself, each is taken where the loops inside make it
  /// loosest, so that a slanted tile does not walk every row.
  static std::vector<Dim> limits_for(const Arranged& arranged, const Symbol& index) {
    const Statement& statement = arranged.statement;
    const auto bounds_it = [&](const Dim& limit) {
      return bounding_stride(limit, index, statement).has_value();
    };
    std::vector<Dim> limits = arranged.limits;
    if (std::ranges::any_of(limits, bounds_it)) return limits;
    const std::vector<Symbol> loops = statement.loops();
    for (Dim& limit : limits) {
      for (const Symbol& inner : std::views::reverse(loops)) {
        if (inner != index && depends_on(limit, index))
          limit = bound_over(limit, End::Most, inner, 0, inner.extent() - 1).value_or(limit);
      }
    }
    return limits;
  }

  /// Narrows `index`, the first loop of all the statements, and removes the limits that this settles.
  Span narrow(std::vector<Arranged>& statements, const Symbol& index) {
    DimSet starts;
    DimSet ends;
    std::vector<Dim> common = statements[0].limits;
    for (const Arranged& each : statements) {
      Dim start = 0;
      Dim end = index.extent();
      for (const Dim& limit : limits_for(each, index)) {
        const std::optional<int64_t> stride = bounding_stride(limit, index, each.statement);
        if (stride > 0) start = max(start, -floor_div(limit - index * *stride, *stride));
        if (stride && *stride < 0) end = min(end, floor_div(limit - index * *stride, -*stride) + 1);
      }
      starts.insert(start);
      ends.insert(end);
      std::erase_if(common, [&](const Dim& limit) {
        return std::ranges::count(each.limits, limit) == 0 || !bounding_stride(limit, index, each.statement);
      });
    }
    for (Arranged& each : statements)
      std::erase_if(each.limits, [&](const Dim& limit) { return std::ranges::count(common, limit) > 0; });
    Dim start = *starts.begin();
    Dim end = *ends.begin();
    for (const Dim& other : starts) start = min(start, other);
    for (const Dim& other : ends) end = max(end, other);
    if (start == 0 && end == index.extent()) return {0, end};
    start = builder_.let_size("start", start);
    return {start, builder_.let_size("count", max(end - start, 0))};
  }

  /// The limits on loops that are unrolled or vectorised, if a test can tell that they all hold inside: then
  /// those loops are whole.
  static std::optional<Expr> test_for_whole(const std::vector<Arranged>& statements,
                                            std::vector<Arranged>& whole) {
    DimSet tests;
    for (Arranged& each : whole = statements) {
      const std::vector<Symbol>& loops = each.statement.ordered;
      std::erase_if(each.limits, [&](const Dim& limit) {
        bool matters = false;
        std::optional<Dim> least = limit;
        for (size_t depth = 0; depth < loops.size() && least; ++depth) {
          const Mode mode = each.modes[depth].kind;
          matters |= (mode == Mode::Unrolled || mode == Mode::Vector) && depends_on(limit, loops[depth]) &&
                     loops[depth].extent().is_constant();
          least = bound_over(*least, End::Least, loops[depth], 0, loops[depth].extent() - 1);
        }
        if (matters && least) tests.insert(*least);
        return matters && least;
      });
    }
    if (tests.empty()) return std::nullopt;
    Expr test = truth(true);
    for (const Dim& least : tests) test = both(test, less_equal(Dim(0), least));
    return test;
  }

  /// Calls `body` once for whole tiles and once for those at an edge.
  void for_whole_and_partial(const std::vector<Arranged>& statements,
                             const std::function<void(std::vector<Arranged>&, bool is_whole)>& body) {
    std::vector<Arranged> whole;
    std::vector<Arranged> partial = statements;
    const std::optional<Expr> test = is_partial_ ? std::nullopt : test_for_whole(statements, whole);
    if (!test) return body(partial, !is_partial_);
    builder_.when(
        *test, [&] { body(whole, true); },
        [&] {
          is_partial_ = true;
          body(partial, false);
          is_partial_ = false;
        });
  }

  void emit_loop(std::vector<Arranged>& statements) {
    const Mode mode = statements[0].modes[0].kind;
    if (mode != Mode::Unrolled && mode != Mode::Vector) return emit_steps(statements, false);
    for_whole_and_partial(statements,
                          [&](std::vector<Arranged>& each, bool is_whole) { emit_steps(each, is_whole); });
  }

  void emit_steps(std::vector<Arranged>& statements, bool may_unroll) {
    const Symbol index = statements[0].statement.ordered[0];
    const poly::LoopMode mode = statements[0].modes[0];
    const Span span = narrow(statements, index);
    const bool is_free = std::ranges::none_of(statements, [&](const Arranged& each) {
      return std::ranges::any_of(each.limits, [&](const Dim& limit) { return depends_on(limit, index); });
    });
    const auto step = [&](const Dim& position) {
      emit_step(at_step(statements, span.start + position), mode);
    };
    const auto is_point = [](const Arranged& each) {
      return each.statement.loops().size() == 1 && each.limits.empty() && !each.statement.reduction;
    };
    if (mode.kind == Mode::Vector && is_free && mode.reduces) return emit_vector_update(statements[0], span);
    if (mode.kind == Mode::Vector && is_free &&
        statements.size() == static_cast<size_t>(std::ranges::count_if(statements, is_point)))
      return builder_.vector_loop(span.count, machine_.lanes(), may_unroll ? 16 : 1, step);
    if (mode.kind == Mode::Unrolled && may_unroll)
      return builder_.unroll(index.name(), span.count, INT64_MAX, step);
    if (mode.kind == Mode::Jammed && is_free)
      return emit_jammed(statements, emit_in_vectors(statements, span));
    if (mode.cached.empty() && std::ranges::all_of(statements, is_point))
      return emit_recurrence(statements, span.start, span.count, storages_, builder_);
    builder_.repeat(index.name(), span.count, [&](const Dim& position) {
      const std::optional<Symbol> outer =
          std::exchange(time_, is_index_ ? std::nullopt : Symbol::from(position));
      step(position);
      time_ = outer;
    });
  }

  /// A step that jumps to another row of a tensor leaves the hardware's prefetching behind.
  void prefetch_next_step(Nest& nest) const {
    constexpr size_t kMostStreams = 4;
    std::vector<Expr> accesses = nest.loads();
    std::erase_if(accesses, [&](const Expr& load) { return load->name == nest.buffer; });
    accesses.push_back(loop::load(nest.buffer, nest.value->dtype, nest.offset));
    std::set<std::string> seen;
    for (const Expr& access : accesses) {
      const Dim* offset = as_dim(access->operands[0]);
      if (offset == nullptr || !time_ || nest.indices.empty() || seen.size() == kMostStreams) continue;
      const Dim jump = stride_of(*offset, *time_).value_or(0);
      if (!jump.is_constant() && stride_of(*offset, nest.indices[0]) == Dim(1) &&
          seen.insert(access->name).second)
        nest.prefetched.push_back(loop::load(access->name, access->dtype, *offset + jump));
    }
  }

  void emit_step(const std::vector<Arranged>& statements, const poly::LoopMode& mode) {
    if (mode.cached.empty()) return emit(statements);
    const auto is_written = [&](const std::string& tensor) {
      return std::ranges::any_of(statements,
                                 [&](const Arranged& each) { return each.statement.target == tensor; });
    };
    const auto body = [&](const std::vector<Arranged>& each, bool /*is_whole*/) {
      const Promotion promotion = promote(each, mode.cached, storages_, machine_, builder_);
      ArrangedEmitter inner(promotion.storages, machine_, builder_);
      inner.is_partial_ = is_partial_;
      inner.emit(promotion.statements);
    };
    // A copy that is written can live in registers only if no loop over it has a count that varies.
    std::ranges::any_of(mode.cached, is_written) ? for_whole_and_partial(statements, body)
                                                 : body(statements, true);
  }

  /// Takes as many rows as it can in vectors, and returns the others.
  Span emit_in_vectors(std::vector<Arranged> statements, const Span& rows) {
    const std::vector<Symbol> loops = statements[0].statement.ordered;
    const auto is_settled = [&](const Arranged& each) {
      return each.limits == statements[0].limits && std::ranges::all_of(each.limits, [&](const Dim& limit) {
               return stride_of(limit, loops[1]).value_or(0).constant().value_or(0) != 0;
             });
    };
    if (!std::ranges::all_of(statements, is_settled) || !suits_diagonals(statements, storages_, machine_))
      return rows;
    const Span columns = narrow(statements, loops[1]);
    const Symbol column = Symbol::index(loops[1].name(), columns.count);
    for (Arranged& each : statements) {
      each.statement = substitute(each.statement, {{loops[1], columns.start + column}});
      each.statement.ordered[1] = column;
    }
    const int lanes = machine_.lanes();
    const Dim is_wide = is_less(fewest_diagonal_steps(machine_), columns.count);
    const Dim groups = builder_.let_size("groups", floor_div(rows.count, lanes) * is_wide);
    builder_.repeat("rows", groups, [&](const Dim& group) {
      emit_diagonals(statements, rows.start + group * lanes, storages_, machine_, builder_);
    });
    return {rows.start + groups * lanes, builder_.let_size("count", rows.count - groups * lanes)};
  }

  void emit_jammed(const std::vector<Arranged>& statements, const Span& span) {
    const int64_t rows = jammed_rows(statements);
    const Dim groups = floor_div(span.count, rows);
    builder_.repeat("rows", groups, [&](const Dim& group) {
      std::vector<Arranged> copies;
      for (int64_t row = 0; row < rows; ++row)
        std::ranges::move(at_step(statements, span.start + group * rows + row), std::back_inserter(copies));
      emit(copies);
    });
    builder_.repeat("row", span.count - groups * rows,
                    [&](const Dim& row) { emit(at_step(statements, span.start + groups * rows + row)); });
  }

  Nest nest_of(const Statement& statement) const {
    Nest nest;
    nest.indices = statement.indices;
    nest.reduced = statement.reduced;
    nest.reduction = statement.reduction;
    const Storage& target = storages_.at(statement.target);
    nest.buffer = target.buffer;
    nest.offset = with_loads(target.offset(statement.subscripts), storages_);
    nest.value = with_loads(statement.value, storages_);
    if (statement.reduction) nest = as_reduction(nest);
    return nest;
  }

  void emit_vector_update(const Arranged& arranged, const Span& span) {
    const Symbol term = Symbol::index("term", span.count);
    Arranged inner = at_step({&arranged, 1}, span.start + term)[0];
    builder_.when(take_settled_limits(inner), [&] {
      inner.statement.reduced = {term};
      inner.statement.reduction = inner.update;
      Nest nest = nest_of(inner.statement);
      nest.value =
          operation(inner.update.value(), {with_loads(inner.statement.written(), storages_), nest.value});
      emit_loops(nest, machine_, builder_);
    });
  }

  /// Moves last the index along which the most accesses are contiguous, where the ranges allow that.
  void order_indices(Statement& statement) const {
    if (statement.indices.size() < 2) return;
    const Nest nest = nest_of(statement);
    const auto score = [&](const Symbol& index) {
      const auto decides = [&](const Symbol& other) { return depends_on(other.extent(), index); };
      if (std::ranges::any_of(statement.indices, decides)) return int64_t{-1};
      int64_t regular = stride_along(nest.offset, index) == Dim(1) ? 2 : 0;
      for (const Expr& load : nest.loads()) regular += is_regular(load->operands[0], index) ? 1 : 0;
      return regular;
    };
    const auto best = std::ranges::max_element(statement.indices, {}, score);
    if (score(*best) > score(statement.indices.back())) std::rotate(best, best + 1, statement.indices.end());
  }

  /// All its indices but the last become loops. The direct schedule does the rest.
  void emit_statement(Arranged arranged) {
    Statement& statement = arranged.statement;
    if (arranged.update)
      statement.value =
          accumulate(*std::exchange(arranged.update, std::nullopt), statement.written(), statement.value);
    order_indices(statement);
    const auto bounds_it = [&](const Dim& limit) {
      return bounding_stride(limit, statement.indices[0], statement).has_value();
    };
    if (statement.indices.size() > 1 ||
        (statement.indices.size() == 1 &&
         (!is_box(statement) || !std::ranges::all_of(arranged.limits, bounds_it)))) {
      statement.ordered = {statement.indices[0]};
      statement.indices.erase(statement.indices.begin());
      arranged.modes = {{}};
      const bool outer = std::exchange(is_index_, true);
      emit({&arranged, 1});
      is_index_ = outer;
      return;
    }
    if (!statement.indices.empty()) {
      std::vector<Arranged> alone = {arranged};
      const Symbol whole = statement.indices[0];
      const Span span = narrow(alone, whole);
      statement.indices[0] = Symbol::index(whole.name(), span.count);
      statement = substitute(statement, {{whole, span.start + statement.indices[0]}});
    }
    Nest nest = nest_of(statement);
    if (!nest.reduction) prefetch_next_step(nest);
    emit_loops(nest, machine_, builder_);
  }

  const Storages& storages_;
  const Machine& machine_;
  loop::Builder& builder_;
  /// Whether the loops around have found a tile at an edge.
  bool is_partial_ = false;
  /// Whether the loops being opened are a statement's indices.
  bool is_index_ = false;
  /// The innermost open loop, unless it is such an index.
  std::optional<Symbol> time_;
};

}  // namespace

Expr Storage::offset(std::vector<Expr> subscripts) const {
  for (size_t axis = 0; axis < origin.size(); ++axis) subscripts[axis] = subscripts[axis]->dim - origin[axis];
  return flat_offset(subscripts, shape);
}

Storages declare_tensors(std::span<const Arranged> statements, const Kernel& kernel,
                         loop::Function& function) {
  Storages storages;
  const auto declare = [&](const std::string& tensor, loop::Buffer::Kind kind) {
    const TensorType& type = kernel.type_of(tensor);
    if (storages.emplace(tensor, Storage{tensor, type.shape}).second)
      function.buffers.push_back({kind, tensor, type.dtype, type.count()});
  };
  for (const Arranged& each : statements) declare(each.statement.target, loop::Buffer::Kind::Output);
  for (const Arranged& each : statements) {
    for (const Expr& element : reads_of(each.statement)) declare(element->name, loop::Buffer::Kind::Input);
  }
  return storages;
}

Expr with_loads(const Expr& expr, const Storages& storages) {
  return transform(expr, [&](const Expr& part) {
    if (part->kind != ExprKind::Read) return part;
    const Storage& storage = storages.at(part->name);
    return loop::load(storage.buffer, part->dtype, storage.offset(part->operands));
  });
}

std::vector<Arranged> at_step(std::span<const Arranged> statements, const Dim& step) {
  DimMap<Dim> point = {{statements[0].statement.ordered[0], step}};
  std::vector<Arranged> result(statements.begin(), statements.end());
  for (Arranged& each : result) {
    each.statement.ordered.erase(each.statement.ordered.begin());
    each.modes.erase(each.modes.begin());
    each.statement = rebind(each.statement, point);
    for (Dim& limit : each.limits) limit = substitute(limit, point);
  }
  return result;
}

std::vector<std::span<const Arranged>> runs_of(std::span<const Arranged> statements) {
  std::vector<Run> runs;
  while (!statements.empty()) {
    size_t count = 1;
    while (count < statements.size() &&
           shared_depth(statements[0].statement, statements[count].statement) > 0)
      ++count;
    runs.push_back(statements.first(count));
    statements = statements.subspan(count);
  }
  return runs;
}

void emit_arranged(std::span<const Arranged> statements, const Storages& storages, const Machine& machine,
                   loop::Builder& builder) {
  ArrangedEmitter(storages, machine, builder).emit(statements);
}

}  // namespace supple::schedule

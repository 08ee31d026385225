#include "schedule/diagonals.h"

#include <algorithm>

#include "schedule/direct.h"
#include "schedule/recurrence.h"
#include "shape/bounds.h"

namespace supple::schedule {
namespace {

constexpr int64_t kStepsInBlock = 64;

/// A read of what a statement has written `up` rows above and `back` steps before.
struct Neighbour {
  size_t writer;
  int64_t up;
  int64_t back;
};

/// Nothing unless it is one of the nearest four.
std::optional<Neighbour> neighbour_of(const Expr& element, size_t reader,
                                      std::span<const Arranged> statements) {
  const std::vector<Symbol>& loops = statements[0].statement.ordered;
  for (size_t writer = 0; writer < statements.size(); ++writer) {
    const std::optional<std::vector<Dim>> written = to_dims(statements[writer].statement.subscripts);
    if (statements[writer].statement.target != element->name || !written) continue;
    for (int64_t kind = writer < reader ? 0 : 1; kind < 4; ++kind) {
      std::vector<Dim> there;
      for (const Dim& subscript : *written)
        there.push_back(
            substitute(subscript, {{loops[0], loops[0] - kind / 2}, {loops[1], loops[1] - kind % 2}}));
      if (to_dims(element->operands) == there) return Neighbour{writer, kind / 2, kind % 2};
    }
  }
  return std::nullopt;
}

/// Whether reads may be in bounds only because of it. A diagonal makes them all, whatever a guard says.
bool protects_reads(const Expr& expr) {
  const auto is_index = [](const Expr& part) {
    return part->kind == ExprKind::Apply && to_dims(part->operands);
  };
  return expr->kind == ExprKind::Check ||
         (expr->kind == ExprKind::Guard && contains(expr->operands[0], is_index));
}

class DiagonalEmitter {
 public:
  DiagonalEmitter(std::span<const Arranged> statements, Dim top, const Storages& storages,
                  const Machine& machine, loop::Builder& builder)
      : statements_(statements),
        row_(statements[0].statement.ordered[0]),
        column_(statements[0].statement.ordered[1]),
        top_(std::move(top)),
        storages_(storages),
        machine_(machine),
        builder_(builder),
        lanes_(machine.lanes()) {}

  void emit() {
    // The first whole diagonal has two before it.
    const int64_t first = lanes_ + 1;
    const Dim end = column_.extent();
    builder_.repeat("row", lanes_, [&](const Dim& row) { emit_row(row, 0, first - row); });
    for (const Arranged& each : statements_) {
      streams_.push_back(with_loads(each.statement.written(), storages_));
      const DType dtype = each.statement.value->dtype;
      const auto variable = [&] { return loop::variable(builder_.fresh("diagonal"), dtype); };
      results_.push_back(
          {{variable(), variable(), variable()}, builder_.declare("results", dtype, kStepsInBlock * lanes_)});
      builder_.lanes(lanes_, lanes_, [&](const Dim& lane) {
        for (const int age : {1, 2})
          builder_.assign(results_.back().of_age[age],
                          at(with_loads(each.statement.written(), storages_), lane, first - age));
      });
    }
    builder_.repeat("block", ceil_div(end - first, kStepsInBlock), [&](const Dim& block) {
      const Dim start = builder_.let_opaque("start", first + block * kStepsInBlock);
      emit_block(start,
                 builder_.let_index("last_step", min(end - start, kStepsInBlock) - 1, kStepsInBlock) + 1);
    });
    builder_.repeat("row", lanes_, [&](const Dim& row) { emit_row(row, end - row, row); });
  }

 private:
  struct Results {
    /// This diagonal, the last, and the one before.
    std::array<Expr, 3> of_age;
    std::string buffer;
  };

  Expr at(const Expr& expr, const Dim& lane, const Dim& diagonal) const {
    return substitute(expr, {{row_, top_ + lane}, {column_, diagonal - lane}});
  }

  void emit_row(const Dim& row, const Dim& start, const Dim& count) {
    emit_recurrence(at_step(statements_, top_ + row), start, count, storages_, builder_);
  }

  /// Appends a copy, for each lane and each of `count` steps, of what `place` gives.
  void copy(const Dim& count, bool is_outward,
            const std::function<void(const Dim& lane, const Dim& step, Nest&)>& place) {
    const Symbol lane = Symbol::index("lane", lanes_);
    const Symbol step = Symbol::index("step", count);
    Nest nest;
    nest.indices = is_outward ? std::vector{lane, step} : std::vector{step, lane};
    place(lane, step, nest);
    emit_loops(nest, machine_, builder_);
  }

  /// The statement's value at `step_` of a block. It appends the copies of what it reads along rows.
  Expr value_of(size_t reader, const Dim& start, const Dim& count) {
    const Expr value = transform(statements_[reader].statement.value, [&](const Expr& part) {
      if (part->kind != ExprKind::Read) return part;
      const std::optional<Neighbour> neighbour = neighbour_of(part, reader, statements_);
      const Expr load = with_loads(part, storages_);
      if (neighbour) {
        const Expr& own = results_[neighbour->writer].of_age[neighbour->up + neighbour->back];
        if (neighbour->up == 0) return own;
        std::vector<int> picks = {lanes_};
        for (int lane = 0; lane + 1 < lanes_; ++lane) picks.push_back(lane);
        return Expr({.kind = ExprKind::Shuffle,
                     .dtype = part->dtype,
                     .operands = {own, at(load, 0, start + step_)},
                     .picks = picks});
      }
      if (!depends_on(part, row_) || stride_along(load->operands[0], column_) != Dim(1)) return part;
      streams_.push_back(load);
      const std::string buffer = builder_.declare("operands", part->dtype, kStepsInBlock * lanes_);
      copy(count, false, [&](const Dim& lane, const Dim& step, Nest& nest) {
        std::tie(nest.buffer, nest.offset, nest.value) =
            std::tuple(buffer, step * lanes_ + lane, at(load, lane, start + step));
      });
      return loop::load(buffer, part->dtype, step_ * lanes_ + lane_);
    });
    return at(with_loads(value, storages_), lane_, start + step_);
  }

  void emit_block(const Dim& start, const Dim& count) {
    std::vector<Expr> values;
    for (size_t number = 0; number < statements_.size(); ++number)
      values.push_back(value_of(number, start, count));
    builder_.repeat("step", count, [&](const Dim& step) {
      // So many rows are too many for the hardware to follow. Each step asks for one line of the next block.
      for (const Expr& stream : streams_) {
        const Dim ahead = start + kStepsInBlock + floor_div(step, lanes_) * lanes_ + lanes_;
        builder_.prefetch(stream->name, at(stream->operands[0], mod(step, lanes_), ahead),
                          loop::Prefetch::Far);
      }
      builder_.lanes(lanes_, lanes_, [&](const Dim& lane) {
        for (size_t number = 0; number < values.size(); ++number) {
          builder_.assign(results_[number].of_age[0],
                          substitute(values[number], {{step_, step}, {lane_, lane}}));
          builder_.store(results_[number].buffer, step * lanes_ + lane, results_[number].of_age[0]);
        }
        for (const Results& each : results_) {
          for (const int age : {2, 1}) builder_.assign(each.of_age[age], each.of_age[age - 1]);
        }
      });
    });
    for (size_t number = 0; number < statements_.size(); ++number) {
      const Expr element = with_loads(statements_[number].statement.written(), storages_);
      copy(count, true, [&](const Dim& lane, const Dim& step, Nest& nest) {
        nest.buffer = element->name;
        nest.offset = at(element->operands[0], lane, start + step);
        nest.value = loop::load(results_[number].buffer, element->dtype, step * lanes_ + lane);
      });
    }
  }

  std::span<const Arranged> statements_;
  Symbol row_;
  Symbol column_;
  Dim top_;
  const Storages& storages_;
  const Machine& machine_;
  loop::Builder& builder_;
  int lanes_;
  /// They stand for the step of a block and the lane, until those have loops.
  Symbol step_ = Symbol::index("step", kStepsInBlock);
  Symbol lane_ = Symbol::index("lane", lanes_);
  std::vector<Results> results_;
  /// The accesses that go along rows, as loads.
  std::vector<Expr> streams_;
};

}  // namespace

bool suits_diagonals(std::span<const Arranged> statements, const Storages& storages, const Machine& machine) {
  constexpr int kFewestLanes = 8;
  const std::vector<Symbol>& loops = statements[0].statement.ordered;
  std::set<std::string> written;
  for (const Arranged& each : statements) {
    const Expr offset = storages.at(each.statement.target).offset(each.statement.subscripts);
    if (!written.insert(each.statement.target).second || size_of(each.statement.value->dtype) != 4 ||
        as_dim(offset) == nullptr || stride_along(offset, loops[1]) != Dim(1) ||
        stride_along(offset, loops[0]).value_or(0) == 0)
      return false;
  }
  bool looks_up = false;
  for (size_t reader = 0; reader < statements.size(); ++reader) {
    const Statement& statement = statements[reader].statement;
    if (contains(statement.value, protects_reads)) return false;
    for (const Expr& element : reads_of(statement)) {
      const std::optional<Neighbour> neighbour = neighbour_of(element, reader, statements);
      if ((written.contains(element->name) && !neighbour) || !to_dims(element->operands)) return false;
      looks_up |= neighbour && neighbour->up > 0;
    }
  }
  return looks_up && machine.lanes() >= kFewestLanes;
}

int64_t fewest_diagonal_steps(const Machine& machine) { return int64_t{2} * machine.lanes(); }

void emit_diagonals(std::span<const Arranged> statements, const Dim& top, const Storages& storages,
                    const Machine& machine, loop::Builder& builder) {
  DiagonalEmitter(statements, top, storages, machine, builder).emit();
}

}  // namespace supple::schedule

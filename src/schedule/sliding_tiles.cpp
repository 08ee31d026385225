#include "schedule/sliding_tiles.h"

#include <algorithm>

#include "schedule/direct.h"
#include "shape/bounds.h"

namespace supple::schedule {
namespace {

constexpr int64_t kTileRows = 4;
/// Each vector takes a mask register.
constexpr int64_t kMostVectors = 6;
/// The terms that are added in one run, so that error does not grow with the length of the sum.
constexpr int64_t kTermsInBlock = 512;
constexpr int64_t kMostUnrolledTaps = 5;

class SlidingEmitter {
 public:
  SlidingEmitter(const Contraction& contraction, const Machine& machine, loop::Builder& builder)
      : c_(contraction),
        machine_(machine),
        builder_(builder),
        dtype_(c_.nest.term->dtype),
        lanes_(machine.lanes(dtype_)) {
    for (const Symbol& index : c_.batch) (depends_on(c_.left, index) ? batch_ : lines_).push_back(index);
    rows_ = std::clamp<int64_t>(interval_of(c_.row_count()).high, 1, kTileRows);
    vectors_ = std::min((machine.vector_registers - 1) / (rows_ + 1), kMostVectors);
    if (machine.knobs.vectors > 0) vectors_ = std::min<int64_t>(vectors_, machine.knobs.vectors + 1);
  }

  void emit() {
    const int64_t rows_in_task = rows_ * turned(16, machine_.knobs.task);
    Shape slots = extents_of(lines_);
    slots.push_back(ceil_div(c_.column.extent(), lanes_));
    Shape extents = extents_of(batch_);
    extents.insert(extents.end(),
                   {ceil_div(product(slots), vectors_), ceil_div(c_.row_count(), rows_in_task)});
    std::vector<Dim> task = builder_.split_into_tasks(extents);
    for (size_t i = 0; i < task.size(); ++i) task[i] = builder_.let_index("task", task[i], extents[i]);
    sums_ = builder_.declare("sums", dtype_, rows_ * vectors_ * lanes_);
    find_slots(pair_up(batch_, task), task[batch_.size()] * vectors_, slots);
    const Dim first = task.back() * rows_in_task;
    builder_.repeat("tile", ceil_div(min(c_.row_count() - first, rows_in_task), rows_), [&](const Dim& tile) {
      emit_tile(builder_.let_index("row", first + tile * rows_, c_.row_count()));
    });
  }

 private:
  /// Where one vector of the tile lies. One past the end repeats another, and is not stored.
  struct Slot {
    DimMap<Dim> point;
    Dim column;
    Dim active;
    Expr exists;
  };

  void find_slots(const DimMap<Dim>& batch, const Dim& first, const Shape& extents) {
    std::vector<Dim> at = unflatten(first, extents);
    for (int64_t vector = 0; vector < vectors_; ++vector) {
      step_odometer(at, extents, vector > 0, /*wraps_around=*/true, builder_);
      Slot& slot = slots_.emplace_back(
          Slot{pair_up(lines_, at), at.back() * lanes_, 0, less(first + vector, product(extents))});
      slot.point.insert(batch.begin(), batch.end());
      slot.active =
          builder_.let_index("last_lane", min(c_.column.extent() - slot.column, lanes_) - 1, lanes_) + 1;
    }
  }

  /// `expr` at a point, with a pointer of its own for each load, so that all of them step by one offset.
  Expr anchored(const Expr& expr, const DimMap<Dim>& point) {
    DimMap<Dim> origin = {{c_.column, 0}};
    for (const Symbol& index : c_.nest.reduced) origin.emplace(index, 0);
    return transform(substitute(expr, point), [&](const Expr& part) {
      if (part->kind != ExprKind::Load || as_dim(part->operands[0]) == nullptr) return part;
      const Dim start = substitute(part->operands[0]->dim, origin);
      return loop::load(builder_.alias(part->name, start), part->dtype, part->operands[0]->dim - start);
    });
  }

  void emit_tile(const Dim& first_row) {
    const Symbol& outer = c_.nest.reduced[0];
    const Shape inner = extents_of({c_.nest.reduced.begin() + 1, c_.nest.reduced.end()});
    const Dim steps = builder_.let(
        "steps", max(floor_div(turned(kTermsInBlock, machine_.knobs.depth), max(product(inner), 1)), 1));
    builder_.repeat("block", max(ceil_div(outer.extent(), steps), 1), [&](const Dim& block) {
      const Dim count = builder_.let("count", min(steps, outer.extent() - block * steps));
      builder_.isolate([&] { emit_pass(first_row, block * steps, count, less(Dim(0), block)); });
    });
    const Symbol row = Symbol::index("row", builder_.let("rows", min(rows_, c_.row_count() - first_row)));
    for (int64_t vector = 0; vector < vectors_; ++vector) {
      const Slot& slot = slots_[vector];
      const Symbol column = Symbol::index("column", slot.active);
      DimMap<Dim> point = pair_up(c_.rows, unflatten(first_row + row, extents_of(c_.rows)));
      point.insert(slot.point.begin(), slot.point.end());
      point.emplace(c_.column, slot.column + column);
      Nest nest;
      nest.indices = {row, column};
      nest.buffer = c_.nest.buffer;
      nest.offset = substitute(c_.nest.offset, point);
      nest.value = substitute(
          c_.nest.finish(loop::load(sums_, dtype_, (row * vectors_ + vector) * lanes_ + column)), point);
      builder_.when(slot.exists, [&] {
        for_outer(nest, 1, builder_, [&](const Nest& line) {
          builder_.lanes(lanes_, slot.active, [&](const Dim& lane) {
            builder_.store(line.buffer, substitute(line.offset, {{column, lane}}),
                           substitute(line.value, {{column, lane}}));
          });
        });
      });
    }
  }

  void for_terms(std::span<const Symbol> indices, DimMap<Dim>& point, const std::function<void()>& body) {
    if (indices.empty()) return body();
    builder_.unroll(indices[0].name(), indices[0].extent(), indices.size() == 1 ? kMostUnrolledTaps : 1,
                    [&](const Dim& value) {
                      point[indices[0]] = value;
                      for_terms(indices.subspan(1), point, body);
                    });
  }

  void emit_pass(const Dim& first_row, const Dim& start, const Dim& count, const Expr& continues) {
    const ScalarOp op = c_.nest.reduction.value();
    std::vector<Expr> lefts;
    std::vector<Expr> rights;
    std::vector<Expr> sums;
    for (int64_t row = 0; row < rows_; ++row) {
      DimMap<Dim> point =
          pair_up(c_.rows, unflatten(min(first_row + row, c_.row_count() - 1), extents_of(c_.rows)));
      point.insert(slots_[0].point.begin(), slots_[0].point.end());
      lefts.push_back(anchored(c_.left, point));
    }
    for (Slot slot : slots_) {
      slot.point.emplace(c_.column, slot.column + c_.column);
      rights.push_back(anchored(c_.right, slot.point));
    }
    for (int64_t i = 0; i < rows_ * vectors_; ++i)
      builder_.assign(sums.emplace_back(loop::variable(builder_.fresh("sum"), dtype_, lanes_)),
                      literal(identity_of(op, dtype_), dtype_));
    builder_.repeat("step", count, [&](const Dim& step) {
      DimMap<Dim> point = {{c_.nest.reduced[0], start + step}};
      for_terms(std::span(c_.nest.reduced).subspan(1), point, [&] { emit_step(lefts, rights, sums, point); });
    });
    const auto store = [&](bool adds) {
      for (int64_t i = 0; i < std::ssize(sums); ++i) {
        const Expr before = loop::load_vector(sums_, dtype_, Dim(i * lanes_), lanes_);
        builder_.store(sums_, Dim(i * lanes_), adds ? operation(op, {sums[i], before}) : sums[i]);
      }
    };
    builder_.when(continues, [&] { store(true); }, [&] { store(false); });
  }

  void emit_step(const std::vector<Expr>& lefts, const std::vector<Expr>& rights,
                 const std::vector<Expr>& sums, DimMap<Dim> point) {
    std::vector<Expr> vectors;
    for (int64_t vector = 0; vector < vectors_; ++vector) {
      const std::string name = builder_.fresh("right");
      builder_.lanes(lanes_, slots_[vector].active, [&](const Dim& lane) {
        point[c_.column] = lane;
        builder_.assign(loop::variable(name, dtype_), substitute(rights[vector], point));
      });
      vectors.push_back(loop::variable(name, dtype_, lanes_));
    }
    for (int64_t row = 0; row < rows_; ++row) {
      const Expr element = loop::variable(builder_.fresh("left"), dtype_, lanes_);
      builder_.assign(element, substitute(lefts[row], point));
      for (int64_t vector = 0; vector < vectors_; ++vector) {
        const Expr& sum = sums[(row * vectors_) + vector];
        builder_.assign(sum, accumulate(c_.nest.reduction.value(), sum, c_.term(element, vectors[vector])));
      }
    }
  }

  const Contraction& c_;
  const Machine& machine_;
  loop::Builder& builder_;
  DType dtype_;
  int lanes_;
  /// The indices of the batch that both operands depend on, and those that only the right one does.
  std::vector<Symbol> batch_;
  std::vector<Symbol> lines_;
  int64_t rows_;
  int64_t vectors_;
  std::vector<Slot> slots_;
  std::string sums_;
};

}  // namespace

bool slides(const Contraction& contraction, const Machine& machine) {
  const auto is_check = [](const Expr& part) { return part->kind == ExprKind::Check; };
  const auto is_strided = [&](const Expr& part) {
    return part->kind == ExprKind::Load && !is_regular(part->operands[0], contraction.column);
  };
  return contraction.slides && machine.lanes(contraction.right->dtype) > 1 &&
         !contains(contraction.nest.term, is_check) && !contains(contraction.right, is_strided);
}

void emit_sliding_tiles(const Contraction& contraction, const Machine& machine, loop::Builder& builder) {
  SlidingEmitter(contraction, machine, builder).emit();
}

}  // namespace supple::schedule

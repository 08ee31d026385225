#include "schedule/sorter.h"

namespace supple::schedule {

DType key_type(DType dtype) { return size_of(dtype) == 8 ? DType::I64 : DType::I32; }

Expr key_of(const Expr& x) {
  const DType type = key_type(x->dtype);
  if (x->dtype == DType::U32 || x->dtype == DType::U64)
    return operation(ScalarOp::Xor, {cast(x, type), literal(lowest(type), type)});
  if (!is_float(x->dtype)) return cast(x, type);
  const Expr real = is_half(x->dtype) ? cast(x, DType::F32) : x;
  const Expr bits = operation(ScalarOp::Bitcast, {real}, type);
  const Expr greatest = literal(highest(type), type);
  const Expr magnitude = operation(ScalarOp::And, {bits, greatest});
  const Expr key = select(less(bits, literal(0.0, type)), operation(ScalarOp::Neg, {magnitude}), magnitude);
  return select(equal(real, real), key, greatest);
}

Sorter::Sorter(RoutineBuilder& builder, DType type, const Dim& length, const Dim& most_wanted)
    : builder_(builder),
      type_(type),
      length_(length),
      half_(min(length, 2 * most_wanted + builder.width())),
      keys_(builder.declare("keys", type, 2 * half_)),
      positions_(builder.declare("positions", DType::I64, 2 * half_)),
      base_(builder.start("base", number(0))),
      count_(builder.start("count", number(0))),
      next_(builder.start("next", number(0))),
      bound_(builder.start("bound", literal(0.0, type))) {}

void Sorter::run(const RowReader& keys, const Expr& wanted, const Expr& most) {
  constexpr int64_t kMostInserted = 32;
  builder_.assign(count_, number(0));
  builder_.assign(next_, number(0));
  builder_.assign(bound_, most);
  const Expr has_more = less(next_, length_);
  const Expr is_dull = less(bound_, loop::across(ScalarOp::Min, keys(next_, builder_.width())));
  const auto skim = [&](const std::function<void(const Expr&)>& visit) {
    builder_.skim(next_, length_, is_dull, truth(true),
                  [&] { visit(builder_.start("key", keys(next_, 1))); });
  };
  const auto insert_each = [&] {
    skim([&](const Expr& candidate) {
      builder_.when(less_equal(candidate, bound_), [&] { insert(candidate, wanted); });
    });
  };
  // Collects twice as many as are wanted, and drops the worse half. Wanting all is thus one merge sort.
  const auto sort_batch = [&] {
    builder_.repeat_while(both(has_more, less(count_, wanted + wanted)), [&] {
      skim([&](const Expr& candidate) {
        put(base_ + count_, candidate, next_);
        builder_.advance(count_, less_equal(candidate, bound_));
      });
    });
    merge_sort();
    keep_best(wanted);
  };
  builder_.repeat_while(
      has_more, [&] { builder_.when(less_equal(wanted, number(kMostInserted)), insert_each, sort_batch); });
}

void Sorter::put(const Expr& offset, const Expr& value, const Expr& source) {
  builder_.store(keys_, offset, value);
  builder_.store(positions_, offset, source);
}

void Sorter::insert(const Expr& candidate, const Expr& wanted) {
  const Expr gap = builder_.start("gap", count_);
  const Expr before = gap - number(1);
  builder_.repeat_while(guard(less(number(0), gap), less(candidate, key(before)), truth(false)), [&] {
    put(base_ + gap, key(before), position(before));
    builder_.assign(gap, before);
  });
  put(base_ + gap, candidate, next_);
  builder_.advance(count_);
  keep_best(wanted);
}

void Sorter::keep_best(const Expr& wanted) {
  builder_.when(less_equal(wanted, count_), [&] {
    builder_.assign(count_, wanted);
    // A later key must be strictly less to displace this one, and none is less than the lowest.
    const Expr worst = key(wanted - number(1));
    builder_.assign(next_, select(equal(worst, literal(lowest(type_), type_)), length_, next_));
    builder_.assign(bound_, worst - literal(1.0, type_));
  });
}

void Sorter::merge_sort() {
  const Expr run = builder_.start("run", number(1));
  builder_.repeat_while(less(run, count_), [&] {
    const Expr done = builder_.start("done", number(0));
    builder_.repeat_while(less(done, count_), [&] { merge(done, run); });
    builder_.assign(base_, Expr(half_) - base_);
    builder_.advance(run, run);
  });
}

void Sorter::merge(const Expr& done, const Expr& run) {
  const auto take = [&](const Expr& rank) {
    put(Expr(half_) - base_ + done, key(rank), position(rank));
    builder_.advance(done);
  };
  const Expr left = builder_.start("left", done);
  const Expr middle = builder_.start("middle", smaller(left + run, count_));
  const Expr right = builder_.start("right", middle);
  const Expr end = builder_.start("end", smaller(middle + run, count_));
  builder_.repeat_while(both(less(left, middle), less(right, end)), [&] {
    const Expr overtakes = builder_.start("overtakes", less(key(right), key(left)));
    take(builder_.start("taken", select(overtakes, right, left)));
    builder_.advance(left, negation(overtakes));
    builder_.advance(right, overtakes);
  });
  const Expr rest = builder_.start("rest", select(less(left, middle), left, right));
  builder_.repeat_while(less(done, end), [&] {
    take(rest);
    builder_.advance(rest);
  });
}

}  // namespace supple::schedule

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
  constexpr int64_t kFewestCounted = 128;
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
  // Collects twice as many as are wanted, and drops the worse half. Wanting all is thus one sort.
  const auto sort_batch = [&] {
    builder_.repeat_while(both(has_more, less(count_, wanted + wanted)), [&] {
      skim([&](const Expr& candidate) {
        put(base_ + count_, candidate, next_);
        builder_.advance(count_, less_equal(candidate, bound_));
      });
    });
    // A GPU's thread has no room for the counts.
    builder_.when(
        builder_.width() > 1 ? less_equal(number(kFewestCounted), count_) : truth(false),
        [&] { radix_sort(); }, [&] { merge_sort(); });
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

void Sorter::radix_sort() {
  constexpr int64_t kDigits = 256;
  const std::string places = builder_.declare("places", DType::I64, kDigits);
  const auto place = [&](const Expr& digit) { return loop::load(places, DType::I64, digit); };
  const auto for_keys = [&](const std::function<void(const Expr& rank)>& body) {
    const Expr rank = builder_.start("rank", number(0));
    builder_.repeat_while(less(rank, count_), [&] {
      body(rank);
      builder_.advance(rank);
    });
  };
  // Above the least key, no bit is a sign, and the high bytes of keys that are close are all 0.
  const Expr least = builder_.start("least", key(number(0)));
  const Expr most = builder_.start("most", least);
  for_keys([&](const Expr& rank) {
    builder_.assign(least, smaller(least, key(rank)));
    builder_.assign(most, larger(most, key(rank)));
  });
  const auto above = [&](const Expr& value) {
    return cast(cast(value, DType::I64) - cast(least, DType::I64), DType::U64);
  };
  const Expr shift = builder_.start("shift", literal(0.0, DType::U64));
  const auto rest_of = [&](const Expr& value) {
    return operation(ScalarOp::ShiftRight, {above(value), shift});
  };
  const auto digit_at = [&](const Expr& rank) {
    return builder_.start("digit", cast(cast(rest_of(key(rank)), DType::U8), DType::I64));
  };
  builder_.repeat_while(negation(equal(rest_of(most), literal(0.0, DType::U64))), [&] {
    builder_.vector_loop(kDigits, builder_.width(), 1,
                         [&](const Dim& digit) { builder_.store(places, digit, number(0)); });
    for_keys([&](const Expr& rank) {
      const Expr digit = digit_at(rank);
      builder_.store(places, digit, place(digit) + number(1));
    });
    const Expr next = builder_.start("place", Expr(half_) - base_);
    builder_.repeat("digit", kDigits, [&](const Dim& digit) {
      const Expr count = builder_.start("count", place(digit));
      builder_.store(places, digit, next);
      builder_.advance(next, count);
    });
    for_keys([&](const Expr& rank) {
      const Expr digit = digit_at(rank);
      const Expr target = builder_.start("target", place(digit));
      put(target, key(rank), position(rank));
      builder_.store(places, digit, target + number(1));
    });
    builder_.assign(base_, Expr(half_) - base_);
    builder_.assign(shift, shift + literal(8.0, DType::U64));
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

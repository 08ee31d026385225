#include "schedule/routines.h"

#include <array>

#include "base/error.h"
#include "loop/builder.h"

namespace supple::schedule {
namespace {

/// Gives `lanes` consecutive elements of a row, or their keys, from a position.
using RowReader = std::function<Expr(const Expr& position, int lanes)>;

Expr number(int64_t value) { return Dim(value); }
Expr smaller(const Expr& a, const Expr& b) { return operation(ScalarOp::Min, {a, b}); }
Expr larger(const Expr& a, const Expr& b) { return operation(ScalarOp::Max, {a, b}); }

DType key_type(DType dtype) { return size_of(dtype) == 8 ? DType::I64 : DType::I32; }

/// A signed integer that orders as `x` does, with NaN greatest and both zeros equal.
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

/// The elements of `tensor` in one row, counted over all its other axes.
RowReader row_of(const KernelTensor& tensor, const Dim& row) {
  return [&tensor, start = row * tensor.type.shape.back()](const Expr& position, int lanes) {
    return loop::load_vector(tensor.name, tensor.type.dtype, position + Expr(start), lanes);
  };
}

Dim row_count(const KernelTensor& tensor) {
  return product(std::span(tensor.type.shape).first(tensor.type.rank() - 1));
}

/// A builder with the steps that loops over variables need.
class RoutineBuilder : public loop::Builder {
 public:
  RoutineBuilder(loop::Function& function, int width) : Builder(function), width_(width) {}

  int width() const { return width_; }

  /// A new variable that starts as `value`.
  Expr start(const std::string& name, const Expr& value) {
    Expr variable = loop::variable(fresh(name), value->dtype);
    assign(variable, value);
    return variable;
  }

  void advance(const Expr& variable, const Expr& step = number(1)) {
    assign(variable, variable + cast(step, DType::I64));
  }

  /// Moves `next` past the whole vectors for which `is_dull` holds, and then through one more vector, calling
  /// `visit` at each element for as long as `proceeds` holds.
  void skim(const Expr& next, const Dim& length, const Expr& is_dull, const Expr& proceeds,
            const Body& visit) {
    repeat_while(guard(less_equal(next + number(width_), length), is_dull, truth(false)),
                 [&] { advance(next, number(width_)); });
    const Expr end = start("end", smaller(next + number(width_), length));
    repeat_while(both(less(next, end), proceeds), [&] {
      visit();
      advance(next);
    });
  }

 private:
  int width_;
};

/// Finds the least keys of a row, in order. It collects about twice as many as are wanted, sorts them and
/// drops the worse half, whose bound then lets it skim most of what follows. Wanting all is one merge sort.
class Sorter {
 public:
  Sorter(RoutineBuilder& builder, DType key_type, const Dim& length, const Dim& most_wanted)
      : builder_(builder),
        key_type_(key_type),
        length_(length),
        half_(min(length, 2 * most_wanted + builder.width())),
        keys_(builder.declare("keys", key_type, 2 * half_)),
        positions_(builder.declare("positions", DType::I64, 2 * half_)),
        base_(builder.start("base", number(0))),
        count_(builder.start("count", number(0))) {}

  /// Finds up to `wanted` keys, which is at least 1, among those that are at most `most`.
  void run(const RowReader& keys, const Expr& wanted, const Expr& most) {
    const Expr bound = builder_.start("bound", most);
    const Expr next = builder_.start("next", number(0));
    builder_.assign(count_, number(0));
    builder_.repeat_while(less(next, length_), [&] {
      builder_.repeat_while(both(less(next, length_), less(count_, wanted + wanted)),
                            [&] { collect(keys, next, bound); });
      merge_sort();
      builder_.when(less_equal(wanted, count_), [&] {
        builder_.assign(count_, wanted);
        // A later key must be strictly less to displace this one, and none is less than the lowest.
        const Expr worst = key(wanted - number(1));
        builder_.assign(next, select(equal(worst, literal(lowest(key_type_), key_type_)), length_, next));
        builder_.assign(bound, worst - literal(1.0, key_type_));
      });
    });
  }

  /// How many it found.
  const Expr& count() const { return count_; }
  Expr position(const Expr& rank) const { return loop::load(positions_, DType::I64, base_ + rank); }

 private:
  Expr key(const Expr& rank) const { return loop::load(keys_, key_type_, base_ + rank); }

  void collect(const RowReader& keys, const Expr& next, const Expr& bound) {
    const Expr is_dull = less(bound, loop::across(ScalarOp::Min, keys(next, builder_.width())));
    builder_.skim(next, length_, is_dull, truth(true), [&] {
      const Expr candidate = builder_.start("key", keys(next, 1));
      builder_.store(keys_, base_ + count_, candidate);
      builder_.store(positions_, base_ + count_, next);
      builder_.advance(count_, less_equal(candidate, bound));
    });
  }

  /// Merges runs of 1, 2, 4... back and forth between the halves of the buffers.
  void merge_sort() {
    const Expr run = builder_.start("run", number(1));
    builder_.repeat_while(less(run, count_), [&] {
      const Expr done = builder_.start("done", number(0));
      builder_.repeat_while(less(done, count_), [&] { merge(done, run); });
      builder_.assign(base_, Expr(half_) - base_);
      builder_.advance(run, run);
    });
  }

  /// Merges the two runs that start at `done`, and moves that past them. No branch depends on one comparison.
  void merge(const Expr& done, const Expr& run) {
    const auto take = [&](const Expr& rank) {
      const Expr target = Expr(half_) - base_ + done;
      builder_.store(keys_, target, key(rank));
      builder_.store(positions_, target, position(rank));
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

  RoutineBuilder& builder_;
  DType key_type_;
  Dim length_;
  Dim half_;
  std::string keys_;
  std::string positions_;
  /// Where the half that is in use starts.
  Expr base_;
  Expr count_;
};

void emit_sort(const Kernel& kernel, bool descending, RoutineBuilder& builder) {
  const KernelTensor& x = kernel.inputs[0];
  const Dim count = kernel.outputs[0].type.shape.back();
  const Dim row = builder.split_into_tasks({row_count(x)})[0];
  const RowReader elements = row_of(x, row);
  const auto keys = [&](const Expr& position, int lanes) {
    const Expr key = key_of(elements(position, lanes));
    return descending ? negation(key) : key;
  };
  const DType type = key_type(x.type.dtype);
  builder.when(less(Dim(0), count), [&] {
    Sorter sorter(builder, type, x.type.shape.back(), count);
    sorter.run(keys, count, literal(highest(type), type));
    builder.repeat("rank", count, [&](const Dim& rank) {
      builder.store(kernel.outputs[0].name, row * count + rank, sorter.position(rank));
    });
  });
}

void emit_search(const Kernel& kernel, RoutineBuilder& builder) {
  constexpr int64_t kBlock = 256;
  const KernelTensor& sorted = kernel.inputs[0];
  const KernelTensor& sought = kernel.inputs[1];
  const Dim count = sought.type.shape.back();
  const std::vector<Dim> task = builder.split_into_tasks({row_count(sought), ceil_div(count, kBlock)});
  builder.repeat("item", min(count - task[1] * kBlock, kBlock), [&](const Dim& item) {
    const Dim position = task[1] * kBlock + item;
    const Expr key = builder.start("key", key_of(row_of(sought, task[0])(position, 1)));
    const Expr low = builder.start("low", number(0));
    const Expr high = builder.start("high", sorted.type.shape.back());
    builder.repeat_while(less(low, high), [&] {
      const Expr middle = builder.start("middle", operation(ScalarOp::ShiftRight, {low + high, number(1)}));
      const Expr beyond = builder.start("beyond", less(key, key_of(row_of(sorted, task[0])(middle, 1))));
      builder.assign(low, select(beyond, low, middle + number(1)));
      builder.assign(high, select(beyond, middle, high));
    });
    builder.store(kernel.outputs[0].name, task[0] * count + position, low);
  });
}

void emit_find(const Kernel& kernel, RoutineBuilder& builder) {
  const RowReader flags = row_of(kernel.inputs[0], 0);
  const Dim length = kernel.inputs[0].type.count();
  const Expr next = builder.start("next", number(0));
  const Expr found = builder.start("found", number(0));
  const Expr has_room = less(found, kernel.outputs[0].type.count());
  const Expr is_dull = negation(loop::across(ScalarOp::Or, flags(next, builder.width())));
  builder.repeat_while(both(less(next, length), has_room), [&] {
    builder.skim(next, length, is_dull, has_room, [&] {
      builder.store(kernel.outputs[0].name, found, next);
      builder.advance(found, flags(next, 1));
    });
  });
}

/// The low corner, and then the high one.
using Box = std::array<Expr, 4>;

Expr overlaps(const Box& a, const Box& b, const Expr& most_overlap) {
  const auto area = [](const Box& box) { return (box[2] - box[0]) * (box[3] - box[1]); };
  const Box shared = {larger(a[0], b[0]), larger(a[1], b[1]), smaller(a[2], b[2]), smaller(a[3], b[3])};
  const Expr meet = both(less(shared[0], shared[2]), less(shared[1], shared[3]));
  return both(meet, less(most_overlap, area(shared) / (area(a) + area(b) - area(shared))));
}

/// The boxes that one class has kept, with a plane for each side, so that a vector tests several at once.
class KeptBoxes {
 public:
  KeptBoxes(RoutineBuilder& builder, const Dim& most)
      : builder_(builder),
        most_(most),
        planes_(builder.declare("kept", DType::F32, 4 * most)),
        count_(builder.start("count", number(0))) {}

  const Expr& count() const { return count_; }

  /// A variable that says whether `box` overlaps none of them too much.
  Expr admits(const Box& box, const Expr& most_overlap) {
    const int width = builder_.width();
    const Expr is_clear = builder_.start("clear", truth(true));
    const Expr next = builder_.start("next", number(0));
    builder_.repeat_while(both(less(next, count_), is_clear), [&] {
      // The lanes that are left out hold an empty box.
      const Expr active = cast(smaller(count_ - next, number(width)), DType::I32);
      const Expr mask = width == 1 ? Expr() : less(loop::ramp(width, DType::I32), active);
      Box others;
      for (int side = 0; side < 4; ++side)
        others.at(side) = loop::load_vector(planes_, DType::F32, next + Expr(side * most_), width, 1, mask);
      builder_.assign(is_clear, negation(loop::across(ScalarOp::Or, overlaps(box, others, most_overlap))));
      builder_.advance(next, number(width));
    });
    return is_clear;
  }

  void add(const Box& box) {
    for (int side = 0; side < 4; ++side) builder_.store(planes_, count_ + Expr(side * most_), box.at(side));
    builder_.advance(count_);
  }

 private:
  RoutineBuilder& builder_;
  Dim most_;
  std::string planes_;
  Expr count_;
};

/// Sorts only the best few candidates at first, and more if too many of those are suppressed.
void emit_suppress(const Kernel& kernel, RoutineBuilder& builder) {
  constexpr int64_t kGrowth = 8;
  const KernelTensor& scores = kernel.inputs[1];
  const std::string& result = kernel.outputs[0].name;
  const Dim length = scores.type.shape[2];
  const Dim most = kernel.outputs[0].type.shape[2] - 1;
  const std::vector<Dim> task = builder.split_into_tasks({scores.type.shape[0], scores.type.shape[1]});
  const Dim row = task[0] * scores.type.shape[1] + task[1];
  const auto read = [&](size_t input, const Expr& offset) {
    return loop::load(kernel.inputs[input].name, DType::F32, offset);
  };
  const auto rank_of = [](const Expr& score) { return key_of(operation(ScalarOp::Neg, {score})); };
  const auto keys = [&](const Expr& position, int lanes) {
    return rank_of(row_of(scores, row)(position, lanes));
  };
  const Expr worst = kernel.inputs.size() > 3 ? rank_of(read(3, number(0))) - literal(1.0, DType::I32)
                                              : literal(highest(DType::I32), DType::I32);

  Sorter sorter(builder, DType::I32, length, length);
  KeptBoxes kept(builder, most);
  const Expr has_room = less(kept.count(), most);
  const Expr tried = builder.start("tried", number(0));
  const Expr wanted = builder.start("wanted", 2 * most);
  const Expr may_have_more = builder.start("more", truth(true));
  builder.repeat_while(both(may_have_more, has_room), [&] {
    sorter.run(keys, wanted, worst);
    builder.repeat_while(both(less(tried, sorter.count()), has_room), [&] {
      const Expr position = builder.start("position", sorter.position(tried));
      Box box;
      for (int side = 0; side < 4; ++side)
        box.at(side) =
            builder.start("side", read(0, position * number(4) + Expr(task[0] * length * 4 + side)));
      builder.when(kept.admits(box, read(2, number(0))), [&] {
        kept.add(box);
        builder.store(result, kept.count() + Expr(row * (most + 1)), position);
      });
      builder.advance(tried);
    });
    builder.assign(may_have_more, both(equal(sorter.count(), wanted), less(wanted, length)));
    builder.assign(wanted, wanted * number(kGrowth));
  });
  builder.store(result, row * (most + 1), kept.count());
}

}  // namespace

loop::Function emit_routine(const Kernel& kernel, const Machine& machine) {
  // Rough operations for each result. Skimming the inputs costs far less for each element.
  constexpr int64_t kWorkForResult = 32;
  loop::Function function;
  function.sizes = kernel.size_symbols();
  for (const auto& [name, type] : kernel.inputs) {
    function.buffers.push_back({loop::Buffer::Kind::Input, name, type.dtype, type.count()});
    function.work = function.work + floor_div(type.count(), 2);
  }
  const auto& [name, type] = kernel.outputs.at(0);
  function.buffers.push_back({loop::Buffer::Kind::Output, name, type.dtype, type.count()});
  function.work = function.work + type.count() * kWorkForResult;

  RoutineBuilder builder(function, machine.lanes());
  if (kernel.routine == "sort" || kernel.routine == "sort_descending") {
    emit_sort(kernel, kernel.routine != "sort", builder);
  } else if (kernel.routine == "search") {
    emit_search(kernel, builder);
  } else if (kernel.routine == "find") {
    emit_find(kernel, builder);
  } else {
    SUPPLE_CHECK(kernel.routine == "suppress", "no loops for the routine " + kernel.routine);
    emit_suppress(kernel, builder);
  }
  return function;
}

}  // namespace supple::schedule

#include "schedule/routines.h"

#include <array>

#include "base/error.h"
#include "schedule/sorter.h"

namespace supple::schedule {
namespace {

/// The elements of `tensor` in one row, counted over all its other axes.
RowReader row_of(const KernelTensor& tensor, const Dim& row) {
  return [&tensor, start = row * tensor.type.shape.back()](const Expr& position, int lanes) {
    return loop::load_vector(tensor.name, tensor.type.dtype, position + Expr(start), lanes);
  };
}

Dim row_count(const KernelTensor& tensor) {
  return product(std::span(tensor.type.shape).first(tensor.type.rank() - 1));
}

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

/// Stockham's form, which needs no reordering at the end: each pass combines the two halves of the row into
/// blocks that are twice as long as the last pass's.
void emit_fft(const Kernel& kernel, RoutineBuilder& builder) {
  const KernelTensor& x = kernel.inputs[0];
  const DType dtype = x.type.dtype;
  const Dim length = x.type.shape.back();
  const Dim half = floor_div(length, 2);
  const Dim row = builder.split_into_tasks({product(std::span(x.type.shape).first(x.type.rank() - 2))})[0];
  const auto copy = [&](const std::string& to, const std::string& from) {
    builder.vector_loop(2 * length, builder.width(), 1,
                        [&](const Dim& i) { builder.store(to, i, loop::load(from, dtype, i)); });
  };
  const std::string halves = builder.declare("halves", dtype, 4 * length);
  copy(halves, builder.alias(x.name, row * 2 * length));
  const Expr base = builder.start("base", number(0));
  const Expr run = builder.start("run", number(1));
  builder.repeat_while(less(run, length), [&] {
    const Dim block = builder.let_index("block", run - number(1), length) + 1;
    const std::string from = builder.alias(halves, base);
    builder.assign(base, Expr(2 * length) - base);
    const std::string to = builder.alias(halves, base);
    const auto butterfly = [&](const Dim& start, const Dim& i) {
      const auto first = [&](int part) { return loop::load(from, dtype, part * length + start + i); };
      const auto second = [&](int part) { return loop::load(from, dtype, part * length + half + start + i); };
      const auto root = [&](int part) {
        return loop::load(kernel.inputs[1].name, dtype, part * half + start);
      };
      const std::array gap = {builder.start("gap", first(0) - second(0)),
                              builder.start("gap", first(1) - second(1))};
      for (const int part : {0, 1})
        builder.store(to, part * length + 2 * start + i, first(part) + second(part));
      builder.store(to, 2 * start + block + i, gap[0] * root(0) - gap[1] * root(1));
      builder.store(to, length + 2 * start + block + i, gap[0] * root(1) + gap[1] * root(0));
    };
    builder.repeat("pair", floor_div(half, block), [&](const Dim& pair) {
      const auto at = [&](const Dim& i) { butterfly(pair * block, i); };
      builder.when(
          less(block, number(builder.width())), [&] { builder.repeat("i", block, at); },
          [&] { builder.vector_loop(block, builder.width(), 1, at); });
    });
    builder.advance(run, run);
  });
  copy(builder.alias(kernel.outputs[0].name, row * 2 * length), builder.alias(halves, base));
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

  RoutineBuilder builder(function, machine.lanes(kernel.inputs[0].type.dtype));
  if (kernel.routine == "fft") {
    emit_fft(kernel, builder);
  } else if (kernel.routine == "sort" || kernel.routine == "sort_descending") {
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

// The steps of a random graph. Each takes an item, and gives a new one or throws Rejected.
#include "support/random_graph.h"

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "graph/reshaping.h"
#include "ops/basic.h"
#include "support/graph_draft.h"

namespace supple::test {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)
using enum ScalarOp;

constexpr int64_t kMostElements = 80000;
constexpr int64_t kMostProducts = 1000000;
constexpr double kMostError = 0.1;

// What is known of the elements.

double epsilon(DType dtype) {
  if (is_half(dtype)) return dtype == DType::F16 ? 0x1p-10 : 0x1p-7;
  return dtype == DType::F32 ? 0x1p-23 : 0x1p-52;
}

Value apply(ScalarOp op, const std::vector<Value>& operands) { return ops::elementwise(op, operands); }

/// `x`, clamped unless its elements are known to be within `bound`.
Item limited(const Item& x, double bound) {
  if (!is_float(x.value.dtype()) || x.bound <= bound) return x;
  const Value top = ops::scalar_like(x.value, std::min(bound, 3.0));
  const Value clamped = apply(Min, {apply(Max, {x.value, -top}), top});
  if (x.error > 0 || x.whole) return {clamped, std::min(bound, 3.0), x.error, x.whole};
  return {apply(Floor, {clamped}), std::min(bound, 3.0), 0, true};
}

/// For a step that would magnify an error.
Value exactly(const Item& x) {
  reject_unless(x.error == 0);
  return x.value;
}

/// The result of arithmetic that may round differently from the reference's, in up to `roundings` places.
Item rounded(Value value, double bound, double error, bool whole, double roundings) {
  if (!is_float(value.dtype())) return {value};
  const double unit = epsilon(value.dtype());
  if (whole && bound * unit <= 1) return {value, bound, 0, true};
  return {value, bound, error + (roundings * unit * bound), false};
}

Item either(Value value, const Item& a, const Item& b) {
  return {value, std::max(a.bound, b.bound), std::max(a.error, b.error), a.whole && b.whole};
}

Item combine(ScalarOp op, Item a, Item b) {
  if (op == Min || op == Max) return either(apply(op, {a.value, b.value}), a, b);
  if (a.error == 0 && b.error == 0 && std::isinf(a.bound + b.bound)) return {apply(op, {a.value, b.value})};
  a = limited(a, 1000);
  b = limited(b, 1000);
  const double bound = op == Mul ? a.bound * b.bound : a.bound + b.bound;
  reject_unless(!is_half(a.value.dtype()) || bound < 60000);
  const double error = op == Mul ? (a.error * (b.bound + b.error)) + (b.error * a.bound) : a.error + b.error;
  return rounded(apply(op, {a.value, b.value}), bound, error, a.whole && b.whole, 2);
}

/// `value` combines up to `terms` elements of `x` by `op`.
Item reduced(Value value, ScalarOp op, const Item& x, int64_t terms) {
  if (op == Min || op == Max) return {value, INFINITY, x.error, x.whole};
  if (op == Mul) {
    reject_unless(x.whole || !is_float(value.dtype()));
    return x.as(value);
  }
  const auto count = static_cast<double>(terms);
  return rounded(value, x.bound * count, x.error * count, x.whole, 4 + std::sqrt(count));
}

Item product_sum(GraphDraft& draft, Value value, const Item& a, const Item& b, const Dim& depth) {
  reject_unless(draft.most(value->type.count() * depth) <= kMostProducts);
  const Item term{value, a.bound * b.bound, (a.error * b.bound) + (b.error * a.bound), a.whole && b.whole};
  return reduced(value, Add, term, draft.most(depth));
}

std::pair<ScalarOp, Item> choose_reducer(GraphDraft& draft, const Item& x) {
  const ScalarOp op = x.value.dtype() == DType::Bool ? draft.one_of({Min, Max})
                                                     : draft.one_of({Add, Add, Add, Add, Mul, Min, Max, Max});
  return {op, op == Min || op == Max ? x : limited(x, op == Mul ? 1 : 100)};
}

int64_t any_axis(GraphDraft& draft, const Item& x) {
  reject_unless(x.value.rank() > 0);
  return draft.between(0, x.value.rank() - 1);
}

// Elementwise steps.

Item arithmetic(GraphDraft& draft, const Item& x) {
  const Item other = draft.partner(x);
  const ScalarOp op = x.value.dtype() == DType::Bool ? draft.one_of({Min, Max})
                                                     : draft.one_of({Add, Add, Sub, Mul, Mul, Min, Max});
  return draft.chance(70) ? combine(op, x, other) : combine(op, other, x);
}

Item exact_function(GraphDraft& draft, const Item& x) {
  const Value value = exactly(x);
  const Value other = exactly(draft.partner(x));
  if (value.dtype() == DType::Bool)
    return {apply(draft.one_of({And, Or, Xor}), {apply(Not, {value}), other})};
  if (draft.chance(30)) return x.as(apply(draft.one_of({Neg, Abs}), {value}));
  if (draft.chance(35)) {
    // Sums may give either zero, so no divisor is one.
    const Value is_zero = apply(Equal, {other, ops::scalar_like(other, 0)});
    return {apply(draft.one_of({Div, Rem}),
                  {value, apply(Select, {is_zero, ops::scalar_like(other, 2), other})})};
  }
  if (is_float(value.dtype()))
    return {apply(draft.one_of({Floor, Ceil, Round, draft.allows_winograd() ? Abs : Sqrt}), {value})};
  return {apply(draft.one_of({And, Or, Xor, ShiftLeft, ShiftRight}), {value, other})};
}

Item smooth_function(GraphDraft& draft, const Item& given) {
  reject_unless(is_float(given.value.dtype()));
  const Item x = limited(given, 3);
  const ScalarOp op = draft.one_of({Exp, Exp, Tanh, Erf, Log, Sin, Atan, Pow, MulAdd});
  if (op == Exp) return rounded(apply(Exp, {x.value}), 21, 25 * x.error, false, 4);
  if (op == MulAdd) return rounded(apply(op, {x.value, x.value, x.value}), 12, 8 * x.error, x.whole, 2);
  if (op != Log && op != Pow) return rounded(apply(op, {x.value}), 1.5, 1.2 * x.error, false, 8);
  const Value positive = apply(Abs, {x.value}) + ops::scalar_like(x.value, 1);
  if (op == Log) return rounded(apply(Log, {positive}), 1.5, x.error, false, 8);
  const Value exponent = ops::scalar_like(x.value, draft.one_of({2.0, 3.0, 0.5, -0.5, -1.0, 1.5}));
  return rounded(apply(Pow, {positive, exponent}), 64, 50 * x.error, false, 4);
}

Item compare(GraphDraft& draft, const Item& x) {
  const Item other = draft.partner(x);
  const Value holds = apply(draft.one_of({Equal, Less, LessEqual}), {exactly(x), exactly(other)});
  return draft.chance(25) ? Item{holds} : either(apply(Select, {holds, x.value, other.value}), x, other);
}

Item convert(GraphDraft& draft, const Item& x) {
  const DType from = x.value.dtype();
  const DType to = draft.any_dtype();
  if (is_integer(from) && to != DType::Bool && size_of(from) == size_of(to) && draft.chance(50))
    return {draft.graph().add(Elementwise(Bitcast, to), {x.value})};
  if (is_float(to) && x.bound < 1000) return rounded(ops::cast(x.value, to), x.bound, x.error, x.whole, 1);
  return {ops::cast(exactly(x), to)};
}

/// Mixes in the positions along an axis, or the sizes themselves.
Item positions(GraphDraft& draft, const Item& x) {
  const int64_t axis = any_axis(draft, x);
  reject_unless(x.value.dtype() != DType::Bool);
  Shape shape(x.value.rank(), 1);
  shape[axis] = x.value.size(axis);
  const Value numbers = draft.chance(70) ? ops::reshape(ops::iota(draft.graph(), shape[axis]), shape)
                                         : ops::sizes(draft.graph(), {}, {shape[axis]});
  const Item derived = draft.chance(50)
                           ? Item{numbers}
                           : draft.one_of({arithmetic, compare, exact_function})(draft, {numbers});
  reject_unless(draft.broadcast_in_every_run(x.value.shape(), derived.value.shape()));
  return combine(draft.one_of({Add, Mul, Min}), x, {ops::cast(derived.value, x.value.dtype())});
}

// Movement.

Item reshape(GraphDraft& draft, const Item& x) {
  Shape shape = x.value.shape();
  const int64_t axis = any_axis(draft, x);
  if (axis > 0 && draft.chance(45)) {
    shape[axis - 1] = shape[axis - 1] * shape[axis];
    shape.erase(shape.begin() + axis);
  } else if (draft.chance(15)) {
    shape = permute(shape, draft.permutation(x.value.rank()));
  } else {
    Dim factor = 1;
    for (int attempt = 0; attempt < 4 && factor == 1; ++attempt) {
      const Dim candidate = draft.chance(50) ? draft.known_size(64) : draft.one_of({2, 3, 4, 8, 16});
      if (candidate != 0 && exact_div(shape[axis], candidate)) factor = candidate;
    }
    shape[axis] = exact_div(shape[axis], factor).value();
    shape.insert(shape.begin() + axis + draft.between(0, 1), factor);
  }
  return x.as(ops::reshape(x.value, shape));
}

Item transpose(GraphDraft& draft, const Item& x) {
  reject_unless(x.value.rank() > 1);
  return x.as(ops::transpose(x.value, draft.permutation(x.value.rank())));
}

Item slice(GraphDraft& draft, const Item& x) {
  const int64_t axis = any_axis(draft, x);
  const Dim size = x.value.size(axis);
  if (draft.chance(15)) {
    const Dim cut = clamp(draft.read_size(size), 0, size);
    return x.as(draft.chance(50) ? ops::narrow(x.value, axis, 0, cut)
                                 : ops::narrow(x.value, axis, cut, size - cut));
  }
  const Dim skipped = min(draft.chance(20) ? draft.known_size(5) : draft.between(0, 2), size);
  const int64_t step = draft.one_of({1, 1, 1, 2, 3, -1, -2});
  Dim count = ceil_div(size - skipped, std::abs(step));
  if (draft.chance(25)) count = min(count, draft.known_size(17));
  return x.as(ops::narrow(x.value, axis, step > 0 ? skipped : size - 1 - skipped, count, step));
}

Item stretch(GraphDraft& draft, const Item& x) {
  Shape shape = x.value.shape();
  if (std::ranges::count(shape, Dim(1)) == 0)
    shape.insert(shape.begin() + draft.between(0, x.value.rank()), 1);
  const Value aligned = ops::reshape(x.value, shape);
  for (Dim& size : shape) size = size == 1 ? draft.known_size(17) : size;
  return x.as(ops::broadcast_to(aligned, shape));
}

Item pad(GraphDraft& draft, const Item& x) {
  Pad pad;
  for (const Dim& size : x.value.shape()) {
    const bool pads = draft.chance(50);
    const auto amount = [&] { return draft.chance(15) ? draft.known_size(9) : draft.between(-2, 3); };
    for (Shape* amounts : {&pad.before, &pad.after}) amounts->push_back(pads ? amount() : 0);
    if (draft.most(-(size + pad.before.back() + pad.after.back())) > 0)
      pad.after.back() = max(-pad.before.back(), 0);
  }
  const Item fill = draft.operand(x.value.dtype(), {});
  return either(draft.graph().add(pad, {x.value, fill.value}), x, fill);
}

Item concat(GraphDraft& draft, const Item& x) {
  const int64_t axis = any_axis(draft, x);
  Item all = x;
  std::vector<Value> parts = {x.value};
  for (int64_t more = draft.between(1, 2); more > 0; --more) {
    Shape shape = x.value.shape();
    shape[axis] = draft.size(17);
    const Item part = draft.chance(25) ? x : draft.operand(x.value.dtype(), shape);
    parts.insert(parts.begin() + draft.between(0, std::ssize(parts)), part.value);
    all = either({}, all, part);
  }
  return all.as(draft.graph().add(Concat(axis), parts));
}

/// Subscripts for one or two axes of `x`, from `axis` on.
std::vector<Value> choose_indices(GraphDraft& draft, const Item& x, int64_t axis) {
  const Dim size = x.value.size(axis);
  if (draft.chance(15)) {
    const Value ascending = ops::iota(draft.graph(), size);
    return {draft.chance(50) ? ascending : ops::scalar_like(ascending, -1) - ascending};
  }
  Shape shape;
  for (int64_t rank = draft.between(0, 2); rank > 0; --rank) shape.push_back(draft.size(rank == 1 ? 33 : 3));
  if (!shape.empty() && !size.is_constant()) shape[0] = min(size, 1) * draft.fixed_size(17);
  std::vector<Value> indices = {draft.indices(shape, size)};
  if (axis + 1 < x.value.rank() && draft.chance(30))
    indices.push_back(draft.indices(shape, x.value.size(axis + 1)));
  return indices;
}

Item gather(GraphDraft& draft, const Item& x) {
  const int64_t axis = any_axis(draft, x);
  std::vector<Value> operands = choose_indices(draft, x, axis);
  operands.insert(operands.begin(), x.value);
  return x.as(draft.graph().add(Gather(axis), operands));
}

Item scatter(GraphDraft& draft, const Item& x) {
  const int64_t axis = any_axis(draft, x);
  std::vector<Value> operands = choose_indices(draft, x, axis);
  operands.insert(operands.begin(), exactly(x));
  const Value selected = draft.graph().add(Gather(axis), operands);
  const Value updates = draft.chance(25) ? selected : draft.operand(x.value.dtype(), selected.shape()).value;
  operands.insert(operands.begin() + 1, updates);
  const ScalarOp op = x.value.dtype() == DType::Bool ? Max : draft.one_of({Add, Mul, Min});
  return {draft.graph().add(Scatter(axis, draft.chance(50) ? std::optional(op) : std::nullopt), operands)};
}

// Reductions.

Item scan(GraphDraft& draft, const Item& given) {
  const int64_t axis = any_axis(draft, given);
  const auto [op, x] = choose_reducer(draft, given);
  return reduced(draft.graph().add(Scan(op, axis), {x.value}), op, x, draft.most(x.value.size(axis)));
}

Item reduce_over(GraphDraft& draft, ScalarOp op, const Item& x, const Integers& axes) {
  const int64_t terms = draft.most(product(permute(x.value.shape(), axes)));
  return reduced(draft.graph().add(Reduce(op, axes), {x.value}), op, x, terms);
}

Integers choose_axes(GraphDraft& draft, const Item& x) {
  reject_unless(x.value.rank() > 0);
  if (draft.chance(45)) return {x.value.rank() - 1};
  Integers axes = draft.permutation(x.value.rank());
  axes.resize(draft.between(1, x.value.rank()));
  std::ranges::sort(axes);
  return axes;
}

Item reduce(GraphDraft& draft, const Item& given) {
  const auto [op, x] = choose_reducer(draft, given);
  const Item result = reduce_over(draft, op, x, choose_axes(draft, x));
  if (draft.chance(35) && x.value.dtype() != DType::Bool)
    return combine(draft.one_of({Sub, Mul, Max}), x, result);
  Shape shape = result.value.shape();
  if (draft.chance(50)) std::erase(shape, Dim(1));
  return result.as(ops::reshape(result.value, shape));
}

Item softmax(GraphDraft& draft, const Item& given) {
  reject_unless(given.value.dtype() == DType::F32 || given.value.dtype() == DType::F64);
  const Item x = limited(given, 30);
  const Integers axes = choose_axes(draft, x);
  const Value powers = apply(Exp, {x.value - draft.graph().add(Reduce(Max, axes), {x.value})});
  return rounded(powers / draft.graph().add(Reduce(Add, axes), {powers}), 1, 5 * x.error, false, 64);
}

/// A norm without its divisions, so that it can be exact.
Item norm(GraphDraft& draft, const Item& given) {
  reject_unless(given.value.dtype() != DType::Bool);
  const Item x = limited(given, 10);
  const Integers axes = choose_axes(draft, x);
  const Item centred = limited(combine(Sub, x, reduce_over(draft, Add, x, axes)), 30);
  const Item scaled = combine(Mul, centred, reduce_over(draft, Add, combine(Mul, centred, centred), axes));
  return combine(Add, scaled, draft.partner(scaled));
}

/// The windows along one axis.
struct Window {
  Dim taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Dim before = 0;
  Dim count;
};

Window choose_window(GraphDraft& draft, const Dim& size, bool for_winograd = false) {
  Window window{draft.one_of({1, 2, 3, 3, 5}), draft.one_of({1, 1, 2, 3}), draft.one_of({1, 1, 1, 2}), 0, 0};
  if (draft.chance(8)) window.taps = draft.known_size(9);
  if (for_winograd) window = {3, 1, 1, 0, 0};
  const Dim span = ((window.taps - 1) * window.dilation) + 1;
  const Dim half = floor_div(span, 2);
  if (draft.chance(25)) {
    window.count = ceil_div(size, window.stride);
    window.before = floor_div(max((window.count - 1) * window.stride + span - size, 0), 2);
  } else {
    window.before = draft.one_of<Dim>({0, half, half, span, -1});
    window.count =
        max(floor_div(size + window.before + draft.one_of<Dim>({0, half}) - span, window.stride) + 1, 0);
  }
  return window;
}

Item pool(GraphDraft& draft, const Item& given) {
  reject_unless(given.value.rank() > 0);
  const auto [op, x] = choose_reducer(draft, given);
  WindowReduce pool(op, {}, {}, {}, {}, {});
  for (int axis = 0; axis < x.value.rank(); ++axis) {
    const bool slides = draft.chance(axis + 1 == x.value.rank() ? 30 : 70);
    const Window window =
        slides ? choose_window(draft, x.value.size(axis)) : Window{.count = x.value.size(axis)};
    pool.window.push_back(window.taps);
    pool.strides.push_back(window.stride);
    pool.dilations.push_back(window.dilation);
    pool.before.push_back(window.before);
    pool.shape.push_back(window.count);
  }
  reject_unless(draft.most(product(pool.shape) * product(pool.window)) <= kMostProducts);
  return reduced(draft.graph().add(pool, {x.value}), op, x, draft.most(product(pool.window)));
}

// Contractions.

/// An operand of that shape, perhaps stored in another order or with a prologue.
Item factor(GraphDraft& draft, DType dtype, const Shape& shape) {
  Integers order = draft.permutation(static_cast<int>(shape.size()));
  if (draft.chance(60)) std::ranges::sort(order);
  Item stored = draft.operand(dtype, permute(shape, order));
  if (draft.chance(15)) stored = combine(Add, stored, stored);
  return limited(stored.as(ops::transpose(stored.value, inverse(order))), 100);
}

Item dot(GraphDraft& draft, const Item& given) {
  reject_unless(given.value.rank() >= 2 && given.value.dtype() != DType::Bool);
  const Item x = limited(given, 100);
  const bool on_the_right = draft.chance(25);
  if (draft.chance(15)) {
    Integers order = draft.permutation(x.value.rank());
    std::ranges::sort(order);
    std::swap(order.rbegin()[0], order.rbegin()[1]);
    const Value square = draft.graph().add(Dot(), {x.value, ops::transpose(x.value, order)});
    return product_sum(draft, square, x, x, x.value.size(-1));
  }
  Shape shape = x.value.shape();
  shape.rbegin()[on_the_right ? 0 : 1] = x.value.size(on_the_right ? -2 : -1);
  shape.rbegin()[on_the_right ? 1 : 0] = draft.size(draft.one_of({9, 65, 257}));
  if (!on_the_right && draft.chance(50)) shape.erase(shape.begin(), shape.end() - 2);
  const Item other = factor(draft, x.value.dtype(), shape);
  const Value left = on_the_right ? other.value : x.value;
  const Value result = draft.graph().add(Dot(), {left, on_the_right ? x.value : other.value});
  return product_sum(draft, result, x, other, left.size(-1));
}

Item conv(GraphDraft& draft, const Item& given) {
  reject_unless(given.value.rank() >= 3 && given.value.dtype() != DType::Bool);
  const Item x = limited(given, 100);
  const Dim channels = x.value.size(-1);
  const bool is_wide = draft.allows_winograd() && channels.constant() >= 32;
  Dim groups = is_wide ? 1 : draft.one_of<Dim>({1, 1, 1, channels, 2, 3});
  if (groups == 0 || !exact_div(channels, groups)) groups = 1;
  Conv conv;
  Shape shape = {groups};
  for (int axis = 1; axis + 1 < x.value.rank(); ++axis) {
    const Window window = choose_window(draft, x.value.size(axis), is_wide);
    shape.push_back(window.taps);
    conv.strides.push_back(window.stride);
    conv.dilations.push_back(window.dilation);
    conv.before.push_back(window.before);
    conv.sizes.push_back(window.count);
  }
  shape.push_back(exact_div(channels, groups).value());
  const Dim depth = product(std::span(shape).subspan(1));
  shape.push_back(groups == channels && draft.chance(80) ? 1 : draft.size(groups == 1 ? 65 : 17));
  if (is_wide) shape.back() = draft.one_of({32, 33, 40});
  Item weight = is_wide ? limited(draft.constant(x.value.dtype(), constant_shape(shape).value()), 3)
                        : factor(draft, x.value.dtype(), shape);
  weight.whole &= !is_wide;
  Item result = product_sum(draft, draft.graph().add(conv, {x.value, weight.value}), x, weight, depth);
  shape = result.value.shape();
  shape.rbegin()[1] = groups * shape.back();
  shape.pop_back();
  result = result.as(ops::reshape(result.value, shape));
  for (const ScalarOp op : {Add, Mul}) {
    if (draft.chance(35)) result = combine(op, result, draft.operand(x.value.dtype(), {shape.back()}));
  }
  return draft.chance(25) ? transpose(draft, result) : result;
}

/// The first item. Contractions need shapes that chance would seldom give.
Item start(GraphDraft& draft) {
  if (draft.allows_winograd())
    return conv(draft, factor(draft, DType::F32,
                              {draft.size(2), draft.size(9), draft.size(13), draft.one_of({32, 35})}));
  const DType dtype = draft.any_dtype();
  if (dtype == DType::Bool || draft.chance(55))
    return draft.operand(dtype, draft.shape(draft.one_of({0, 1, 2, 2, 2, 3, 3, 3, 4, 4})));
  const bool is_deep = draft.chance(25);
  if (draft.chance(50)) {
    Shape shape = {draft.size(is_deep ? 17 : 257), draft.size(is_deep ? 1100 : 33)};
    if (draft.chance(40)) shape.insert(shape.begin(), draft.size(3));
    return dot(draft, factor(draft, dtype, shape));
  }
  Shape shape = {draft.size(2), draft.size(is_deep ? 5 : 17), draft.fixed_size(is_deep ? 513 : 33)};
  if (draft.chance(70)) shape.insert(shape.begin() + 1, draft.size(is_deep ? 3 : 9));
  Item image = factor(draft, dtype, shape);
  if (draft.chance(20)) {
    Shape margin(shape.size(), 1);
    margin.front() = margin.back() = 0;
    image = image.as(draft.graph().add(Pad(margin, margin), {image.value, ops::scalar_like(image.value, 0)}));
  }
  return conv(draft, image);
}

using Step = Item (*)(GraphDraft&, const Item&);

/// All kinds of step, or only a few, which then meet one another far more often.
std::vector<Step> choose_steps(GraphDraft& draft) {
  std::vector<Step> all = {arithmetic,
                           arithmetic,
                           arithmetic,
                           exact_function,
                           smooth_function,
                           compare,
                           convert,
                           positions,
                           reshape,
                           reshape,
                           reshape,
                           transpose,
                           transpose,
                           transpose,
                           slice,
                           slice,
                           stretch,
                           pad,
                           pad,
                           concat,
                           gather,
                           scatter,
                           scan,
                           reduce,
                           reduce,
                           softmax,
                           norm,
                           pool,
                           dot,
                           dot,
                           conv};
  if (draft.chance(35)) return all;
  std::vector<Step> few = {arithmetic};
  for (int64_t more = draft.between(2, 6); more > 0; --more)
    few.push_back(all[draft.between(0, std::ssize(all) - 1)]);
  return few;
}

}  // namespace

RandomGraph random_graph(int seed) {
  GraphDraft draft(seed);
  const std::vector<Step> steps = choose_steps(draft);
  std::vector<Item>& items = draft.items();
  for (const int64_t count = draft.between(2, 14); std::ssize(items) < count;) {
    const Step step = steps[draft.between(0, std::ssize(steps) - 1)];
    try {
      const int64_t last = std::ssize(items) - 1;
      const Item item = items.empty()
                            ? start(draft)
                            : step(draft, Item(items[draft.chance(85) ? last : draft.between(0, last)]));
      reject_unless(item.value.rank() <= 5 && item.error <= kMostError &&
                    draft.most(item.value->type.count()) <= kMostElements);
      items.push_back(item);
    } catch (const Rejected&) {  // NOLINT(bugprone-empty-catch): another step is tried.
    }
  }
  return draft.finish();
}

std::pair<int, int> seed_range(int usual_count) {
  std::pair range(0, usual_count);
  if (const char* given = std::getenv("SUPPLE_TEST_SEEDS"))
    std::istringstream(given) >> range.first >> range.second;
  return range;
}

}  // namespace supple::test

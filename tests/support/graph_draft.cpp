#include "support/graph_draft.h"

#include <algorithm>
#include <numeric>

#include "ops/basic.h"

namespace supple::test {
namespace {

constexpr int64_t kMostInputElements = 80000;
constexpr int kSmallBound = 3;
/// On both sides of the widths of vectors, tiles and blocks.
constexpr auto kSizes =
    std::to_array<int64_t>({2,  3,  4,  5,  6,  7,  8,  9,   12,  13,  15,  16,   17,   24,   31,
                            32, 33, 48, 63, 64, 65, 97, 128, 200, 257, 513, 1024, 1100, 4099, 9000});

Scalar number(double value, DType dtype) { return convert(Scalar::of_real(value), DType::F64, dtype); }

}  // namespace

GraphDraft::GraphDraft(int seed) : random_(seed), symbolic_percent_(one_of({0, 30, 60, 100})) {
  result_.graph = std::make_unique<Graph>();
  result_.calls.resize(kRuns);
  result_.winograd = chance(6);
  for (int i = 0; i < 40; ++i) spare_symbols_.push_back(Symbol::size("n" + std::to_string(i)));
  std::ranges::reverse(spare_symbols_);
}

Integers GraphDraft::permutation(int rank) {
  Integers order(rank);
  std::iota(order.begin(), order.end(), 0);
  for (int i = 1; i < rank; ++i) std::swap(order[i], order[between(0, i)]);
  return order;
}

DType GraphDraft::any_dtype() {
  return chance(55) ? DType::F32 : static_cast<DType>(between(0, static_cast<int>(DType::F64)));
}

int64_t GraphDraft::fixed_size(int64_t most) {
  if (most < 2 || chance(10)) return chance(6) ? 0 : 1;
  const int64_t last = std::ranges::upper_bound(kSizes, most) - kSizes.begin() - 1;
  return kSizes[between(chance(50) ? 0 : last * 3 / 4, last)];
}

Dim GraphDraft::new_symbol(const PerRun& values) {
  reject_unless(!spare_symbols_.empty());
  Symbol symbol = spare_symbols_.back();
  spare_symbols_.pop_back();
  for (int run = 0; run < kRuns; ++run) bindings_[run][symbol] = values[run];
  return symbol;
}

Dim GraphDraft::known_size(int64_t most) {
  for (int attempt = 0; attempt < 3 && !input_symbols_.empty(); ++attempt) {
    const Dim& symbol = input_symbols_[between(0, std::ssize(input_symbols_) - 1)];
    if (this->most(symbol) <= most) return symbol;
  }
  return fixed_size(most);
}

Dim GraphDraft::size(int64_t most) {
  if (!chance(symbolic_percent_)) return fixed_size(most);
  if (chance(20)) return known_size(most);
  PerRun values{};
  for (int64_t& value : values) value = fixed_size(most);
  if (chance(60)) values[1] = between(0, 2);
  return new_symbol(values);
}

Shape GraphDraft::shape(int rank) {
  const auto limits = one_of<Integers>({{9000, 3, 2, 2}, {257, 33, 3, 2}, {65, 33, 5, 3}, {17, 9, 8, 5}});
  Shape result;
  for (const int64_t position : permutation(rank)) result.push_back(size(limits[position]));
  return result;
}

Dim GraphDraft::read_size(const Dim& limit) {
  PerRun values = values_of(limit);
  for (int64_t& value : values) value = between(-1, value + 1);
  const Value given = add_input(DType::I64, {}, [&](int run) { return Scalar::of_integer(values[run] - 1); });
  const Dim symbol = ops::read_size(given + ops::scalar_like(given, 1));
  for (int run = 0; run < kRuns; ++run) bindings_[run][symbol] = values[run];
  read_symbols_.push_back(Symbol::from(symbol).value());
  return symbol;
}

bool GraphDraft::is_read(const Dim& size) const {
  return std::ranges::any_of(read_symbols_, [&](const Symbol& symbol) { return depends_on(size, symbol); });
}

GraphDraft::PerRun GraphDraft::values_of(const Dim& size) const {
  PerRun values{};
  for (int run = 0; run < kRuns; ++run) values[run] = substitute(size, bindings_[run]).constant().value();
  return values;
}

int64_t GraphDraft::most(const Dim& size) const { return std::ranges::max(values_of(size)); }

Scalar GraphDraft::small_number(DType dtype) {
  const int64_t value = between(is_float(dtype) || is_signed(dtype) ? -kSmallBound : 0, kSmallBound);
  return convert(Scalar::of_integer(dtype == DType::Bool ? value % 2 : value), DType::I64, dtype);
}

Scalar GraphDraft::any_number(DType dtype) {
  if (dtype == DType::Bool || allows_winograd() || chance(30)) return small_number(dtype);
  if (chance(10)) return chance(50) ? lowest(dtype) : highest(dtype);
  const int64_t bits = static_cast<int64_t>(random_()) >> between(0, 63);
  if (!is_float(dtype)) return narrow(Scalar::of_integer(bits), dtype);
  return number(chance(5) ? one_of<double>({NAN, -0.0, 0x1p-140}) : static_cast<double>(bits) / 1024, dtype);
}

Value GraphDraft::add_input(DType dtype, const Shape& shape, const Element& element) {
  reject_unless(most(product(shape)) <= kMostInputElements);
  Shape declared;
  for (const Dim& size : shape) {
    // A size under another name leaves the compiler an equality to check and to use.
    const bool is_known = std::ranges::count(input_symbols_, size) != 0;
    const bool renames = Symbol::from(size) ? is_known && chance(10) : !size.is_constant();
    declared.push_back(renames || is_read(size) ? new_symbol(values_of(size)) : size);
  }
  for (const Dim& size : declared) {
    if (!size.is_constant() && std::ranges::count(input_symbols_, size) == 0) input_symbols_.push_back(size);
  }
  for (int run = 0; run < kRuns; ++run) {
    Integers sizes;
    for (const Dim& size : declared) sizes.push_back(values_of(size)[run]);
    const Tensor& tensor = result_.calls[run].emplace_back(dtype, sizes);
    for (int64_t i = 0, count = tensor.count(); i < count; ++i) tensor.set(i, element(run));
  }
  const std::string name = "x" + std::to_string(graph().inputs().size());
  return graph().add(primitives::Input(name, dtype, declared, false));
}

Item GraphDraft::input(DType dtype, const Shape& shape) {
  if (chance(is_float(dtype) ? 12 : 50))
    return {add_input(dtype, shape, [&](int /*run*/) { return any_number(dtype); })};
  const Value value = add_input(dtype, shape, [&](int run) {
    const bool is_nan = is_float(dtype) && !allows_winograd() && run == kRuns - 1 && between(0, 300) == 0;
    return is_nan ? number(NAN, dtype) : small_number(dtype);
  });
  return is_float(dtype) ? Item{value, kSmallBound, 0, true} : Item{value};
}

Item GraphDraft::constant(DType dtype, const Integers& shape) {
  const Tensor tensor(dtype, shape);
  reject_unless(tensor.count() <= kMostInputElements);
  const bool is_small = chance(is_float(dtype) ? 85 : 50);
  for (int64_t i = 0, count = tensor.count(); i < count; ++i)
    tensor.set(i, is_small ? small_number(dtype) : any_number(dtype));
  const Value value = ops::constant(graph(), tensor);
  return is_float(dtype) && is_small ? Item{value, kSmallBound, 0, true} : Item{value};
}

Item GraphDraft::operand(DType dtype, const Shape& shape) {
  const std::optional<Integers> sizes = constant_shape(shape);
  return sizes && chance(50) ? constant(dtype, *sizes) : input(dtype, shape);
}

bool GraphDraft::broadcast_in_every_run(const Shape& a, const Shape& b) const {
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const auto suit = [](int64_t left, int64_t right) { return left == right || left == 1 || right == 1; };
    if (!std::ranges::equal(values_of(a[a.size() - back]), values_of(b[b.size() - back]), suit)) return false;
  }
  return true;
}

Item GraphDraft::partner(const Item& x) {
  const DType dtype = x.value.dtype();
  for (int attempt = 0; attempt < 2; ++attempt) {
    const Item& other = items_[between(0, std::ssize(items_) - 1)];
    if (other.value.dtype() == dtype && broadcast_in_every_run(x.value.shape(), other.value.shape()) &&
        chance(40))
      return other;
  }
  if (chance(8)) return constant(dtype, {});
  if (chance(15)) {
    const Value scalar = ops::scalar(graph(), one_of({0, 1, 1, 2, -1}), dtype);
    return is_float(dtype) ? Item{scalar, 2, 0, true} : Item{scalar};
  }
  Shape shape = x.value.shape();
  if (chance(30)) shape.erase(shape.begin(), shape.begin() + between(0, std::ssize(shape)));
  for (Dim& size : shape) {
    if (size == 1 && chance(20)) {
      size = this->size(9);
    } else if (chance(20)) {
      size = 1;
    } else if (chance(symbolic_percent_ / 3)) {
      PerRun values = values_of(size);
      for (int64_t& value : values) {
        if (chance(40)) {
          value = 1;
        } else if (value == 1) {
          value = between(0, 5);
        }
      }
      size = new_symbol(values);
    }
  }
  return operand(dtype, shape);
}

Value GraphDraft::indices(const Shape& shape, const Dim& limit) {
  const PerRun limits = values_of(limit);
  const PerRun counts = values_of(product(shape));
  for (int run = 0; run < kRuns; ++run) reject_unless(limits[run] > 0 || counts[run] == 0);
  return add_input(DType::I64, shape,
                   [&](int run) { return Scalar::of_integer(between(-limits[run], limits[run] - 1)); });
}

void GraphDraft::add_output(const Item& item) {
  Output output{"y" + std::to_string(graph().outputs().size()), item.value};
  for (int position = 0; position < std::ssize(graph().inputs()); ++position) {
    const Value input = graph().inputs()[position];
    const bool is_free = std::ranges::count(graph().outputs(), position, &Output::takes_over) == 0;
    if (is_free && input.dtype() == item.value.dtype() && input.shape() == item.value.shape() && chance(30))
      output.takes_over = position;
  }
  graph().add_output(output);
  result_.tolerances.push_back(item.error);
}

RandomGraph GraphDraft::finish() {
  add_output(items_.back());
  while (chance(35)) add_output(items_[between(0, std::ssize(items_) - 1)]);
  return std::move(result_);
}

}  // namespace supple::test

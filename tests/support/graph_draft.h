#pragma once

#include <array>
#include <cmath>
#include <random>

#include "support/random_graph.h"

namespace supple::test {

/// A value of a random graph, and enough about its elements to say how far a right answer can be from the
/// reference's. Most are small whole numbers, whose sums are exact in any order.
struct Item {
  Value value;
  /// On the magnitude of each element that is not NaN. Infinite if unknown, as it is for integers.
  double bound = INFINITY;
  double error = 0;
  bool whole = false;

  /// The same elements, rearranged.
  Item as(Value moved) const { return {moved, bound, error, whole}; }
};

/// Thrown by a step that does not suit its operand, or that would take the reference too long.
struct Rejected {};

inline void reject_unless(bool condition) {
  if (!condition) throw Rejected();
}

/// A random graph while it is built. The sizes of every run are chosen along with it, so each step can tell
/// that it is valid in all of them.
class GraphDraft {
 public:
  static constexpr int kRuns = 4;
  using PerRun = std::array<int64_t, kRuns>;

  explicit GraphDraft(int seed);

  Graph& graph() const { return *result_.graph; }
  bool allows_winograd() const { return result_.winograd; }
  std::vector<Item>& items() { return items_; }
  /// Makes outputs of the last item and a few others.
  RandomGraph finish();

  /// The standard's distributions differ between libraries, and a seed must not.
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }
  bool chance(int percent) { return between(0, 99) < percent; }
  template <typename T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }
  Integers permutation(int rank);
  DType any_dtype();

  /// A constant, a symbol that is in use, or a new one that must go into the shape of an input.
  Dim size(int64_t most);
  int64_t fixed_size(int64_t most);
  /// A size that needs no new input.
  Dim known_size(int64_t most);
  Shape shape(int rank);
  /// A size of up to about `limit` that the host program has to read from a tensor.
  Dim read_size(const Dim& limit);
  PerRun values_of(const Dim& size) const;
  int64_t most(const Dim& size) const;
  bool broadcast_in_every_run(const Shape& a, const Shape& b) const;

  Item input(DType dtype, const Shape& shape);
  Item constant(DType dtype, const Integers& shape);
  /// An input or a constant of that shape.
  Item operand(DType dtype, const Shape& shape);
  /// Something that broadcasts with `x`: an earlier item, a scalar, or a new operand.
  Item partner(const Item& x);
  /// Valid subscripts, negative ones included, for an axis of size `limit`.
  Value indices(const Shape& shape, const Dim& limit);

 private:
  using Element = std::function<Scalar(int run)>;

  Dim new_symbol(const PerRun& values);
  bool is_read(const Dim& size) const;
  Value add_input(DType dtype, const Shape& shape, const Element& element);
  Scalar small_number(DType dtype);
  Scalar any_number(DType dtype);
  void add_output(const Item& item);

  std::mt19937_64 random_;
  int symbolic_percent_;
  RandomGraph result_;
  std::vector<Item> items_;
  /// Made in advance, since the symbols of a signature are older than any that is read.
  std::vector<Symbol> spare_symbols_;
  std::vector<Dim> input_symbols_;
  std::vector<Symbol> read_symbols_;
  std::array<DimMap<Dim>, kRuns> bindings_;
};

}  // namespace supple::test

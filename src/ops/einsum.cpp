#include "ops/einsum.h"

#include <algorithm>

#include "base/text.h"
#include "ops/linear.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace supple::ops {
namespace {

/// A letter's code for each axis. Those of an ellipsis count up to -1, so that they align from the right.
using Labels = Integers;

bool contains(const Labels& labels, int64_t label) { return std::ranges::count(labels, label) != 0; }

Labels operator+(Labels a, const Labels& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Labels common(Labels a, const Labels& b) {
  std::erase_if(a, [&](int64_t label) { return !contains(b, label); });
  return a;
}

Labels without(Labels a, const Labels& b) {
  std::erase_if(a, [&](int64_t label) { return contains(b, label); });
  return a;
}

/// A tensor with a label on each axis.
struct Labelled {
  Value value;
  Labels labels;

  Integers axes(const Labels& wanted) const {
    Integers result;
    for (const int64_t label : wanted) result.push_back(std::ranges::find(labels, label) - labels.begin());
    return result;
  }

  Shape sizes(const Labels& wanted) const {
    Shape shape;
    for (const int64_t axis : axes(wanted)) shape.push_back(value.size(axis));
    return shape;
  }

  /// [batch..., rows, columns], with each of the last two merged from several labels.
  Value matrices(const Labels& batch, const Labels& rows, const Labels& columns) const {
    Shape shape = sizes(batch);
    shape.insert(shape.end(), {product(sizes(rows)), product(sizes(columns))});
    return reshape(transpose(value, axes(batch + rows + columns)), shape);
  }
};

/// The labels of one term, whose ellipsis, if it has one, stands for `elided` axes.
Labels parse_term(std::string_view term, int64_t elided) {
  const auto letters = [&](std::string_view text) {
    const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
    expect(std::ranges::all_of(text, is_letter), quote(term) + " is not letters and at most one ellipsis");
    return Labels(text.begin(), text.end());
  };
  const size_t dots = term.find("...");
  if (dots == std::string_view::npos) return letters(term);
  return letters(term.substr(0, dots)) + axis_range(-elided, 0) + letters(term.substr(dots + 3));
}

/// Takes the diagonal wherever a label repeats.
Labelled take_diagonals(Labelled x) {
  for (int64_t second = 0; second < std::ssize(x.labels); ++second) {
    const int64_t first = x.axes({x.labels[second]})[0];
    if (first == second) continue;
    const Value moved = move_axis(x.value, second, first);
    require_same_shape({moved.size(first)}, {moved.size(first + 1)}, moved.graph().facts());
    const Value diagonal = iota(moved.graph(), moved.size(first));
    x.value = moved.graph().add(primitives::Gather(first), {moved, diagonal, diagonal});
    x.labels.erase(x.labels.begin() + second--);
  }
  return x;
}

Labelled sum_all_but(const Labelled& x, const Labels& kept) {
  const Integers axes = x.axes(without(x.labels, kept));
  return {squeeze(reduce_sum(x.value, axes), axes), common(x.labels, kept)};
}

/// Multiplies two tensors, and sums over each label that is not `needed` afterwards.
Labelled contract(Labelled a, Labelled b, const Labels& needed) {
  // An axis of size 1 broadcasts, which is the same as not having it.
  for (Labelled* side : {&a, &b}) {
    const Labelled& other = side == &a ? b : a;
    Labels kept = needed + other.labels;
    for (const int64_t label : common(side->labels, other.labels)) {
      if (side->sizes({label})[0] == 1) std::erase(kept, label);
    }
    *side = sum_all_but(*side, kept);
  }
  a = sum_all_but(a, needed + b.labels);
  const Labels shared = common(a.labels, b.labels);
  const Labels batch = common(shared, needed);
  const Labels summed = without(shared, needed);
  const Labels rows = without(a.labels, shared);
  const Labels columns = without(b.labels, shared);
  require_same_shape(a.sizes(summed), b.sizes(summed), a.value.graph().facts());

  const Value left = a.matrices(batch, rows, summed);
  const Value right = b.matrices(batch, summed, columns);
  const Value result = summed.empty() ? left * right : matmul(left, right);
  Shape shape = result.shape();
  shape.resize(batch.size());
  for (const Shape& part : {a.sizes(rows), b.sizes(columns)})
    shape.insert(shape.end(), part.begin(), part.end());
  return {reshape(result, shape), batch + rows + columns};
}

/// With no arrow, the result has the elided axes and then each letter that appears once, in order.
Labels implied_result(const Labels& all, int64_t elided) {
  Labels letters = all;
  std::erase_if(letters, [&](int64_t label) { return label < 0 || std::ranges::count(all, label) > 1; });
  std::ranges::sort(letters);
  return axis_range(-elided, 0) + letters;
}

}  // namespace

Value einsum(std::string_view equation, const std::vector<Value>& operands) {
  std::string text(equation);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  std::string_view terms = std::string_view(text).substr(0, arrow);
  const std::string mismatch = "the equation " + quote(equation) + " does not suit its operands";
  expect(std::ranges::count(terms, ',') + 1 == std::ssize(operands), mismatch);

  std::vector<Labelled> factors;
  Labels all;
  int64_t elided = 0;
  for (const Value& operand : operands) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    const int64_t spare = operand.rank() - std::ssize(parse_term(term, 0));
    const Labels labels = parse_term(term, spare);
    expect(std::ssize(labels) == operand.rank() && operand.dtype() == operands[0].dtype(), mismatch);
    factors.push_back(take_diagonals({widen(operand), labels}));
    all = all + labels;
    elided = std::max(elided, spare);
  }
  const Labels wanted =
      arrow == std::string::npos ? implied_result(all, elided) : parse_term(text.substr(arrow + 2), elided);
  const auto is_valid = [&](int64_t label) {
    return contains(all, label) && std::ranges::count(wanted, label) == 1;
  };
  expect(std::ranges::all_of(wanted, is_valid), mismatch);

  Labelled result = factors[0];
  for (size_t next = 1; next < factors.size(); ++next) {
    Labels needed = wanted;
    for (size_t later = next + 1; later < factors.size(); ++later) needed = needed + factors[later].labels;
    result = contract(result, factors[next], needed);
  }
  result = sum_all_but(result, wanted);
  return cast(transpose(result.value, result.axes(wanted)), operands[0].dtype());
}

}  // namespace supple::ops

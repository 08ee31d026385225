#include "onnx/needs.h"

#include <algorithm>
#include <utility>

#include "onnx/input_shapes.h"
#include "shape/bounds.h"

namespace supple::onnx {
namespace {

using Ranges = DimMap<Interval>;

/// The search for the upper end of a range looks this far.
constexpr int64_t kFarthestEnd = int64_t{1} << 32;

/// A list of integers of any length may be axes or a shape. Anything else of unbounded size is data.
bool may_be_small(Value input) {
  const Dim count = product(input.shape());
  return is_at_most(count, kMostSymbolicElements) ||
         (!count.is_constant() && input.rank() == 1 && !is_float(input.dtype()));
}

Shape sizes_in(Value value) {
  Shape sizes = value->type.shape;
  for (const Attribute& attribute : value->primitive->read_attributes()) {
    if (const auto* size = std::get_if<Dim*>(&attribute.field)) sizes.push_back(**size);
    if (const auto* list = std::get_if<Shape*>(&attribute.field))
      sizes.insert(sizes.end(), (*list)->begin(), (*list)->end());
  }
  return sizes;
}

/// Whether the ranges of its symbols tell which of 0, 1 or more a size is.
bool is_classed(const Dim& size, const Ranges& ranges) {
  DimMap<Dim> narrowed;
  for (const auto& [symbol, range] : ranges) narrowed[symbol] = within(symbol, range);
  const Interval values = interval_of(substitute(size, narrowed));
  return std::clamp<int64_t>(values.low, 0, 2) == std::clamp<int64_t>(values.high, 0, 2);
}

/// Moves `end`, which lies in `ranges`, as far toward `limit` as leaves `size` classed.
void stretch(int64_t& end, int64_t limit, const Dim& size, const Ranges& ranges) {
  int64_t good = std::exchange(end, limit);
  if (is_classed(size, ranges)) return;
  for (int64_t bad = std::min(limit, good + kFarthestEnd); std::abs(bad - good) > 1;) {
    end = good + ((bad - good) / 2);
    (is_classed(size, ranges) ? good : bad) = end;
  }
  end = good;
}

/// Narrows `ranges` around the `actual` sizes, but only as far as it takes to class `size`.
void narrow_to_class(const Dim& size, const Ranges& actual, Ranges& ranges) {
  DimSet symbols;
  collect_symbols(size, symbols);
  Ranges trial;
  for (const Dim& symbol : symbols) trial[symbol] = actual.at(symbol);
  for (auto& [symbol, range] : trial) {
    stretch(range.high, ranges.at(symbol).high, size, trial);
    stretch(range.low, ranges.at(symbol).low, size, trial);
    ranges[symbol] = range;
  }
}

bool operator==(const Interval& a, const Interval& b) { return a.low == b.low && a.high == b.high; }

}  // namespace

Needs::Needs(const Obstacles& obstacles, Workspace& workspace) : graph_(workspace.graph) {
  for (size_t input = 0; input < graph_.inputs().size(); ++input) {
    const Shape& shape = graph_.inputs()[input].as<primitives::Input>()->shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!shape[axis].is_constant()) axes_.emplace(shape[axis], Axis{input, axis});
    }
  }
  for (const Node& node : graph_.nodes()) {
    if (const std::optional<Symbol> size = node.primitive->defined_size()) definitions_.emplace(*size, &node);
  }

  Shape sizes = obstacles.sizes;
  for (const Value& value : obstacles.values) {
    const std::optional<std::vector<Dim>> elements = workspace.known.elements(value);
    if (elements && !constant_shape(*elements)) {
      sizes.insert(sizes.end(), elements->begin(), elements->end());
    } else {
      pending_.push_back(value);
    }
  }
  for (const Dim& size : sizes) {
    DimSet symbols;
    collect_symbols(size, symbols);
    if (std::ranges::all_of(symbols, [&](const Dim& symbol) { return axes_.contains(symbol); }))
      sizes_.insert(size);
    trace(size);
  }
  trace_data();
}

void Needs::trace(const Dim& size) {
  DimSet symbols;
  collect_symbols(size, symbols);
  for (const Dim& symbol : symbols) {
    if (axes_.contains(symbol)) symbols_.insert(symbol);
    if (const auto found = definitions_.find(symbol); found != definitions_.end())
      pending_.push_back(found->second);
  }
}

void Needs::trace_data() {
  std::vector<bool> seen(graph_.nodes().size());
  while (!pending_.empty()) {
    const Value value = pending_.back();
    pending_.pop_back();
    if (seen[value->id]) continue;
    seen[value->id] = true;
    if (value.as<primitives::Input>() != nullptr)
      values_.insert(std::ranges::find(graph_.inputs(), value) - graph_.inputs().begin());
    for (const Dim& size : sizes_in(value)) trace(size);
    pending_.insert(pending_.end(), value->operands.begin(), value->operands.end());
  }
}

bool Needs::can_be_met() const {
  return (!values_.empty() || !symbols_.empty()) &&
         std::ranges::all_of(values_, [&](size_t input) { return may_be_small(graph_.inputs()[input]); });
}

bool Needs::assume_more(std::span<const Tensor> tensors, std::vector<Assumption>& assumptions) const {
  for (const size_t input : values_) {
    if (tensors[input].count() > kMostSymbolicElements) return false;
    tensors[input].copy_to(assumptions[input].value.emplace(tensors[input].dtype(), tensors[input].shape()));
  }

  Ranges ranges;
  Ranges actual;
  for (const Dim& symbol : symbols_) {
    const auto [input, axis] = axes_.at(symbol);
    const int64_t size = tensors[input].shape()[axis];
    ranges[symbol] = interval_of(symbol);
    actual[symbol] = {size, size};
  }
  const auto assume = [&](const Ranges& narrowed) {
    bool is_news = false;
    for (const auto& [symbol, range] : narrowed) {
      if (range == interval_of(symbol)) continue;
      const auto [input, axis] = axes_.at(symbol);
      assumptions[input].sizes[axis] = range;
      is_news = true;
    }
    return is_news;
  };
  for (const Dim& size : sizes_) narrow_to_class(size, actual, ranges);
  return assume(ranges) || !values_.empty() || assume(actual);
}

}  // namespace supple::onnx

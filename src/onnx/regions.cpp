#include "onnx/regions.h"

#include <algorithm>
#include <unordered_set>

#include "onnx/sequences.h"

namespace supple::onnx {
namespace {

/// Follows values and sizes of a region back to where they enter it.
class Tracer {
 public:
  Tracer(ops::Region& region, Obstructed& found) : region_(region), found_(found) {
    for (const Value& outside : region.captured()) captured_.emplace(region.capture(outside)->id, outside);
    for (const Node& node : region.graph().nodes()) {
      if (const std::optional<Symbol> size = node.primitive->defined_size()) definers_[*size] = Value(&node);
    }
  }

  void add(Value value) {
    if (seen_.insert(value->id).second) pending_.push_back(value);
  }

  void add(const Dim& size) {
    DimSet symbols;
    collect_symbols(size, symbols);
    for (const Dim& symbol : symbols) {
      if (region_.is_outer(symbol)) {
        found_.obstacles.sizes.push_back(symbol);
      } else if (const auto definer = definers_.find(symbol); definer != definers_.end()) {
        add(definer->second);
      } else {
        found_.depends_on_step = true;
      }
    }
  }

  void trace() {
    while (!pending_.empty()) {
      const Value next = pending_.back();
      pending_.pop_back();
      if (const auto outside = captured_.find(next->id); outside != captured_.end()) {
        found_.obstacles.values.push_back(outside->second);
        continue;
      }
      if (next.as<primitives::Input>() != nullptr) found_.depends_on_step = true;
      for (const Value& operand : next->operands) add(operand);
      for (const Attribute& attribute : next->primitive->read_attributes()) {
        if (auto* const* shape = std::get_if<Shape*>(&attribute.field)) {
          for (const Dim& size : **shape) add(size);
        }
      }
    }
  }

 private:
  ops::Region& region_;
  Obstructed& found_;
  std::unordered_map<int, Value> captured_;
  DimMap<Value> definers_;
  std::unordered_set<int> seen_;
  std::vector<Value> pending_;
};

}  // namespace

Binding capture(const Binding& outside, ops::Region& region, bool is_loop) {
  if (outside.value) return {region.capture(outside.value)};
  if (!outside.sequence) return outside;
  Sequence inside = {outside.sequence->dtype};
  const bool stacks = is_loop || outside.sequence->stacked;
  if (std::optional<ops::Ragged> list = stacks ? ragged_of(*outside.sequence) : std::nullopt) {
    list->padded = region.capture(list->padded);
    for (Value& lengths : list->lengths) {
      if (lengths) lengths = region.capture(lengths);
    }
    inside = stacked_sequence(*list);
  }
  for (const Value& item : outside.sequence->items) inside.items.push_back(region.capture(item));
  return binding_of(inside);
}

void append(Obstacles& obstacles, const Obstacles& more) {
  std::ranges::copy(more.unsupported, std::back_inserter(obstacles.unsupported));
  std::ranges::copy(more.undecided, std::back_inserter(obstacles.undecided));
  std::ranges::copy(more.values, std::back_inserter(obstacles.values));
  std::ranges::copy(more.sizes, std::back_inserter(obstacles.sizes));
}

Obstructed lift(const Obstacles& inside, ops::Region& region) {
  Obstructed outside = {{inside.unsupported, inside.undecided, {}, {}}};
  Tracer tracer(region, outside);
  for (const Value& value : inside.values) tracer.add(value);
  for (const Dim& size : inside.sizes) tracer.add(size);
  tracer.trace();
  return outside;
}

}  // namespace supple::onnx

#include "ops/control.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "graph/control.h"

namespace supple::ops {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)

/// A size of a result, where it is known outside the body.
using OuterShape = std::vector<std::optional<Dim>>;

void expect_alike(Value a, Value b, std::string_view what) {
  if (a.dtype() == b.dtype() && a.rank() == b.rank()) return;
  throw UnsupportedError(fmt::format("{} is {} and then {}, but its type and rank must not vary", what,
                                     a->type.str(), b->type.str()));
}

Dim new_size(const Graph& graph) { return Symbol::size("size" + std::to_string(graph.nodes().size())); }

Value add_result(Value control, size_t index, DType dtype, const OuterShape& shape) {
  Graph& graph = control.graph();
  Result result;
  result.index = static_cast<int64_t>(index);
  result.dtype = dtype;
  for (const std::optional<Dim>& known : shape) {
    ResultSize size;
    size.index = result.index;
    size.axis = std::ssize(result.shape);
    size.size = known ? *known : new_size(graph);
    if (!known) graph.add(size, {control});
    result.shape.push_back(size.size);
  }
  return graph.add(result, {control});
}

/// The sizes on which two branches agree.
OuterShape agreed_shape(const Region& first, Value a, const Region& second, Value b) {
  OuterShape shape(a.rank());
  for (int axis = 0; axis < a.rank(); ++axis) {
    for (const Dim& size : {a.size(axis), b.size(axis), a->type.shape[axis], b->type.shape[axis]}) {
      if (first.is_outer(size) && second.is_outer(size) && first.graph().facts().equal(size, a.size(axis)) &&
          second.graph().facts().equal(size, b.size(axis))) {
        shape[axis] = size;
        break;
      }
    }
  }
  return shape;
}

/// Forgets each size that a step changes, and says whether there was any.
bool forget_changed(std::vector<OuterShape>& shapes, const std::vector<Value>& next) {
  bool changed = false;
  for (size_t i = 0; i < shapes.size(); ++i) {
    for (int axis = 0; axis < next[i].rank(); ++axis) {
      std::optional<Dim>& size = shapes[i][axis];
      if (!size || next[i].graph().facts().equal(*size, next[i].size(axis))) continue;
      size.reset();
      changed = true;
    }
  }
  return changed;
}

std::vector<Value> add_carried(Graph& body, const std::vector<Value>& initial,
                               const std::vector<OuterShape>& shapes) {
  std::vector<Value> carried;
  for (size_t i = 0; i < initial.size(); ++i) {
    Shape shape;
    for (const std::optional<Dim>& size : shapes[i])
      shape.push_back(size ? *size : Symbol::size(fmt::format("carried{}_{}", i, shape.size())));
    carried.push_back(body.add(Input(fmt::format("carried{}", i), initial[i].dtype(), shape, false)));
  }
  return carried;
}

}  // namespace

Region::Region(Graph& outer) : outer_(outer), graph_(std::make_shared<Graph>(outer.facts().inherited())) {
  graph_->set_source(outer.source());
}

bool Region::is_outer(const Dim& size) const {
  DimSet symbols;
  collect_symbols(size, symbols);
  return std::ranges::all_of(
      symbols, [&](const Dim& symbol) { return symbol.as_atom()->newest < start_.as_atom()->newest; });
}

Value Region::rebuild(Value outside) {
  // Enough to dequantise and rearrange a weight.
  constexpr size_t kMostNodes = 64;
  std::map<int, Value> needed = {{outside->id, outside}};
  for (std::vector<Value> pending = {outside}; !pending.empty();) {
    const Value next = pending.back();
    pending.pop_back();
    // What has symbolic sizes cannot be folded, so a loop would compute it at every step.
    const bool is_free = next->primitive->role() == Role::View || constant_shape(next.shape());
    if (!is_free || next->varies || needed.size() > kMostNodes) return {};
    for (const Value& operand : next->operands) {
      if (needed.emplace(operand->id, operand).second) pending.push_back(operand);
    }
  }
  std::map<int, Value> copies;
  for (const auto& [id, node] : needed) {
    std::vector<Value> operands;
    for (const Value& operand : node->operands) operands.push_back(copies[operand->id]);
    copies[id] = graph_->add(*node->primitive, operands);
  }
  return copies[outside->id];
}

Value Region::capture(Value outside) {
  SUPPLE_CHECK(&outside.graph() == &outer_, "a region captures only values of the graph around it");
  Value& inside = inside_[outside->id];
  if (!inside) inside = rebuild(outside);
  if (inside) return inside;
  inside = graph_->add(
      Input(fmt::format("captured{}", captured_.size()), outside.dtype(), outside.shape(), false));
  captured_.push_back(outside);
  return inside;
}

Body Region::finish(const std::vector<Value>& results) {
  for (const Value& result : results) {
    SUPPLE_CHECK(&result.graph() == graph_.get(), "a region's result belongs to another graph");
    graph_->add_output({fmt::format("result{}", graph_->outputs().size()), result});
  }
  return rewrite(*graph_);
}

Dim read_truth(Value condition) { return clamp(read_size(cast(condition, DType::Bool)), 0, 1); }

std::vector<Value> branch(Graph& graph, const Dim& condition, Region& if_true,
                          const std::vector<Value>& true_results, Region& if_false,
                          const std::vector<Value>& false_results) {
  expect(true_results.size() == false_results.size(), "the branches must have as many results as each other");
  for (size_t i = 0; i < true_results.size(); ++i)
    expect_alike(true_results[i], false_results[i], fmt::format("result {} of the branches", i));
  If choice;
  choice.condition = condition;
  choice.if_true = if_true.finish(true_results);
  choice.if_false = if_false.finish(false_results);
  std::vector<Value> operands = if_true.captured();
  operands.insert(operands.end(), if_false.captured().begin(), if_false.captured().end());
  const Value control = graph.add(choice, operands);
  std::vector<Value> results;
  for (size_t i = 0; i < true_results.size(); ++i) {
    results.push_back(add_result(control, i, true_results[i].dtype(),
                                 agreed_shape(if_true, true_results[i], if_false, false_results[i])));
  }
  return results;
}

std::vector<Value> repeat(Graph& graph, const Dim& most_steps, const std::vector<Value>& initial,
                          const StepBuilder& build) {
  std::vector<OuterShape> shapes;
  for (const Value& value : initial) {
    const Shape shape = value.shape();
    shapes.emplace_back(shape.begin(), shape.end());
  }
  While loop;
  loop.most_steps = graph.facts().simplify(max(most_steps, 0));
  loop.carried = std::ssize(initial);
  std::unique_ptr<Region> region;
  Step step;
  do {
    region = std::make_unique<Region>(graph);
    loop.number = Symbol::size("step", kEndless);
    if (loop.most_steps != 0)
      region->graph().facts().require_at_most(loop.number + 1, loop.most_steps, "too many steps");
    step = build(*region, loop.number, add_carried(region->graph(), initial, shapes));
    expect(step.carried.size() == initial.size(), "a step must give as many carried values as it takes");
    for (size_t i = 0; i < initial.size(); ++i)
      expect_alike(initial[i], step.carried[i], fmt::format("carried value {}", i));
  } while (forget_changed(shapes, step.carried));

  std::vector<Value> outputs = step.carried;
  loop.proceeds = step.proceeds;
  for (const Value& value : step.stacked) {
    outputs.push_back(value);
    OuterShape& shape = shapes.emplace_back(1);
    if (loop.proceeds == 1) shape[0] = loop.most_steps;
    // Only the body's checks keep a size from being negative, and a loop with no steps runs none.
    for (const Dim& size : value.shape()) {
      shape.push_back(region->is_outer(size) ? std::optional(graph.facts().simplify(max(size, 0)))
                                             : std::nullopt);
    }
  }
  loop.body = region->finish(outputs);
  std::vector<Value> operands = initial;
  operands.insert(operands.end(), region->captured().begin(), region->captured().end());
  const Value control = graph.add(loop, operands);
  std::vector<Value> results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    // All stacks are as long as the first.
    if (i > initial.size()) shapes[i][0] = results.back().size(0);
    results.push_back(add_result(control, i, outputs[i].dtype(), shapes[i]));
  }
  return results;
}

Dim draw(Graph& graph, bool reproducible) {
  Draw key;
  key.size = Symbol::size("key" + std::to_string(graph.nodes().size()), kEndless);
  key.reproducible = reproducible;
  graph.add(key);
  return key.size;
}

}  // namespace supple::ops

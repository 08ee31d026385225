// Branches and loops.
#include <algorithm>
#include <array>

#include "base/text.h"
#include "onnx/loops.h"
#include "onnx/node_order.h"
#include "onnx/operators.h"
#include "onnx/packing.h"
#include "onnx/regions.h"
#include "ops/data_checks.h"
#include "ops/indexing.h"
#include "ops/math.h"
#include "ops/movement.h"

namespace supple::onnx {
namespace {

Value tensor_of(const Binding& binding, std::string_view what) {
  if (!binding.value) throw ModelError(fmt::format("{} must be a tensor", what));
  return binding.value;
}

/// A condition as 0 or 1. It is read at run time only if it depends on data.
Dim truth_of(Value condition, KnownValues& known) {
  expect(condition.dtype() == DType::Bool, "the condition must be a bool");
  condition.graph().facts().require_equal(product(condition.shape()), 1,
                                          "the condition must have one element");
  const std::optional<std::vector<Dim>> elements = known.elements(condition);
  return elements ? elements->front() : ops::read_truth(condition);
}

Value give_outputs(NodeReader& node, const std::vector<Binding>& results,
                   const std::vector<Value>& more = {}) {
  for (size_t i = 0; i < results.size(); ++i) node.set_output(i, results[i]);
  for (size_t i = 0; i < more.size(); ++i) node.set_output(results.size() + i, more[i]);
  return {};
}

/// One side of an If, imported in a region of its own.
struct Branch {
  const proto::Graph& body;
  ops::Region region;
  std::vector<Binding> results = {};
  /// The ModelError that the branch is for these shapes.
  std::exception_ptr error = {};
  std::string cause = {};
  bool is_blocked = false;

  void import(NodeReader& node, Obstacles& obstacles) {
    try {
      results = node.subgraphs().call(body, {}, region);
    } catch (const Obstructed& inner) {
      append(obstacles, inner.obstacles);
      is_blocked = true;
    } catch (const Blocked&) {
      is_blocked = true;
    } catch (const StructureError&) {
      throw;
    } catch (const ModelError& fault) {
      error = std::current_exception();
      cause = fault.what();
    }
  }
};

std::vector<Binding> merge_branches(Graph& graph, const Dim& truth, Branch& yes, Branch& no) {
  std::vector<Packing> packings;
  std::vector<Value> if_true;
  std::vector<Value> if_false;
  for (size_t i = 0; i < yes.results.size(); ++i) {
    const Packing first(yes.results[i]);
    const Packing second(no.results[i]);
    const std::optional<Packing> both = first.merged(second, yes.region);
    if (!both) {
      throw Undecided(fmt::format("output {} is {} or else {}, so the condition must be a constant", i,
                                  first.str(), second.str()),
                      {}, {truth});
    }
    both->pack(yes.results[i], yes.region.graph(), if_true);
    both->pack(no.results[i], no.region.graph(), if_false);
    packings.push_back(*both);
  }
  const std::vector<Value> tensors = ops::branch(graph, truth, yes.region, if_true, no.region, if_false);
  std::span<const Value> rest = tensors;
  std::vector<Binding> results;
  for (const Packing& packing : packings) results.push_back(packing.unpack(rest));
  return results;
}

Value conditional(NodeReader& node) {
  const proto::Graph& if_true = node.subgraph("then_branch");
  const proto::Graph& if_false = node.subgraph("else_branch");
  if (if_true.outputs.size() != if_false.outputs.size())
    throw StructureError("the branches must have as many outputs as each other");
  const auto take = [&](const proto::Graph& body) {
    return give_outputs(node, node.subgraphs().call(body, {}));
  };
  const Dim truth = truth_of(node.input(0), node.known());
  if (truth.is_constant()) return take(truth != 0 ? if_true : if_false);

  Branch yes{if_true, ops::Region(node.graph())};
  Branch no{if_false, ops::Region(node.graph())};
  Obstacles obstacles;
  yes.import(node, obstacles);
  no.import(node, obstacles);
  if (yes.is_blocked || no.is_blocked) {
    // With nothing else to go on, knowing the condition may at least rule out the branch.
    if (!obstacles.undecided.empty() && obstacles.values.empty() && obstacles.sizes.empty())
      obstacles.sizes.push_back(truth);
    throw Obstructed{obstacles};
  }
  if (yes.error && no.error) std::rethrow_exception(yes.error);
  if (!yes.error && !no.error) return give_outputs(node, merge_branches(node.graph(), truth, yes, no));
  node.graph().facts().require_equal(truth, yes.error ? 0 : 1,
                                     "the branch that is taken cannot run: " + yes.cause + no.cause);
  return take(yes.error ? if_false : if_true);
}

/// Tells what the body of a Loop does with the values that it carries.
class UseFinder {
 public:
  explicit UseFinder(const proto::Graph& body) {
    for (const proto::Node& node : body.nodes) {
      if (node.domain.empty() && node.outputs.size() == 1 && !node.inputs.empty())
        producers_[node.outputs[0]] = &node;
      for (const std::string_view name : names_read(node)) ++reads_[name];
    }
    for (const std::string_view name : body.outputs) ++reads_[name];
  }

  Use between(std::string_view input, std::string_view output) {
    bool appends = false;
    bool is_private = reads_[output] == 1;
    // No chain is longer than this, unless it is a cycle.
    for (size_t left = producers_.size(); output != input; --left) {
      const auto producer = producers_.find(output);
      if (left == 0 || producer == producers_.end()) return Use::Any;
      const proto::Node& node = *producer->second;
      const bool is_append =
          node.op_type == "SequenceInsert" && (node.inputs.size() < 3 || node.inputs[2].empty());
      if (!is_append && node.op_type != "Identity") return Use::Any;
      output = node.inputs[0];
      appends = appends || is_append;
      is_private = is_private && reads_[output] == 1;
    }
    if (!appends) return Use::Read;
    return is_private ? Use::Append : Use::Any;
  }

 private:
  std::unordered_map<std::string_view, const proto::Node*> producers_;
  std::unordered_map<std::string_view, int> reads_;
};

/// A scalar as the body declares it, which may be as a vector of one.
Binding as_declared(Value scalar, const proto::ValueInfo& input) {
  return {input.shape && input.shape->size() == 1 ? ops::reshape(scalar, {1}) : scalar};
}

/// A stack of no steps has the fixed sizes that the body declares, which no step was there to tell.
Value as_declared_when_empty(Value stack, const proto::ValueInfo& item) {
  if (!item.shape || std::ssize(*item.shape) + 1 != stack.rank()) return stack;
  Shape shape = stack.shape();
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    const int64_t declared = (*item.shape)[axis - 1].size;
    if (declared >= 0 && !shape[axis].is_constant())
      shape[axis] = stack.graph().facts().simplify(choose(is_equal(shape[0], 0), declared, shape[axis]));
  }
  return ops::reshape(stack, shape);
}

Value loop(NodeReader& node) {
  const proto::Graph& body = node.subgraph("body");
  const size_t count = std::max<size_t>(node.input_count(), 2) - 2;
  if (body.inputs.size() < count + 2 || body.outputs.size() < count + 1) {
    throw StructureError(
        fmt::format("the body must have {} inputs, and at least {} outputs", count + 2, count + 1));
  }
  LoopPlan plan = {ops::kEndless, {}, {}, body.outputs.size() > count + 1, {}};
  if (node.optional_input(0)) plan.most_steps = clamp(node.size(0), 0, ops::kEndless);
  if (node.optional_input(1)) plan.most_steps = plan.most_steps * truth_of(node.input(1), node.known());
  const bool only_counts = node.optional_input(0) && !node.optional_input(1);
  UseFinder uses(body);
  for (size_t i = 0; i < count; ++i) {
    const Binding& initial = plan.initial.emplace_back(node.binding(i + 2));
    expect(!initial.is_left_out(), fmt::format("input {} is missing", i + 2));
    const Use use = uses.between(body.inputs[i + 2].name, body.outputs[i + 1]);
    plan.uses.push_back(use == Use::Append && !initial.sequence ? Use::Any : use);
  }
  plan.step = [&](const Site& site, const Dim& number, std::vector<Binding> inputs) {
    // A step runs only while the condition holds.
    inputs.insert(inputs.begin(), {as_declared(ops::sizes(site.graph(), {}, {number}), body.inputs[0]),
                                   as_declared(ops::scalar(site.graph(), 1, DType::Bool), body.inputs[1])});
    const std::vector<Binding> outputs = site.call(body, inputs);
    Iteration next = {{outputs.begin() + 1, outputs.begin() + 1 + count}};
    for (size_t i = count + 1; i < outputs.size(); ++i)
      next.stacked.push_back(tensor_of(outputs[i], "a scan output"));
    KnownValues known;
    if (!only_counts) next.proceeds = truth_of(tensor_of(outputs[0], "the condition"), known);
    return next;
  };
  Iteration last = run_loop(node, plan);
  for (size_t i = 0; i < last.stacked.size(); ++i)
    last.stacked[i] = as_declared_when_empty(last.stacked[i], body.output_types.at(count + 1 + i));
  return give_outputs(node, last.carried, last.stacked);
}

/// The operands of a Scan, which are its inputs from `first` on.
struct Scan {
  const proto::Graph& body;
  std::vector<Value> states;
  std::vector<Value> inputs;

  Scan(NodeReader& node, size_t first) : body(node.subgraph("body")) {
    const int64_t scanned = node.integer("num_scan_inputs");
    const int64_t total = static_cast<int64_t>(node.input_count()) - static_cast<int64_t>(first);
    expect(scanned >= 1 && scanned <= total, "num_scan_inputs must be from 1 to the number of inputs");
    for (int64_t i = 0; i < total; ++i)
      (i < total - scanned ? states : inputs).push_back(node.input(first + i));
    expect(body.outputs.size() >= states.size(), "the body must have an output for each state");
  }

  size_t output_count() const { return body.outputs.size() - states.size(); }

  /// A plan that carries `carried`, and then `read`, unchanged.
  static LoopPlan plan(const Dim& steps, const std::vector<Value>& carried, const std::vector<Value>& read) {
    LoopPlan result = {steps, {}, std::vector(carried.size(), Use::Any), true, {}};
    for (const Value& value : carried) result.initial.push_back({value});
    for (const Value& value : read) result.initial.push_back({value});
    result.uses.resize(result.initial.size(), Use::Read);
    return result;
  }

  /// Runs the body on `arguments`, for a step that took `carried`.
  Iteration step(const Site& site, const std::vector<Binding>& arguments,
                 const std::vector<Binding>& carried) const {
    Iteration next = {carried};
    const std::vector<Binding> outputs = site.call(body, arguments);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Value output = tensor_of(outputs[i], "each output of the body");
      (i < states.size() ? next.carried[i].value : next.stacked.emplace_back()) = output;
    }
    return next;
  }
};

/// A list with an item for each of `count` operands, which are zeros by default.
Integers one_each(NodeReader& node, std::string_view name, size_t count) {
  Integers items = node.integers(name, Integers(count, 0));
  expect(items.size() == count, fmt::format("{} must have {} items, not {}", name, count, items.size()));
  return items;
}

Integers directions(NodeReader& node, std::string_view name, size_t count) {
  Integers items = one_each(node, name, count);
  expect(std::ranges::all_of(items, [](int64_t item) { return item == 0 || item == 1; }),
         fmt::format("each of {} must be 0 or 1", name));
  return items;
}

Value slice_at(Value x, int64_t axis, const Dim& position) {
  return ops::squeeze(ops::narrow(x, axis, position, 1), {axis});
}

/// The length of each row of opset 8's Scan, once the operands are seen to agree.
Value row_lengths(NodeReader& node, const Scan& scan) {
  Facts& facts = node.graph().facts();
  const Dim batch = scan.inputs[0].size(0);
  const Dim time = scan.inputs[0].size(1);
  for (const Value& x : scan.states) require_same_shape({x.size(0)}, {batch}, facts);
  for (const Value& x : scan.inputs) require_same_shape({x.size(0), x.size(1)}, {batch, time}, facts);
  if (!node.optional_input(0)) return ops::broadcast_to(ops::sizes(node.graph(), {}, {time}), {batch});
  const Value lengths = ops::cast(node.input(0), DType::I64);
  require_same_shape(lengths.shape(), {batch}, facts);
  ops::require_between(lengths, 0, time, Message("each of sequence_lens must be from 0 to ") << time);
  return lengths;
}

/// Opset 8 scans each row of a batch on its own. One loop runs through them all, and keeps every state.
Value batched_scan(NodeReader& node) {
  Scan scan(node, 1);
  const Integers reversed = directions(node, "directions", scan.inputs.size());
  const Value lengths = row_lengths(node, scan);
  const Dim batch = scan.inputs[0].size(0);
  const Dim time = scan.inputs[0].size(1);
  const size_t count = scan.states.size();
  std::vector<Value> read = scan.states;
  for (size_t i = 0; i < scan.inputs.size(); ++i)
    read.push_back(reversed[i] != 0 ? ops::reverse_sequences(scan.inputs[i], lengths, 0, 1) : scan.inputs[i]);
  read.push_back(lengths);
  std::vector<Value> unset;
  for (const Value& state : scan.states) {
    const Shape shape = state.shape();
    unset.push_back(ops::broadcast_to(ops::scalar_like(state, 0), {shape.begin() + 1, shape.end()}));
  }
  LoopPlan plan = Scan::plan(batch * time, unset, read);
  plan.step = [&](const Site& site, const Dim& number, const std::vector<Binding>& carried) {
    const Dim row = floor_div(number, max(time, 1));
    const auto row_of = [&](size_t position) { return slice_at(carried[position].value, 0, row); };
    // Past a row's end its first step is repeated, so that the body never sees padding.
    const Value now = ops::sizes(site.graph(), {}, {number - row * time});
    const Value position = ops::where(ops::less(now, row_of(carried.size() - 1)), now, 0);
    std::vector<Binding> arguments;
    for (size_t i = 0; i < count; ++i)
      arguments.push_back({ops::where(ops::equal(position, 0), row_of(count + i), carried[i].value)});
    for (size_t i = 2 * count; i + 1 < carried.size(); ++i)
      arguments.push_back({ops::gather(row_of(i), position, 0)});
    Iteration next = scan.step(site, arguments, carried);
    for (size_t i = count; i-- > 0;) next.stacked.insert(next.stacked.begin(), next.carried[i].value);
    return next;
  };
  std::vector<Value> results = run_loop(node, plan).stacked;
  for (size_t i = 0; i < results.size(); ++i) {
    Shape shape = results[i].shape();
    shape[0] = time;
    shape.insert(shape.begin(), batch);
    const Value rows = ops::reshape(results[i], shape);
    if (i < count) {
      const Value history = ops::concat({ops::unsqueeze(scan.states[i], {1}), rows}, 1);
      results[i] = ops::gather_nd(history, ops::unsqueeze(lengths, {1}), 1);
    } else {
      const Value ends = ops::along_axis(lengths, 0, rows.rank());
      results[i] = ops::where(ops::less(ops::positions(node.graph(), shape, 1), ends), rows, 0);
    }
  }
  return give_outputs(node, {}, results);
}

Value scan(NodeReader& node) {
  if (node.opset() == 8) return batched_scan(node);
  const Scan scan(node, 0);
  const Integers input_axes = one_each(node, "scan_input_axes", scan.inputs.size());
  const Integers reads_back = directions(node, "scan_input_directions", scan.inputs.size());
  const Integers output_axes = one_each(node, "scan_output_axes", scan.output_count());
  const Integers writes_back = directions(node, "scan_output_directions", scan.output_count());
  const Dim steps = scan.inputs[0].size(input_axes[0]);
  for (size_t i = 0; i < scan.inputs.size(); ++i) {
    const Dim size = scan.inputs[i].size(input_axes[i]);
    node.graph().facts().require_equal(
        size, steps, Message("the scanned inputs have the lengths ") << steps << " and " << size);
  }
  const size_t count = scan.states.size();
  LoopPlan plan = Scan::plan(steps, scan.states, scan.inputs);
  plan.stacks = scan.output_count() > 0;
  plan.step = [&](const Site& site, const Dim& number, const std::vector<Binding>& carried) {
    std::vector<Binding> arguments = carried;
    for (size_t i = 0; i < scan.inputs.size(); ++i) {
      Value& input = arguments[count + i].value;
      input = slice_at(input, input_axes[i], reads_back[i] != 0 ? steps - 1 - number : number);
    }
    return scan.step(site, arguments, carried);
  };
  Iteration last = run_loop(node, plan);
  last.carried.resize(count);
  for (size_t i = 0; i < last.stacked.size(); ++i) {
    Value& output = last.stacked[i];
    output = ops::move_axis(writes_back[i] != 0 ? ops::flip(output, 0) : output, 0, output_axes[i]);
  }
  return give_outputs(node, last.carried, last.stacked);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"If", 1, conditional},
    {"Loop", 1, loop},
    {"Scan", 8, scan},
});

}  // namespace

std::span<const Operator> control_operators() { return kOperators; }

}  // namespace supple::onnx

// Sequences and optionals.
#include "onnx/sequences.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "onnx/loops.h"
#include "onnx/operators.h"
#include "onnx/tensors.h"
#include "ops/movement.h"

namespace supple::onnx {
namespace {

/// A tensor that is split into more pieces than this stays stacked.
constexpr int64_t kMostPieces = 64;

Sequence sequence_input(NodeReader& node) {
  const Binding input = node.binding(0);
  expect(input.sequence.has_value(), "input 0 must be a sequence");
  return *input.sequence;
}

Value give(NodeReader& node, const Binding& binding) {
  node.set_output(0, binding);
  return {};
}

void expect_item(DType dtype, Value item) {
  if (item.dtype() == dtype) return;
  throw ModelError(fmt::format("a sequence of {} cannot hold {}", long_name(dtype), long_name(item.dtype())));
}

Value sequence_empty(NodeReader& node) {
  return give(node, binding_of({dtype_of(node.integer("dtype", 1))}));
}

Value sequence_construct(NodeReader& node) {
  const std::vector<Value> items = node.all_inputs();
  for (const Value& item : items) expect_item(items[0].dtype(), item);
  return give(node, binding_of(sequence_of(items)));
}

Value sequence_insert(NodeReader& node) {
  const Sequence sequence = sequence_input(node);
  expect_item(sequence.dtype, node.input(1));
  const Dim position = node.optional_input(2) ? node.size(2) : length_of(sequence);
  return give(node, binding_of(insert_item(sequence, position, node.input(1))));
}

Value sequence_erase(NodeReader& node) {
  const Dim position = node.optional_input(1) ? node.size(1) : -1;
  return give(node, binding_of(erase_item(sequence_input(node), position, node.graph().facts())));
}

Value sequence_at(NodeReader& node) {
  return item_at(sequence_input(node), node.size(1), node.graph().facts());
}

Value sequence_length(NodeReader& node) {
  return ops::sizes(node.graph(), {}, {length_of(sequence_input(node))});
}

bool is_few(const Dim& count) { return count.is_constant() && count.constant_term() <= kMostPieces; }

Sequence split_by_length(Value x, int64_t axis, const Dim& length) {
  const ops::Ragged list = ops::split_evenly(x, axis, length);
  if (!is_few(list.count())) return stacked_sequence(list);
  Sequence pieces = {x.dtype()};
  for (int64_t i = 0; i < list.count().constant_term(); ++i)
    pieces.items.push_back(ops::narrow(x, axis, i * length, min(length, x.size(axis) - i * length)));
  return pieces;
}

Value split_to_sequence(NodeReader& node) {
  const bool keeps_axis = node.flag("keepdims", true);
  const Value x = node.input(0);
  const int64_t axis = ops::normalize_axis(node.integer("axis", 0), x.rank());
  const Value lengths = node.optional_input(1);
  // PyTorch writes `unbind` with a length of 1, and ONNX Runtime heeds keepdims there.
  if (!keeps_axis && (!lengths || (lengths.rank() == 0 && node.known().elements(lengths) == Shape{1}))) {
    const Sequence slices = stacked_sequence(ops::unstack(ops::move_axis(x, axis, 0)));
    return give(node, binding_of(is_few(x.size(axis)) ? Sequence{x.dtype(), items_of(slices)} : slices));
  }
  if (!lengths || lengths.rank() == 0)
    return give(node, binding_of(split_by_length(x, axis, lengths ? node.size(1) : 1)));
  ops::expect_rank(lengths, "split", 0, 1);
  expect(is_integer(lengths.dtype()), "split must hold integers");
  if (is_few(lengths.size(0))) return give(node, binding_of({x.dtype(), ops::split(x, axis, node.sizes(1))}));
  const std::optional<Dim> length = repeated_size(lengths);
  if (!length) return give(node, binding_of(stacked_sequence(ops::split_unevenly(x, axis, lengths))));
  return give(node, binding_of(stacked_sequence(ops::split_exactly(x, axis, lengths.size(0), *length))));
}

Value concat_from_sequence(NodeReader& node) {
  const int64_t axis = node.integer("axis");
  const bool adds_axis = node.flag("new_axis");
  const Sequence sequence = sequence_input(node);
  if (!is_list(sequence))
    return (adds_axis ? ops::stack_items : ops::concat_items)(*ragged_of(sequence), axis);
  expect(!sequence.items.empty(), "an empty sequence has nothing to join");
  std::vector<Value> parts;
  for (const Value& item : sequence.items) parts.push_back(adds_axis ? ops::unsqueeze(item, {axis}) : item);
  return ops::concat(parts, axis);
}

Value sequence_map(NodeReader& node) {
  const proto::Graph& body = node.subgraph("body");
  const Sequence first = sequence_input(node);
  // The loop reads the inputs, and appends to a sequence for each output.
  const size_t count = node.input_count();
  LoopPlan plan = {length_of(first), {}, std::vector(count, Use::Read), false, {}};
  for (size_t i = 0; i < count; ++i) {
    const Binding& input = plan.initial.emplace_back(node.binding(i));
    expect(input.value || input.sequence, fmt::format("input {} must be a tensor or a sequence", i));
    if (!input.sequence) continue;
    const Dim length = length_of(*input.sequence);
    node.graph().facts().require_equal(length, plan.most_steps,
                                       Message("the sequences have the lengths ")
                                           << plan.most_steps << " and " << length);
  }
  for (const proto::ValueInfo& output : body.output_types) {
    plan.initial.push_back(binding_of({output.data_type != 0 ? dtype_of(output.data_type) : first.dtype}));
    plan.uses.push_back(Use::Append);
  }
  plan.step = [&](const Site& site, const Dim& number, std::vector<Binding> carried) {
    std::vector<Binding> arguments(carried.begin(), carried.begin() + count);
    for (Binding& argument : arguments) {
      if (argument.sequence) argument = {item_at(*argument.sequence, number, site.graph().facts())};
    }
    const std::vector<Binding> outputs = site.call(body, arguments);
    for (size_t i = 0; i < outputs.size(); ++i) {
      expect(static_cast<bool>(outputs[i].value), "each output of the body must be a tensor");
      Sequence& results = *carried[count + i].sequence;
      results = insert_item(results, length_of(results), outputs[i].value);
    }
    return Iteration{carried};
  };
  std::vector<Binding> results = plan.initial;
  if (is_list(first) && is_few(plan.most_steps)) {
    for (int64_t i = 0; i < std::ssize(first.items); ++i)
      results = plan.step({node, nullptr}, i, results).carried;
  } else {
    results = run_loop(node, plan).carried;
  }
  for (size_t i = count; i < results.size(); ++i) node.set_output(i - count, results[i]);
  return {};
}

Value optional(NodeReader& node) {
  node.ignore({"type"});
  Binding held = node.binding(0);
  if (held.is_left_out()) held.is_none = true;
  return give(node, held);
}

bool has_element(NodeReader& node) {
  const Binding held = node.binding(0);
  return held.value || held.sequence;
}

Value optional_has_element(NodeReader& node) {
  return ops::scalar(node.graph(), has_element(node) ? 1 : 0, DType::Bool);
}

Value optional_get_element(NodeReader& node) {
  expect(has_element(node), "the optional holds nothing");
  return give(node, node.binding(0));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ConcatFromSequence", 11, concat_from_sequence},
    {"Optional", 15, optional},
    {"OptionalGetElement", 15, optional_get_element},
    {"OptionalHasElement", 15, optional_has_element},
    {"SequenceAt", 11, sequence_at},
    {"SequenceConstruct", 11, sequence_construct},
    {"SequenceEmpty", 11, sequence_empty},
    {"SequenceErase", 11, sequence_erase},
    {"SequenceInsert", 11, sequence_insert},
    {"SequenceLength", 11, sequence_length},
    {"SequenceMap", 17, sequence_map},
    {"SplitToSequence", 11, split_to_sequence},
});

}  // namespace

std::span<const Operator> sequence_operators() { return kOperators; }

}  // namespace supple::onnx

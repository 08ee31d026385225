#include "onnx/sequences.h"

#include <algorithm>

#include "base/text.h"
#include "ops/indexing.h"
#include "ops/movement.h"

namespace supple::onnx {
namespace {

/// A sequence of more items is always stacked, since each node that changes a list copies it.
constexpr int64_t kLongestList = 4096;

Value column_of(Value shapes, int axis) {
  const bool is_joined = shapes.as<primitives::Concat>() != nullptr &&
                         shapes.as<primitives::Concat>()->axis == 1 &&
                         shapes.size(1) == std::ssize(shapes->operands);
  return ops::squeeze(is_joined ? shapes->operands[axis] : ops::narrow(shapes, 1, axis, 1), {1});
}

/// `position` counted from the start. It may be `last` at most.
Dim checked_position(const Dim& position, const Dim& length, const Dim& last, Facts& facts) {
  const Message message = Message("position ")
                          << position << " is out of range for a sequence of length " << length;
  facts.require_at_most(0, last, message);
  facts.require_at_most(-length, position, message);
  facts.require_at_most(position, last, message);
  return facts.simplify(ops::wrap_index(position, length, facts));
}

[[noreturn]] void refuse_long_list() {
  throw UnsupportedError(fmt::format("a sequence of over {} items must have one rank", kLongestList));
}

ops::Ragged ragged_for(const Sequence& sequence, const Dim& position) {
  if (const std::optional<ops::Ragged> list = ragged_of(sequence)) return *list;
  throw Undecided("the sequence's items differ in rank, so the position must be a constant", {}, {position});
}

}  // namespace

std::optional<Dim> repeated_size(Value sizes) {
  while (sizes.as<primitives::Broadcast>() != nullptr || sizes.as<primitives::Reshape>() != nullptr)
    sizes = sizes->operands[0];
  const auto* symbolic = sizes.as<primitives::Sizes>();
  if (symbolic != nullptr && symbolic->values.size() == 1)
    return sizes.graph().facts().simplify(symbolic->values[0]);
  const auto* constant = sizes.as<primitives::Constant>();
  if (constant != nullptr && constant->value.count() == 1) return constant->value.at(0).integer;
  return std::nullopt;
}

Binding binding_of(Sequence sequence) { return {{}, false, std::move(sequence)}; }

Sequence sequence_of(const std::vector<Value>& items) {
  Sequence list = {items.at(0).dtype(), items};
  if (std::ssize(items) <= kLongestList) return list;
  const std::optional<ops::Ragged> stacked = ragged_of(list);
  if (!stacked) refuse_long_list();
  return stacked_sequence(*stacked);
}

bool is_list(const Sequence& sequence) {
  return !sequence.stacked || !sequence.items.empty() || sequence.stacked.size(0) == 0;
}

Dim length_of(const Sequence& sequence) {
  return is_list(sequence) ? std::ssize(sequence.items) : sequence.stacked.size(0);
}

Sequence stacked_sequence(const ops::Ragged& list) {
  std::vector<Value> columns;
  for (int axis = 0; axis < list.rank(); ++axis)
    columns.push_back(ops::unsqueeze(list.lengths_along(axis), {1}));
  const Value shapes =
      columns.empty() ? ops::broadcast_to(ops::scalar(list.padded.graph(), 0, DType::I64), {list.count(), 0})
                      : ops::concat(columns, 1);
  return {list.padded.dtype(), {}, list.padded, shapes};
}

std::optional<ops::Ragged> ragged_of(const Sequence& sequence) {
  if (sequence.stacked) {
    ops::Ragged list = ops::unstack(sequence.stacked);
    for (int axis = 0; axis < list.rank(); ++axis) {
      const Value column = column_of(sequence.shapes, axis);
      if (repeated_size(column) != list.padded.size(axis + 1)) list.lengths[axis] = column;
    }
    return list;
  }
  std::vector<ops::Ragged> singles;
  for (const Value& item : sequence.items) {
    if (item.rank() != sequence.items[0].rank()) return std::nullopt;
    singles.push_back(ops::unstack(ops::unsqueeze(item, {0})));
  }
  return singles.empty() ? std::nullopt : std::optional(ops::chain(singles));
}

std::vector<Value> items_of(const Sequence& sequence) {
  if (is_list(sequence)) return sequence.items;
  const Dim length = length_of(sequence);
  if (!length.is_constant())
    throw Undecided("the sequence's items differ in rank, so its length must be fixed", {}, {length});
  if (length.constant_term() > kLongestList) refuse_long_list();
  const ops::Ragged list = *ragged_of(sequence);
  std::vector<Value> items;
  for (int64_t i = 0; i < length.constant_term(); ++i) items.push_back(ops::item_at(list, i));
  return items;
}

Value item_at(const Sequence& sequence, const Dim& position, Facts& facts) {
  const Dim length = length_of(sequence);
  const Dim index = checked_position(position, length, length - 1, facts);
  if (is_list(sequence) && index.is_constant()) return sequence.items[index.constant_term()];
  return ops::item_at(ragged_for(sequence, position), index);
}

Sequence erase_item(const Sequence& sequence, const Dim& position, Facts& facts) {
  const Dim length = length_of(sequence);
  const Dim index = checked_position(position, length, length - 1, facts);
  if (is_list(sequence) && index.is_constant()) {
    std::vector<Value> items = sequence.items;
    items.erase(items.begin() + index.constant_term());
    return {sequence.dtype, items};
  }
  const ops::Ragged list = ragged_for(sequence, position);
  return stacked_sequence(ops::chain({ops::sublist(list, 0, index), ops::sublist(list, index + 1, length)}));
}

Sequence insert_item(const Sequence& sequence, const Dim& position, Value item) {
  const Dim length = length_of(sequence);
  const Dim index = checked_position(position, length, length, item.graph().facts());
  if (length == 0) return {item.dtype(), {item}};
  if (!is_list(sequence) || !index.is_constant()) {
    const ops::Ragged list = ragged_for(sequence, position);
    if (list.rank() == item.rank()) {
      return stacked_sequence(
          ops::chain({ops::sublist(list, 0, index), ops::unstack(ops::unsqueeze(item, {0})),
                      ops::sublist(list, index, length)}));
    }
  }
  std::vector<Value> items = items_of(sequence);
  if (!index.is_constant())
    throw Undecided("the new item differs in rank, so its position must be a constant", {}, {position});
  items.insert(items.begin() + index.constant_term(), item);
  return sequence_of(items);
}

}  // namespace supple::onnx

#pragma once

#include "onnx/node_reader.h"
#include "ops/ragged.h"

// Sequences in either form: as lists, whose length is known at import, and stacked. A list that a region
// captures has both. Where an operation needs the stacked form of items that differ in rank, or a list of a
// length that is not known, it throws Undecided.
namespace supple::onnx {

/// The size that fills an integer tensor, if it is a broadcast of one.
std::optional<Dim> repeated_size(Value sizes);

Binding binding_of(Sequence sequence);
/// There must be at least one item.
Sequence sequence_of(const std::vector<Value>& items);

bool is_list(const Sequence& sequence);
Dim length_of(const Sequence& sequence);

/// The stacked form. It remembers the axes on which no item is padded, so sizes on those stay known.
Sequence stacked_sequence(const ops::Ragged& list);
/// Nothing for a list that is empty, or whose items differ in rank.
std::optional<ops::Ragged> ragged_of(const Sequence& sequence);
std::vector<Value> items_of(const Sequence& sequence);

// Negative positions count from the end, and those out of range are errors.
Value item_at(const Sequence& sequence, const Dim& position, Facts& facts);
Sequence erase_item(const Sequence& sequence, const Dim& position, Facts& facts);
/// An empty sequence takes the dtype of `item`.
Sequence insert_item(const Sequence& sequence, const Dim& position, Value item);

}  // namespace supple::onnx

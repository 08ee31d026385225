#pragma once

#include "graph/graph.h"

// A plain interpreter of kernels and graphs. It judges the compiler in tests and folds constants; it never
// runs a user's model. Integers are exact.
namespace supple::reference {

enum class Mode : std::uint8_t {
  Faithful,  ///< Rounds each operation to its dtype. A reduction rounds once, at its end.
  Wide,      ///< Keeps every float, results included, in float64.
};

/// The value of each size symbol.
using Bindings = DimMap<Dim>;
/// The values of nodes that have been folded already, by id.
using Folded = std::unordered_map<int, Tensor>;

/// Runs a kernel, taking its symbols from `sizes`. Throws InputError when a Check fails.
std::vector<Tensor> run(const Kernel& kernel, const std::vector<Tensor>& inputs, const Bindings& sizes,
                        Mode mode = Mode::Faithful);

/// Computes one node from the values of its operands. The result may be a view of one of them.
Tensor run(Value value, const std::vector<Tensor>& operands, const Bindings& sizes,
           Mode mode = Mode::Faithful);

/// Runs a graph on inputs in the order of its signature. Throws InputError when they do not suit it.
std::vector<Tensor> run(const Graph& graph, const std::vector<Tensor>& inputs, Mode mode = Mode::Faithful);

/// The value of a node that depends on no input and on no symbol, unless the work is out of all proportion to
/// the constants that it does depend on; otherwise nothing.
std::optional<Tensor> constant_value(Value value);

/// The same at any cost, for a node that is known to depend on constants alone.
Tensor fold(Value value, const Folded& known = {});

/// Whether a node needs nothing but its operands to be computed at compile time.
bool is_foldable(Value value);

}  // namespace supple::reference

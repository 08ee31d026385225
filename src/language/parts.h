#pragma once

#include "graph/kernels.h"
#include "kernel/text.h"

namespace supple::language {

/// A kernel on its way into a graph.
struct Site {
  const Definition& definition;
  Graph& graph;
  /// The graph's size for each of the kernel's.
  DimMap<Dim> sizes;
  /// What each tensor holds at this point of the kernel.
  std::map<std::string, Value> values;

  Dim bind(const Dim& size) const { return graph.facts().simplify(substitute(size, sizes)); }
  Shape bind(const Shape& shape) const;
  /// A tensor that nothing has written holds zeros, which the checks keep from being seen.
  Value value_of(const std::string& tensor);

  /// Adds a node for some statements. `part` needs no inputs or failures: it gets those that they use.
  template <typename Primitive>
  Value add(Kernel part) {
    const std::vector<Value> operands = complete(part);
    Primitive primitive;
    for (const Symbol& size : part.size_symbols()) primitive.sizes.push_back(bind(size));
    primitive.kernel = std::make_shared<const Kernel>(std::move(part));
    return graph.add(primitive, operands);
  }

 private:
  std::vector<Value> complete(Kernel& part);
};

/// The value that a statement with no loops gives to all of its target. It is made of the graph's own
/// primitives as far as can be, so that it fuses like any other.
Value lower_statement(const Statement& statement, Site& site);

/// Lowers all the statements: those that it can by `lower_statement`, and the others as `Loops` nodes.
void lower_statements(Site& site);

}  // namespace supple::language

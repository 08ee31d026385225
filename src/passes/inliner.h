#pragma once

#include "graph/graph.h"

namespace supple::passes {

/// The name of a node's result in a kernel that is being put together, and the node id in such a name.
std::string tensor_name(Value value);
int node_id(const std::string& tensor);

/// Writes out formulas: a node that is stored is read, and any other is computed where it is needed.
class Inliner {
 public:
  using IsStored = std::function<bool(Value)>;

  /// The messages of checks are appended to `failures`.
  Inliner(IsStored is_stored, std::vector<FailureText>& failures)
      : is_stored_(std::move(is_stored)), failures_(failures) {}

  /// One element of `value`.
  Expr at(Value value, const std::vector<Dim>& subscripts);
  /// The same by its formula, even if it is stored.
  Expr compute(Value value, const std::vector<Dim>& subscripts);
  /// The statements that write all of `value`.
  std::vector<Statement> statements(Value value);

  /// From now on, every element of `value` that is asked for is `element`.
  void pin(Value value, Expr element) { pinned_ = {value, std::move(element)}; }

  /// The nodes whose formulas have been used.
  const std::map<int, Value>& used() const { return used_; }

 private:
  class NodeOperands;

  IsStored is_stored_;
  std::vector<FailureText>& failures_;
  std::pair<Value, Expr> pinned_;
  std::map<int, Value> used_;
  /// A node's id, and subscripts.
  using Element = std::pair<int, std::vector<Dim>>;
  struct ElementHash {
    size_t operator()(const Element& element) const;
  };
  std::unordered_map<Element, Expr, ElementHash> known_;
};

}  // namespace supple::passes

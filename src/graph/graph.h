#pragma once

#include <deque>
#include <functional>
#include <unordered_map>

#include "graph/primitives.h"

namespace supple {

struct Node;

/// The result of a node. It is a handle, valid for as long as its graph.
class Value {
 public:
  Value() = default;
  explicit Value(const Node* node) : node_(node) {}

  const Node* operator->() const { return node_; }
  explicit operator bool() const { return node_ != nullptr; }
  bool operator==(const Value& other) const = default;

  Graph& graph() const;
  DType dtype() const;
  int rank() const;
  /// The shape in its simplest form under all that the graph knows by now.
  Shape shape() const;
  /// The size of one axis; a negative one counts from the end.
  Dim size(int64_t axis) const;

  /// The node's primitive if it is a `P`, or null.
  template <typename P>
  const P* as() const;

 private:
  const Node* node_ = nullptr;
};

struct Node {
  /// The position in the graph. Operands come before their users.
  int id;
  std::shared_ptr<const Primitive> primitive;
  std::vector<Value> operands;
  TensorType type;
  /// Where it came from in the user's model, as messages should say it: `node "Add_3" (Add)`.
  std::string source;
  Graph* graph;
  /// Whether an input or the host program has a part in it.
  bool varies;
};

template <typename P>
const P* Value::as() const {
  return dynamic_cast<const P*>(node_->primitive.get());
}

struct Output {
  std::string name;
  Value value;
  /// The position of an input, of the same type, whose buffer this output overwrites and takes over.
  std::optional<int> takes_over = {};
};

/// A pure dataflow graph over tensors with symbolic shapes. It only grows: a pass builds a new one.
class Graph {
 public:
  Graph() = default;
  explicit Graph(Facts facts) : facts_(std::move(facts)) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  /// Appends a node, or returns the equal one that is already there. Throws ModelError if the shape rule
  /// fails.
  Value add(const Primitive& primitive, std::vector<Value> operands = {});
  void add_output(Output output);

  /// Attributes the nodes and checks that are added from now on to a node of the user's model.
  void set_source(const std::string& source);
  const std::string& source() const { return source_; }

  const std::deque<Node>& nodes() const { return nodes_; }
  /// The Input nodes, in the order of the signature.
  const std::vector<Value>& inputs() const { return inputs_; }
  const std::vector<Output>& outputs() const { return outputs_; }
  Facts& facts() { return facts_; }
  const Facts& facts() const { return facts_; }

 private:
  std::deque<Node> nodes_;
  std::vector<Value> inputs_;
  std::vector<Output> outputs_;
  Facts facts_;
  std::string source_;
  std::unordered_multimap<size_t, Value> by_hash_;
};

/// For each node by id, whether the signature or a run-time size needs it.
std::vector<bool> live_nodes(const Graph& graph);
/// For each node by id, its live users, once for each use.
std::vector<std::vector<Value>> users_of(const Graph& graph);

/// Gives the replacement of `old` in the graph `into`, where `operands` have replaced its own; null means
/// "copy it".
using RewriteRule = std::function<Value(Graph& into, Value old, const std::vector<Value>& operands)>;

/// Builds a new graph from the live nodes of `graph`, in order. Dead code and common subexpressions go on the
/// way.
std::unique_ptr<Graph> rewrite(const Graph& graph, const RewriteRule& rule = nullptr);

/// The same into a graph that started with the facts of `graph`, and may have nodes already. It adds no
/// outputs, but returns their values. `on_ready` gets the position and value of each as soon as that exists.
std::vector<Value> copy_nodes(const Graph& graph, Graph& into, const RewriteRule& rule = nullptr,
                              const std::function<void(size_t, Value)>& on_ready = nullptr);

/// Throws InternalError unless the graph is well formed.
void verify(const Graph& graph);

}  // namespace supple

#pragma once

#include <initializer_list>

#include "onnx/known_values.h"
#include "onnx/proto.h"

namespace supple::onnx {

class TensorLoader;

/// What a name in the model stands for. With no value and not `blocked`, it is an input that was left out.
struct Binding {
  Value value;
  /// It comes from a node that cannot be compiled.
  bool blocked = false;
};

/// Thrown on reading a blocked input. The cause is already on the list of what is unsupported.
struct Blocked {};

/// An attribute under the name that the node gives it, which in a function's body may not be its own.
struct NamedAttribute {
  std::string_view name;
  const proto::Attribute* value;
};

/// What all the nodes of a model share.
struct Workspace {
  Graph& graph;
  TensorLoader& tensors;
  KnownValues known = {};
};

/// One node, as the function that imports its operator sees it. Whatever is missing or of the wrong type
/// throws ModelError.
///
/// An operator reads first the attributes that it may refuse, so that they are reported even where its inputs
/// are blocked. It must read or ignore every attribute and input that it has in this opset: the rest are
/// errors.
class NodeReader {
 public:
  NodeReader(Workspace& workspace, const proto::Node& node, int64_t opset, std::vector<Binding> inputs,
             std::vector<NamedAttribute> attributes);

  Graph& graph() const { return workspace_.graph; }
  KnownValues& known() const { return workspace_.known; }
  int64_t opset() const { return opset_; }

  Value input(size_t position);
  /// Null if it is left out.
  Value optional_input(size_t position);
  std::vector<Value> all_inputs();
  /// The elements of an integer input, symbolic or read at run time.
  std::vector<Dim> sizes(size_t position) { return known().sizes(input(position)); }
  /// The same for an input with one element.
  Dim size(size_t position);
  /// The elements of an input that decides a rank or an axis. Throws UnsupportedError unless they are
  /// constant.
  Integers constant_integers(size_t position);
  /// A list that was the attribute `name` before `opset`, and has been an optional constant input since.
  std::optional<Integers> moved_integers(std::string_view name, size_t position, int64_t opset);

  bool has(std::string_view name) const;
  /// Accepts attributes that make no difference to the result.
  void ignore(std::initializer_list<std::string_view> names);
  // With no fallback, the attribute is required.
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {});
  bool flag(std::string_view name, bool fallback = false) { return integer(name, fallback ? 1 : 0) != 0; }
  double real(std::string_view name, std::optional<float> fallback = {});
  std::string_view text(std::string_view name, std::optional<std::string_view> fallback = {});
  Integers integers(std::string_view name, std::optional<Integers> fallback = {});
  /// A list of floats, as a float32 vector.
  Tensor reals(std::string_view name);
  Tensor tensor(std::string_view name);
  const proto::Graph& subgraph(std::string_view name);
  /// The meaning of a text attribute, from a table whose first row is the default.
  template <typename T>
  T choice(std::string_view name, std::initializer_list<std::pair<std::string_view, T>> rows) {
    const std::string_view stated = text(name, rows.begin()->first);
    for (const auto& [spelling, meaning] : rows) {
      if (spelling == stated) return meaning;
    }
    refuse_value(name, stated);
  }

  size_t output_count() const { return outputs_.size(); }
  bool wants_output(size_t position) const;
  /// Gives an output after the first, which the operator's function returns. An unwanted one is dropped.
  void set_output(size_t position, Value value);

  /// Throws ModelError if the node has an attribute or an input that was not read.
  void expect_all_read() const;
  /// The outputs that were set, and null for the rest.
  const std::vector<Value>& outputs() const { return outputs_; }

 private:
  /// Null only if it is absent and not `required`.
  const proto::Attribute* find(std::string_view name, proto::Attribute::Type type, bool required);
  [[noreturn]] static void refuse_value(std::string_view name, std::string_view value);

  Workspace& workspace_;
  const proto::Node& node_;
  int64_t opset_;
  std::vector<Binding> inputs_;
  std::vector<NamedAttribute> attributes_;
  std::vector<Value> outputs_;
  std::set<std::string_view> attributes_read_;
  size_t inputs_read_ = 0;
};

}  // namespace supple::onnx

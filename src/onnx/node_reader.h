#pragma once

#include <initializer_list>

#include "base/error.h"
#include "onnx/known_values.h"
#include "onnx/proto.h"

namespace supple::ops {
class Region;
}  // namespace supple::ops

namespace supple::onnx {

class TensorLoader;

/// A list of tensors of one dtype.
struct Sequence {
  DType dtype = DType::F32;
  /// The tensors, where their number is known at import.
  std::vector<Value> items = {};
  /// Otherwise they lie along the first axis of this, each padded at its ends to the size of the largest,
  Value stacked = {};
  /// and this i64 [count, rank] tensor holds their shapes.
  Value shapes = {};
};

/// What a name in the model stands for. With nothing set, it is an input that was left out.
/// An optional that holds something stands for what it holds.
struct Binding {
  Value value;
  /// It comes from a node that cannot be compiled.
  bool blocked = false;
  std::optional<Sequence> sequence = {};
  /// It is an optional that holds nothing.
  bool is_none = false;

  bool is_left_out() const { return !value && !blocked && !sequence && !is_none; }
};

/// Thrown where a rank, an axis or the like follows from something that is known only at run time: the
/// elements of `value`, if there is one, or `sizes`. Import can then be tried again with more known of the
/// inputs.
class Undecided : public UnsupportedError {
 public:
  Undecided(const std::string& message, Value value, Shape sizes = {})
      : UnsupportedError(message), value(value), sizes(std::move(sizes)) {}

  Value value;
  Shape sizes;
};

/// Thrown on reading a blocked input. The cause is already on the list of what is unsupported.
struct Blocked {};

/// An attribute under the name that the node gives it, which in a function's body may not be its own.
struct NamedAttribute {
  std::string_view name;
  const proto::Attribute* value;
};

/// What the nodes of one graph share.
struct Workspace {
  Graph& graph;
  TensorLoader& tensors;
  KnownValues known = {};
};

/// Imports the graphs that a node holds as attributes, in the node's scope.
class Subgraphs {
 public:
  virtual ~Subgraphs() = default;
  /// Inlines `body` in the node's own graph, and returns its outputs.
  virtual std::vector<Binding> call(const proto::Graph& body, const std::vector<Binding>& inputs) = 0;
  /// The same in a region of the node's graph, to which `inputs` and the outputs belong.
  virtual std::vector<Binding> call(const proto::Graph& body, const std::vector<Binding>& inputs,
                                    ops::Region& region) = 0;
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
             std::vector<NamedAttribute> attributes, Subgraphs* subgraphs = nullptr);

  Subgraphs& subgraphs() const { return *subgraphs_; }
  Graph& graph() const { return workspace_.graph; }
  KnownValues& known() const { return workspace_.known; }
  int64_t opset() const { return opset_; }

  Value input(size_t position);
  /// Null if it is left out.
  Value optional_input(size_t position);
  std::vector<Value> all_inputs();
  size_t input_count() const { return inputs_.size(); }
  /// An input of any kind, which may be left out.
  Binding binding(size_t position);
  /// The elements of an integer input, symbolic or read at run time.
  std::vector<Dim> sizes(size_t position) { return known().sizes(input(position)); }
  /// The same for an input with one element.
  Dim size(size_t position);
  /// The elements of an input that decides a rank or an axis. Throws Undecided unless they are constant.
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
  std::vector<std::string_view> texts(std::string_view name);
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
  void set_output(size_t position, Value value) { set_output(position, Binding{value}); }
  /// An operator that sets its first output in this way returns null.
  void set_output(size_t position, const Binding& binding);

  /// Throws ModelError if the node has an attribute or an input that was not read.
  void expect_all_read() const;
  /// The outputs that were set, and null for the rest.
  const std::vector<Binding>& outputs() const { return outputs_; }

 private:
  /// Null only if it is absent and not `required`.
  const proto::Attribute* find(std::string_view name, proto::Attribute::Type type, bool required);
  [[noreturn]] static void refuse_value(std::string_view name, std::string_view value);

  Workspace& workspace_;
  const proto::Node& node_;
  int64_t opset_;
  std::vector<Binding> inputs_;
  std::vector<NamedAttribute> attributes_;
  Subgraphs* subgraphs_;
  std::vector<Binding> outputs_;
  std::set<std::string_view> attributes_read_;
  size_t inputs_read_ = 0;
};

}  // namespace supple::onnx

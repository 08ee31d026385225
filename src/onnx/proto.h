#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

// The parts of ONNX's protobuf messages that import needs. All text and data are views of the serialised
// model.
namespace supple::onnx::proto {

using std::int64_t;

struct Tensor {
  std::string_view name;
  int64_t data_type = 0;
  std::vector<int64_t> dims;
  /// Little-endian elements in runs: `raw_data`, `float_data` or `double_data`.
  std::vector<std::string_view> bytes;
  bool has_float_data = false;
  bool has_double_data = false;
  /// `int32_data`, `int64_data` or `uint64_data`.
  std::vector<int64_t> integers;
  bool is_external = false;
  bool is_sparse = false;
  /// For a sparse tensor, its values and then their indices.
  std::vector<Tensor> parts;
  /// The keys and values that locate external data.
  std::vector<std::pair<std::string_view, std::string_view>> external_data;
};

struct Graph;

struct Attribute {
  /// The numbers are those of `AttributeProto.AttributeType`.
  enum class Type : std::uint8_t {
    Undefined,
    Float,
    Int,
    String,
    Tensor,
    Graph,
    Floats,
    Ints,
    Strings,
    Other
  };

  std::string_view name;
  /// In a function's body, the attribute of the call that stands for this one.
  std::string_view reference;
  Type type = Type::Undefined;
  float real = 0;
  int64_t integer = 0;
  std::string_view text;
  std::vector<float> reals;
  std::vector<int64_t> integers;
  std::vector<std::string_view> texts;
  Tensor tensor;
  std::shared_ptr<const Graph> graph;
  /// The element type in a `TypeProto`.
  int64_t element_type = 0;
};

struct Node {
  std::string_view name;
  std::string_view op_type;
  /// Empty for the standard operators.
  std::string_view domain;
  std::string_view overload;
  /// An empty name leaves out an optional input or output.
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<Attribute> attributes;
};

struct Dimension {
  /// Negative where it is not stated.
  int64_t size = -1;
  std::string_view name;
};

struct ValueInfo {
  std::string_view name;
  /// Whether the type is a map, a sparse tensor, or anything else but a tensor or a sequence, perhaps
  /// optional.
  bool is_exotic = false;
  bool is_optional = false;
  bool is_sequence = false;
  int64_t data_type = 0;
  /// Absent where even the rank is unknown.
  std::optional<std::vector<Dimension>> shape;
};

struct Graph {
  std::vector<Node> nodes;
  std::vector<Tensor> initializers;
  std::vector<ValueInfo> inputs;
  std::vector<std::string_view> outputs;
  /// What is declared of each output. A function declares nothing.
  std::vector<ValueInfo> output_types;
  std::string_view name;
  std::string_view description;
};

struct Function {
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  /// Its inputs have names only.
  Graph body;
  std::vector<Attribute> defaults;
  /// The version of the standard operators.
  std::optional<int64_t> opset;
};

struct Model {
  Graph graph;
  std::vector<Function> functions;
  std::string_view producer;
  std::string_view domain;
  std::string_view description;
  int64_t version = 0;
  std::vector<std::pair<std::string_view, std::string_view>> metadata;
  /// The version of the standard operators.
  std::optional<int64_t> opset;
};

/// Throws ModelError if the bytes are not a whole model.
Model parse_model(std::string_view bytes);

/// One `TensorProto` of a model that `parse_model` has read.
Tensor parse_tensor(std::string_view bytes);

}  // namespace supple::onnx::proto

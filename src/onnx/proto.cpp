// The field numbers are those of onnx.proto.
#include "onnx/proto.h"

#include <protozero/pbf_reader.hpp>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "onnx/foreign_files.h"
#include "onnx/model_size.h"

namespace supple::onnx::proto {
namespace {

using Reader = protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;

/// What has been read so far. Two bytes of a file can make a part of hundreds, and each level of graphs takes
/// stack.
struct Tally {
  int64_t parts = 0;
  int depth = 0;

  void count_part() {
    if (++parts <= limits::kParts) return;
    throw UnsupportedError(fmt::format(
        "the model has more than {} nodes, attributes, tensors and declarations", limits::kParts));
  }
};

void check_rank(size_t rank, std::string_view name) {
  if (rank <= limits::kRank) return;
  throw UnsupportedError(fmt::format("the tensor {} has more than {} axes", quote(name), limits::kRank));
}

// The key of a field, by its encoding. A field with another encoding is skipped, as protobuf itself does.
constexpr std::uint32_t varint(int field) { return protozero::tag_and_type(field, Wire::varint); }
constexpr std::uint32_t fixed32(int field) { return protozero::tag_and_type(field, Wire::fixed32); }
constexpr std::uint32_t fixed64(int field) { return protozero::tag_and_type(field, Wire::fixed64); }
constexpr std::uint32_t sized(int field) { return protozero::tag_and_type(field, Wire::length_delimited); }

/// The bytes of the current field, which is not a varint.
std::string_view read_bytes(Reader& reader) {
  if (reader.wire_type() == Wire::length_delimited) {
    const protozero::data_view view = reader.get_view();
    return {view.data(), view.size()};
  }
  const char* start = reader.data().data();
  reader.skip();
  return {start, reader.data().data()};
}

std::string_view read_domain(Reader& reader) {
  const std::string_view domain = read_bytes(reader);
  return domain == "ai.onnx" ? "" : domain;
}

/// Appends one item of a repeated field, or all of a packed one.
void read_integers(Reader& reader, std::vector<int64_t>& integers) {
  if (reader.wire_type() == Wire::varint) {
    integers.push_back(reader.get_int64());
  } else {
    for (const int64_t value : reader.get_packed_int64()) integers.push_back(value);
  }
}

void read_reals(Reader& reader, std::vector<float>& reals) {
  if (reader.wire_type() == Wire::fixed32) {
    reals.push_back(reader.get_float());
  } else {
    for (const float value : reader.get_packed_float()) reals.push_back(value);
  }
}

std::pair<std::string_view, std::string_view> parse_entry(Reader reader) {
  std::pair<std::string_view, std::string_view> entry;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case sized(1): entry.first = read_bytes(reader); break;
      case sized(2): entry.second = read_bytes(reader); break;
      default: reader.skip();
    }
  }
  return entry;
}

Tensor parse_tensor(Reader reader, Tally& tally) {
  tally.count_part();
  Tensor tensor;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case varint(1):
      case sized(1): read_integers(reader, tensor.dims); break;
      case varint(2): tensor.data_type = reader.get_int64(); break;
      case fixed32(4):
      case sized(4):
      case sized(9):
      case fixed64(10):
      case sized(10):
        tensor.has_float_data |= reader.tag() == 4;
        tensor.has_double_data |= reader.tag() == 10;
        tensor.bytes.push_back(read_bytes(reader));
        break;
      case varint(5):
      case sized(5):
      case varint(7):
      case sized(7):
      case varint(11):
      case sized(11): read_integers(reader, tensor.integers); break;
      case sized(8): tensor.name = read_bytes(reader); break;
      case sized(13): tensor.external_data.push_back(parse_entry(reader.get_message())); break;
      case varint(14): tensor.is_external = reader.get_int64() == 1; break;
      default: reader.skip();
    }
  }
  check_rank(tensor.dims.size(), tensor.name);
  return tensor;
}

Tensor parse_sparse_tensor(Reader reader, Tally& tally) {
  tally.count_part();
  Tensor tensor;
  tensor.is_sparse = true;
  tensor.parts.resize(2);
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case sized(1): tensor.parts[0] = parse_tensor(reader.get_message(), tally); break;
      case sized(2): tensor.parts[1] = parse_tensor(reader.get_message(), tally); break;
      case varint(3):
      case sized(3): read_integers(reader, tensor.dims); break;
      default: reader.skip();
    }
  }
  tensor.name = tensor.parts[0].name;
  tensor.data_type = tensor.parts[0].data_type;
  check_rank(tensor.dims.size(), tensor.name);
  return tensor;
}

void parse_type(Reader reader, ValueInfo& value);

Graph parse_graph(Reader reader, Tally& tally);

Attribute parse_attribute(Reader reader, Tally& tally) {
  tally.count_part();
  Attribute attribute;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case sized(1): attribute.name = read_bytes(reader); break;
      case fixed32(2): attribute.real = reader.get_float(); break;
      case varint(3): attribute.integer = reader.get_int64(); break;
      case sized(4): attribute.text = read_bytes(reader); break;
      case sized(5): attribute.tensor = parse_tensor(reader.get_message(), tally); break;
      case sized(6):
        attribute.graph = std::make_shared<const Graph>(parse_graph(reader.get_message(), tally));
        break;
      case fixed32(7):
      case sized(7): read_reals(reader, attribute.reals); break;
      case varint(8):
      case sized(8): read_integers(reader, attribute.integers); break;
      case sized(9): attribute.texts.push_back(read_bytes(reader)); break;
      case sized(14): {
        ValueInfo type;
        parse_type(reader.get_message(), type);
        attribute.element_type = type.data_type;
        break;
      }
      case sized(22): attribute.tensor = parse_sparse_tensor(reader.get_message(), tally); break;
      case varint(20):
        attribute.type = static_cast<Attribute::Type>(
            std::min(reader.get_uint64(), static_cast<std::uint64_t>(Attribute::Type::Other)));
        break;
      case sized(21): attribute.reference = read_bytes(reader); break;
      default: reader.skip();
    }
  }
  return attribute;
}

Node parse_node(Reader reader, Tally& tally) {
  tally.count_part();
  Node node;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case sized(1): node.inputs.push_back(read_bytes(reader)); break;
      case sized(2): node.outputs.push_back(read_bytes(reader)); break;
      case sized(3): node.name = read_bytes(reader); break;
      case sized(4): node.op_type = read_bytes(reader); break;
      case sized(5): node.attributes.push_back(parse_attribute(reader.get_message(), tally)); break;
      case sized(7): node.domain = read_domain(reader); break;
      case sized(8): node.overload = read_bytes(reader); break;
      default: reader.skip();
    }
  }
  return node;
}

Dimension parse_dimension(Reader reader) {
  Dimension dimension;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case varint(1): dimension.size = reader.get_int64(); break;
      case sized(2): dimension.name = read_bytes(reader); break;
      default: reader.skip();
    }
  }
  return dimension;
}

void parse_tensor_type(Reader reader, ValueInfo& value) {
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case varint(1): value.data_type = reader.get_int64(); break;
      case sized(2):
        value.shape.emplace();
        for (Reader shape = reader.get_message(); shape.next(1, Wire::length_delimited);) {
          value.shape->push_back(parse_dimension(shape.get_message()));
          check_rank(value.shape->size(), value.name);
        }
        break;
      default: reader.skip();
    }
  }
}

void parse_type(Reader reader, ValueInfo& value) {
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case sized(1): parse_tensor_type(reader.get_message(), value); break;
      case sized(4):
      case sized(9): {
        // Only an optional may hold a container, and only a sequence.
        const bool is_sequence = reader.tag() == 4;
        value.is_exotic |= value.is_sequence || (!is_sequence && value.is_optional);
        (is_sequence ? value.is_sequence : value.is_optional) = true;
        Reader container = reader.get_message();
        if (!value.is_exotic && container.next(1, Wire::length_delimited))
          parse_type(container.get_message(), value);
        break;
      }
      case sized(5):
      case sized(8): value.is_exotic = true; [[fallthrough]];
      default: reader.skip();
    }
  }
}

ValueInfo parse_value_info(Reader reader, Tally& tally) {
  tally.count_part();
  ValueInfo value;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case sized(1): value.name = read_bytes(reader); break;
      case sized(2): parse_type(reader.get_message(), value); break;
      default: reader.skip();
    }
  }
  return value;
}

Graph parse_graph(Reader reader, Tally& tally) {
  if (tally.depth++ > limits::kNesting)
    throw UnsupportedError(fmt::format("graphs nest more than {} deep", limits::kNesting));
  Graph graph;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case sized(1): graph.nodes.push_back(parse_node(reader.get_message(), tally)); break;
      case sized(5): graph.initializers.push_back(parse_tensor(reader.get_message(), tally)); break;
      case sized(11): graph.inputs.push_back(parse_value_info(reader.get_message(), tally)); break;
      case sized(2): graph.name = read_bytes(reader); break;
      case sized(10): graph.description = read_bytes(reader); break;
      case sized(12):
        graph.outputs.push_back(
            graph.output_types.emplace_back(parse_value_info(reader.get_message(), tally)).name);
        break;
      case sized(15): graph.initializers.push_back(parse_sparse_tensor(reader.get_message(), tally)); break;
      default: reader.skip();
    }
  }
  --tally.depth;
  return graph;
}

/// Sets `opset` if the message is about the standard operators.
void parse_opset(Reader reader, std::optional<int64_t>& opset) {
  std::string_view domain;
  int64_t version = 0;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case sized(1): domain = read_domain(reader); break;
      case varint(2): version = reader.get_int64(); break;
      default: reader.skip();
    }
  }
  if (domain.empty()) opset = version;
}

Function parse_function(Reader reader, Tally& tally) {
  tally.count_part();
  Function function;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case sized(1): function.name = read_bytes(reader); break;
      case sized(4):
        tally.count_part();
        function.body.inputs.emplace_back().name = read_bytes(reader);
        break;
      case sized(5): function.body.outputs.push_back(read_bytes(reader)); break;
      case sized(7): function.body.nodes.push_back(parse_node(reader.get_message(), tally)); break;
      case sized(9): parse_opset(reader.get_message(), function.opset); break;
      case sized(10): function.domain = read_domain(reader); break;
      case sized(11): function.defaults.push_back(parse_attribute(reader.get_message(), tally)); break;
      case sized(13): function.overload = read_bytes(reader); break;
      default: reader.skip();
    }
  }
  return function;
}

[[noreturn]] void refuse(std::string_view bytes, std::string_view cause) {
  if (const std::optional<std::string> kind = describe_foreign_file(bytes))
    throw ModelError("this is not an ONNX model: it is " + *kind);
  throw ModelError(fmt::format("this is not a valid ONNX model: {}", cause));
}

}  // namespace

Tensor parse_tensor(std::string_view bytes) {
  Tally tally;
  return parse_tensor(Reader(bytes.data(), bytes.size()), tally);
}

Model parse_model(std::string_view bytes) {
  Model model;
  Tally tally;
  bool has_graph = false;
  bool has_opsets = false;
  try {
    for (Reader reader(bytes.data(), bytes.size()); reader.next();) {
      has_graph |= reader.tag_and_type() == sized(7);
      has_opsets |= reader.tag_and_type() == sized(8);
      switch (reader.tag_and_type()) {
        case sized(2): model.producer = read_bytes(reader); break;
        case sized(4): model.domain = read_bytes(reader); break;
        case varint(5): model.version = reader.get_int64(); break;
        case sized(6): model.description = read_bytes(reader); break;
        case sized(14): model.metadata.push_back(parse_entry(reader.get_message())); break;
        case sized(7): model.graph = parse_graph(reader.get_message(), tally); break;
        case sized(8): parse_opset(reader.get_message(), model.opset); break;
        case sized(25): model.functions.push_back(parse_function(reader.get_message(), tally)); break;
        default: reader.skip();
      }
    }
  } catch (const protozero::end_of_buffer_exception&) {
    refuse(bytes, "it ends in the middle of a field, so it may be truncated");
  } catch (const protozero::exception&) {
    refuse(bytes, "it is not a well-formed protobuf message");
  }
  if (!has_graph) refuse(bytes, "it has no graph, so it may be empty or truncated");
  if (!has_opsets) refuse(bytes, "it imports no opset, so it may be truncated");
  check_inlined_size(model);
  return model;
}

}  // namespace supple::onnx::proto

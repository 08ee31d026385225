#include "onnx/writing.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include <algorithm>
#include <array>
#include <deque>
#include <functional>

#include "base/hash.h"
#include "base/replace_file.h"
#include "base/text.h"
#include "onnx/declarations.h"
#include "onnx/node_order.h"

namespace supple::onnx {
namespace {

using Wire = protozero::pbf_wire_type;

/// The messages on the way to a tensor.
enum class Kind : std::uint8_t { Model, MainGraph, Graph, Function, Node, Attribute, Sparse, Weight, Tensor };

struct Link {
  Kind outer;
  int field;
  Kind inner;
};

constexpr auto kLinks = std::to_array<Link>({
    {Kind::Model, 7, Kind::MainGraph},
    {Kind::Model, 25, Kind::Function},
    {Kind::MainGraph, 1, Kind::Node},
    {Kind::MainGraph, 5, Kind::Weight},
    {Kind::MainGraph, 15, Kind::Sparse},
    {Kind::Graph, 1, Kind::Node},
    {Kind::Graph, 5, Kind::Tensor},
    {Kind::Graph, 15, Kind::Sparse},
    {Kind::Function, 7, Kind::Node},
    {Kind::Function, 11, Kind::Attribute},
    {Kind::Node, 5, Kind::Attribute},
    {Kind::Attribute, 5, Kind::Tensor},
    {Kind::Attribute, 6, Kind::Graph},
    {Kind::Attribute, 22, Kind::Sparse},
    {Kind::Sparse, 1, Kind::Tensor},
    {Kind::Sparse, 2, Kind::Tensor},
});

// The fields of a TensorProto that hold its data, or say where that is.
constexpr std::array kDataFields = {4, 5, 7, 9, 10, 11, 13, 14};
constexpr int kRawData = 9;
constexpr int kExternalData = 13;
constexpr int kDataLocation = 14;

// And some of a graph and of a node.
constexpr int kNode = 1;
constexpr int kInitializer = 5;
constexpr int kGraphInput = 11;
constexpr int kGraphOutput = 12;
constexpr int kValueInfo = 13;
constexpr int kSparseInitializer = 15;
constexpr int kInput = 1;
constexpr int kOutput = 2;
constexpr int kOperator = 4;
constexpr int kAttribute = 5;

/// The first such field of a message, or "".
std::string_view text_in(std::string_view message, int field) {
  protozero::pbf_reader reader(message.data(), message.size());
  if (!reader.next(field, Wire::length_delimited)) return {};
  const protozero::data_view view = reader.get_view();
  return {view.data(), view.size()};
}

/// Bytes in pieces, so that no weight is copied.
struct Pieces {
  std::vector<Bytes> list;
  size_t size = 0;

  void append(Bytes bytes) {
    list.push_back(bytes);
    size += bytes.size();
  }
};

Bytes bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

/// Says of each field of the outermost graph, in turn, whether a part of it has that.
class PartFilter {
 public:
  PartFilter(const proto::Graph& graph, const Part& part) : next_node_(graph.nodes.data()), part_(part) {
    for (const proto::Node* node : part.nodes) {
      for (const std::string_view name : names_read(*node)) read_.insert(name);
    }
  }

  bool keeps(protozero::pbf_reader field) {
    constexpr int kTensorName = 8;
    if (field.wire_type() != Wire::length_delimited) return true;
    const int tag = static_cast<int>(field.tag());
    const protozero::data_view view = field.get_view();
    const std::string_view message(view.data(), view.size());
    const auto is_read = [&](std::string_view name) { return part_.keeps_inputs || read_.contains(name); };
    switch (tag) {
      case kNode: return part_.nodes.contains(next_node_++);
      case kInitializer: return is_read(text_in(message, kTensorName));
      case kSparseInitializer: return is_read(text_in(text_in(message, 1), kTensorName));
      case kGraphInput: return is_read(text_in(message, 1));
      default: return tag != kGraphOutput && tag != kValueInfo;
    }
  }

 private:
  const proto::Node* next_node_;
  const Part& part_;
  std::set<std::string_view> read_;
};

class Writer {
 public:
  /// New weights and external data go to the file `location`, or into the model if that is empty.
  Writer(const Source& source, const Changes& changes, std::string location)
      : changes_(changes), location_(std::move(location)), loader_(source.loader()) {
    if (changes.part) filter_.emplace(source.model().graph, *changes.part);
    model = rewritten({reinterpret_cast<const char*>(source.bytes()->data()), source.bytes()->size()},
                      Kind::Model);
  }

  Pieces model;
  Pieces data;

 private:
  void append_field(Pieces& message, int field, const Pieces& contents) {
    std::string& head = texts_.emplace_back();
    protozero::add_varint_to_buffer(&head, protozero::tag_and_type(field, Wire::length_delimited));
    protozero::add_varint_to_buffer(&head, contents.size);
    message.append(bytes_of(head));
    for (const Bytes piece : contents.list) message.append(piece);
  }

  /// Copies each field that `take` leaves unread.
  static Pieces copied(std::string_view message,
                       const std::function<bool(protozero::pbf_reader&, Pieces&)>& take) {
    Pieces result;
    protozero::pbf_reader reader(message.data(), message.size());
    for (const char* start = message.data(); reader.next(); start = reader.data().data()) {
      if (take(reader, result)) continue;
      reader.skip();
      result.append(bytes_of({start, reader.data().data()}));
    }
    return result;
  }

  Pieces rewritten(std::string_view message, Kind kind) {
    if (kind == Kind::Weight || kind == Kind::Tensor) return rewritten_tensor(message, kind == Kind::Weight);
    const bool is_cut = kind == Kind::MainGraph && filter_;
    Pieces fields = copied(message, [&](protozero::pbf_reader& reader, Pieces& result) {
      if (is_cut && !filter_->keeps(reader)) {
        reader.skip();
        return true;
      }
      const auto* link = std::ranges::find_if(kLinks, [&](const Link& each) {
        return each.outer == kind &&
               reader.tag_and_type() == protozero::tag_and_type(each.field, Wire::length_delimited);
      });
      if (link == kLinks.end()) return false;
      const protozero::data_view view = reader.get_view();
      std::string_view inner(view.data(), view.size());
      const bool is_node = link->inner == Kind::Node;
      const auto copy = is_node && kind == Kind::MainGraph ? changes_.untied.find(text_in(inner, kOutput))
                                                           : changes_.untied.end();
      if (copy != changes_.untied.end()) {
        append_field(result, kInitializer, new_tensor(copy->first, loader_.load(*copy->second)));
        return true;
      }
      if (is_node && changes_.ends_training) inner = for_inference(inner);
      append_field(result, link->field, rewritten(inner, link->inner));
      return true;
    });
    if (is_cut) fields.append(bytes_of(texts_.emplace_back(boundary_of(changes_.part.value()))));
    return fields;
  }

  static std::string boundary_of(const Part& part) {
    std::string fields;
    protozero::pbf_writer graph(fields);
    for (const TensorSpec& input : part.inputs) graph.add_message(kGraphInput, declaration_of(input));
    for (const TensorSpec& output : part.outputs) graph.add_message(kGraphOutput, declaration_of(output));
    for (const std::string_view name : part.untyped_outputs)
      graph.add_message(kGraphOutput, declaration_of(name));
    return fields;
  }

  Pieces rewritten_tensor(std::string_view message, bool is_weight) {
    const proto::Tensor tensor = proto::parse_tensor(message);
    const auto weight = is_weight ? changes_.weights.find(tensor.name) : changes_.weights.end();
    if (weight == changes_.weights.end() && !tensor.is_external) return {{bytes_of(message)}, message.size()};
    const Bytes contents =
        (weight != changes_.weights.end() ? weight->second : loader_.external_bytes(tensor)).contents();
    Pieces result = copied(message, [](protozero::pbf_reader& reader, Pieces& /*result*/) {
      if (std::ranges::count(kDataFields, reader.tag()) == 0) return false;
      reader.skip();
      return true;
    });
    append_data(result, contents);
    return result;
  }

  Pieces new_tensor(std::string_view name, const Tensor& value) {
    std::string& fields = texts_.emplace_back();
    protozero::pbf_writer tensor(fields);
    for (const int64_t size : value.shape()) tensor.add_int64(1, size);
    tensor.add_int64(2, data_type_of(value.dtype()));
    tensor.add_string(8, name.data(), name.size());
    Pieces result = {{bytes_of(fields)}, fields.size()};
    append_data(result, tensors_.emplace_back(value).contents());
    return result;
  }

  void append_data(Pieces& tensor, Bytes contents) {
    if (location_.empty() || contents.empty())
      return append_field(tensor, kRawData, {{contents}, contents.size()});
    tensor.append(bytes_of(texts_.emplace_back(stored(contents))));
  }

  /// A dropout loses the input that says that it trains, and a batch norm that attribute and its statistics.
  std::string_view for_inference(std::string_view node) {
    const std::string_view op = text_in(node, kOperator);
    if (op != "Dropout" && op != "BatchNormalization") return node;
    int inputs = 0;
    int outputs = 0;
    const Pieces kept = copied(node, [&](protozero::pbf_reader& reader, Pieces& /*result*/) {
      if (reader.wire_type() != Wire::length_delimited) return false;
      const protozero::data_view view = protozero::pbf_reader(reader).get_view();
      const bool says_training =
          reader.tag() == kAttribute && text_in({view.data(), view.size()}, 1) == "training_mode";
      const bool goes = op == "Dropout" ? reader.tag() == kInput && ++inputs > 2
                                        : says_training || (reader.tag() == kOutput && ++outputs > 1);
      if (goes) reader.skip();
      return goes;
    });
    std::string& text = texts_.emplace_back();
    for (const Bytes piece : kept.list)
      text.append(reinterpret_cast<const char*>(piece.data()), piece.size());
    return text;
  }

  /// Adds the contents to the data, and returns the fields that say so.
  std::string stored(Bytes contents) {
    static constexpr std::array<std::byte, kAlignment> kZeros = {};
    data.append(std::span(kZeros).first(round_up(data.size, kAlignment) - data.size));
    std::string fields;
    protozero::pbf_writer tensor(fields);
    for (const auto& [key, value] :
         {std::pair("location", location_), std::pair("offset", std::to_string(data.size)),
          std::pair("length", std::to_string(contents.size()))}) {
      protozero::pbf_writer entry(tensor, kExternalData);
      entry.add_string(1, key);
      entry.add_string(2, value);
    }
    tensor.add_int64(kDataLocation, 1);
    data.append(contents);
    return fields;
  }

  const Changes& changes_;
  std::string location_;
  TensorLoader loader_;
  std::optional<PartFilter> filter_;
  // What the pieces point into.
  std::deque<std::string> texts_;
  std::vector<Tensor> tensors_;
};

}  // namespace

Source changed(const Source& source, const Changes& changes) {
  const std::string location = "weights";
  const Writer writer(source, changes, location);
  return Source(join_bytes(writer.model.list), {{location, join_bytes(writer.data.list)}});
}

void write_model(const Source& source, const Changes& changes, const std::filesystem::path& path,
                 size_t most_bytes) {
  if (const Writer whole(source, changes, ""); whole.model.size <= most_bytes)
    return replace_file(path, whole.model.list);
  // An older model of this name keeps its own data until the new one takes its place.
  std::filesystem::path beside = path;
  beside += fmt::format(".{:016x}.data", checksum(Writer(source, changes, "?").data.list));
  const Writer parted(source, changes, beside.filename());
  replace_file(beside, parted.data.list);
  replace_file(path, parted.model.list);
}

}  // namespace supple::onnx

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

namespace supple::onnx {
namespace {

using Wire = protozero::pbf_wire_type;

/// The messages on the way to a tensor.
enum class Part : std::uint8_t { Model, MainGraph, Graph, Function, Node, Attribute, Sparse, Weight, Tensor };

struct Link {
  Part outer;
  int field;
  Part inner;
};

constexpr auto kLinks = std::to_array<Link>({
    {Part::Model, 7, Part::MainGraph},
    {Part::Model, 25, Part::Function},
    {Part::MainGraph, 1, Part::Node},
    {Part::MainGraph, 5, Part::Weight},
    {Part::MainGraph, 15, Part::Sparse},
    {Part::Graph, 1, Part::Node},
    {Part::Graph, 5, Part::Tensor},
    {Part::Graph, 15, Part::Sparse},
    {Part::Function, 7, Part::Node},
    {Part::Function, 11, Part::Attribute},
    {Part::Node, 5, Part::Attribute},
    {Part::Attribute, 5, Part::Tensor},
    {Part::Attribute, 6, Part::Graph},
    {Part::Attribute, 22, Part::Sparse},
    {Part::Sparse, 1, Part::Tensor},
    {Part::Sparse, 2, Part::Tensor},
});

// The fields of a TensorProto that hold its data, or say where that is.
constexpr std::array kDataFields = {4, 5, 7, 9, 10, 11, 13, 14};
constexpr int kRawData = 9;
constexpr int kExternalData = 13;
constexpr int kDataLocation = 14;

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

class Writer {
 public:
  /// New weights and external data go to the file `location`, or into the model if that is empty.
  Writer(const Source& source, const NewWeights& weights, std::string location)
      : weights_(weights), location_(std::move(location)), loader_(source.loader()) {
    model = rewritten({reinterpret_cast<const char*>(source.bytes()->data()), source.bytes()->size()},
                      Part::Model);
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

  Pieces rewritten(std::string_view message, Part part) {
    if (part == Part::Weight || part == Part::Tensor) return rewritten_tensor(message, part == Part::Weight);
    return copied(message, [&](protozero::pbf_reader& reader, Pieces& result) {
      const auto* link = std::ranges::find_if(kLinks, [&](const Link& each) {
        return each.outer == part &&
               reader.tag_and_type() == protozero::tag_and_type(each.field, Wire::length_delimited);
      });
      if (link == kLinks.end()) return false;
      const protozero::data_view inner = reader.get_view();
      append_field(result, link->field, rewritten({inner.data(), inner.size()}, link->inner));
      return true;
    });
  }

  Pieces rewritten_tensor(std::string_view message, bool is_weight) {
    const proto::Tensor tensor = proto::parse_tensor(message);
    const auto weight = is_weight ? weights_.find(tensor.name) : weights_.end();
    if (weight == weights_.end() && !tensor.is_external) return {{bytes_of(message)}, message.size()};
    const Bytes contents =
        (weight != weights_.end() ? weight->second : loader_.external_bytes(tensor)).contents();
    Pieces result = copied(message, [](protozero::pbf_reader& reader, Pieces& /*result*/) {
      if (std::ranges::count(kDataFields, reader.tag()) == 0) return false;
      reader.skip();
      return true;
    });
    if (location_.empty() || contents.empty()) {
      append_field(result, kRawData, {{contents}, contents.size()});
    } else {
      result.append(bytes_of(texts_.emplace_back(stored(contents))));
    }
    return result;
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

  const NewWeights& weights_;
  std::string location_;
  TensorLoader loader_;
  std::deque<std::string> texts_;
};

}  // namespace

Source with_weights(const Source& source, const NewWeights& weights) {
  const std::string location = "weights";
  const Writer writer(source, weights, location);
  return Source(join_bytes(writer.model.list), {{location, join_bytes(writer.data.list)}});
}

void write_model(const Source& source, const NewWeights& weights, const std::filesystem::path& path,
                 size_t most_bytes) {
  if (const Writer whole(source, weights, ""); whole.model.size <= most_bytes)
    return replace_file(path, whole.model.list);
  // An older model of this name keeps its own data until the new one takes its place.
  std::filesystem::path beside = path;
  beside += fmt::format(".{:016x}.data", checksum(Writer(source, weights, "?").data.list));
  const Writer parted(source, weights, beside.filename());
  replace_file(beside, parted.data.list);
  replace_file(path, parted.model.list);
}

}  // namespace supple::onnx

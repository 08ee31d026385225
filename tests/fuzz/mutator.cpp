// Mutates one field of a protobuf message, at any depth, and keeps the lengths around it right. Most changes
// to raw bytes would stop at the parser.
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <random>
#include <string>
#include <vector>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(std::uint8_t* data, size_t size, size_t most);

namespace {

using Wire = protozero::pbf_wire_type;

struct Field {
  protozero::pbf_tag_type tag = 0;
  Wire wire = Wire::varint;
  std::int64_t number = 0;
  std::string bytes = {};
};

/// Empty if the bytes are not a message.
std::vector<Field> split(const std::string& message) {
  std::vector<Field> fields;
  try {
    for (protozero::pbf_reader reader(message); reader.next();) {
      Field& field = fields.emplace_back(Field{reader.tag(), reader.wire_type()});
      switch (field.wire) {
        case Wire::varint: field.number = reader.get_int64(); break;
        case Wire::fixed32: field.number = reader.get_sfixed32(); break;
        case Wire::fixed64: field.number = reader.get_sfixed64(); break;
        default: field.bytes = reader.get_bytes();
      }
    }
  } catch (const protozero::exception&) {
    return {};
  }
  return fields;
}

std::string join(const std::vector<Field>& fields) {
  std::string message;
  protozero::pbf_writer writer(message);
  for (const Field& field : fields) {
    switch (field.wire) {
      case Wire::varint: writer.add_int64(field.tag, field.number); break;
      case Wire::fixed32: writer.add_sfixed32(field.tag, static_cast<std::int32_t>(field.number)); break;
      case Wire::fixed64: writer.add_sfixed64(field.tag, field.number); break;
      default: writer.add_bytes(field.tag, field.bytes);
    }
  }
  return message;
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  void mutate(std::string& message) {
    std::vector<Field> fields = split(message);
    if (fields.empty() || below(30) == 0) return mutate_bytes(message);
    // The longer of two, since that is where the nodes and their attributes are.
    const size_t first = below(fields.size());
    const size_t second = below(fields.size());
    const size_t position = fields[first].bytes.size() < fields[second].bytes.size() ? second : first;
    Field& field = fields[position];
    const Field other = fields[below(fields.size())];
    switch (below(24)) {
      case 0: fields.erase(fields.begin() + static_cast<std::ptrdiff_t>(position)); break;
      case 1: fields.push_back(other); break;
      case 2: field = {field.tag, other.wire, other.number, other.bytes}; break;
      default:
        if (field.wire == Wire::length_delimited) mutate(field.bytes);
        field.number = field.wire == Wire::fixed32 ? float_bits() : number_near(field.number);
    }
    message = join(fields);
  }

 private:
  size_t below(size_t bound) { return random_() % bound; }

  std::int64_t number_near(std::int64_t old) {
    const std::uint64_t small = below(7) - 3;
    switch (below(4)) {
      case 0: return static_cast<std::int64_t>(old + small);
      case 1: return static_cast<std::int64_t>(below(2) == 0 ? small : below(30));
      case 2: return below(2) == 0 ? INT64_MAX : INT64_MIN;
      default: return static_cast<std::int64_t>(((below(2) == 0 ? 1ULL : -1ULL) << below(64)) + small);
    }
  }

  /// Zero, infinity, NaN, the largest and least numbers, -1, or anything.
  std::int64_t float_bits() {
    const auto bits = std::to_array<std::int64_t>(
        {0, 0x7f800000, 0x7fc00000, 0x7f7fffff, 1, 0xbf800000, static_cast<std::int64_t>(random_())});
    return bits[below(bits.size())];
  }

  void mutate_bytes(std::string& bytes) {
    const size_t size = bytes.size();
    // Raw data often holds sizes, bounds or axes.
    if (size != 0 && size % sizeof(std::int64_t) == 0 && below(3) != 0) {
      char* element = bytes.data() + (below(size / sizeof(std::int64_t)) * sizeof(std::int64_t));
      std::int64_t number = 0;
      std::memcpy(&number, element, sizeof number);
      number = number_near(number);
      std::memcpy(element, &number, sizeof number);
      return;
    }
    bytes.resize(size + 16);
    bytes.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(bytes.data()), size, bytes.size()));
  }

  std::minstd_rand random_;
};

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming,misc-use-internal-linkage)
extern "C" size_t LLVMFuzzerCustomMutator(std::uint8_t* data, size_t size, size_t most, unsigned seed) {
  std::string message(data, data + size);
  Mutator(seed).mutate(message);
  if (message.size() > most) return size;
  std::ranges::copy(message, data);
  return message.size();
}

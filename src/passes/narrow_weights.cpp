#include "passes/narrow_weights.h"

#include <algorithm>
#include <cstring>

#include "graph/bytes.h"
#include "ops/basic.h"
#include "passes/views.h"

namespace supple::passes {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)

/// A formula of more operations would hold a product up for longer than reading the whole weight does.
constexpr int kMostOperations = 48;
/// For each element of the weight, in all the parts together.
constexpr int64_t kMostBits = 24;

bool is_cheap(Value value) {
  const auto* elementwise = value.as<Elementwise>();
  return elementwise != nullptr && info(elementwise->op).cost <= 1;
}

int64_t count_of(Value value) { return value->type.count().constant_term(); }

/// The part of a weight's formula that leads to narrow tensors. What it stops at is stored.
class Formula {
 public:
  explicit Formula(Value weight) { visit(behind_views(weight)); }

  bool is_short() const { return visited_ <= kMostOperations; }
  bool computes(Value value) const { return computed_.contains(value->id); }
  /// The values that are stored, if the formula is computed.
  const std::map<int, Value>& parts() const { return parts_; }

 private:
  /// Whether the value is narrow, or computed from something that is.
  bool visit(Value value) {
    if (const auto known = narrow_.find(value->id); known != narrow_.end()) return known->second;
    bool from_narrow = false;
    if (is_cheap(value) && ++visited_ <= kMostOperations) {
      for (const Value& operand : value->operands) from_narrow |= visit(behind_views(operand));
    }
    if (from_narrow) {
      computed_.insert(value->id);
      for (const Value& operand : value->operands) {
        if (const Value source = behind_views(operand); !computes(source)) parts_.emplace(source->id, source);
      }
    }
    return narrow_[value->id] = from_narrow || (size_of(value.dtype()) < 4 && count_of(value) > 1);
  }

  std::map<int, bool> narrow_;
  std::set<int> computed_;
  std::map<int, Value> parts_;
  int visited_ = 0;
};

/// [g, k, n] codes as bytes, in the order of Codes.
Tensor share_bytes(const Tensor& codes) {
  const int bits = bit_count(codes.dtype());
  const int64_t each = 8 / bits;
  const Tensor dense = codes.dense();
  const int64_t depth = codes.shape()[1];
  const int64_t columns = codes.shape()[2];
  Tensor bytes(DType::U8, {codes.shape()[0], (depth + each - 1) / each, columns});
  std::memset(bytes.data(), 0, bytes.bytes());
  for (int64_t row = 0; row < codes.shape()[0] * depth; ++row) {
    const std::byte* from = dense.data() + (row * columns);
    std::byte* to = bytes.data() + (((row / depth * bytes.shape()[1]) + (row % depth / each)) * columns);
    const auto shift = static_cast<int>(row % depth % each * bits);
    for (int64_t i = 0; i < columns; ++i) to[i] |= from[i] << shift;
  }
  return bytes;
}

class Repacker {
 public:
  Repacker(Value weight, const std::function<Value(Value)>& pack)
      : formula_(weight), shape_(weight.shape()), pack_(pack) {}

  /// `value` under `views`, of which the innermost is last.
  Value rebuild(Value value, std::vector<Value> views) {
    for (; is_plain_view(value); value = value->operands[0]) views.push_back(value);
    Graph& graph = value.graph();
    if (const Value uniform = uniform_source(value))
      return ops::broadcast_to(ops::reshape(uniform, {}), shape_);
    Value viewed = value;
    for (size_t i = views.size(); i-- > 0;) viewed = under_view(viewed, views[i]);
    Value& result = rebuilt_[viewed->id];
    if (result) return result;
    if (!formula_.computes(value)) return result = pack_part(viewed);
    std::vector<Value> operands;
    for (const Value& operand : value->operands) operands.push_back(rebuild(operand, views));
    return result = graph.add(*value->primitive, operands);
  }

 private:
  Value pack_part(Value part) const {
    Graph& graph = part.graph();
    const int bits = bit_count(part.dtype());
    // A whole tensor of plain elements is left to folding, which reads it straight into its place.
    if (bits > 4 && behind_views(part)->type.count() == part->type.count()) return pack_(part);
    const auto [values, run] = compact_runs(part);
    if (run == 1 && bits <= 4) {
      const Value codes = graph.add(Codes(part.dtype()), {pack_(ops::constant(graph, share_bytes(values)))});
      return ops::narrow(codes, 1, 0, shape_[1]);
    }
    const Value once = pack_(ops::constant(graph, values));
    const Dim runs = once.size(1);
    const Value repeated = ops::broadcast_to(ops::reshape(once, {shape_[0], runs, 1, shape_[2]}),
                                             {shape_[0], runs, run, shape_[2]});
    return ops::narrow(ops::reshape(repeated, {shape_[0], runs * run, shape_[2]}), 1, 0, shape_[1]);
  }

  Formula formula_;
  Shape shape_;
  const std::function<Value(Value)>& pack_;
  std::map<int, Value> rebuilt_;
};

}  // namespace

int narrow_bits(Value weight) {
  if (weight.dtype() != DType::F32) return 0;
  const Formula formula(weight);
  if (!formula.is_short()) return 0;
  int bits = 0;
  int64_t total = 0;
  for (const auto& [id, part] : formula.parts()) {
    if (count_of(part) >= count_of(weight)) bits = std::max(bits, bit_count(part.dtype()));
    total += std::min(count_of(part), count_of(weight)) * bit_count(part.dtype());
  }
  return total <= count_of(weight) * kMostBits ? bits : 0;
}

Value with_packed_parts(Value weight, const std::function<Value(Value)>& pack) {
  return Repacker(weight, pack).rebuild(weight, {});
}

}  // namespace supple::passes

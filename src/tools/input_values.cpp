#include <algorithm>
#include <cctype>
#include <random>

#include "tools/inputs.h"

namespace supple::tools {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)

/// For integers that index nothing: small, and safe to divide by.
constexpr Interval kPlainIntegers = {1, 4};

bool mentions(std::string name, std::string_view word) {
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return name.find(word) != std::string::npos;
}

/// The size of the axis that operand `position` of `user` subscripts, if it is a subscript.
std::optional<Dim> indexed_size(Value user, int64_t position) {
  const Value data = user->operands[0];
  if (const auto* gather = user.as<Gather>(); gather != nullptr && position >= 1) {
    return data.size(gather->axis + position - 1);
  }
  if (const auto* scatter = user.as<Scatter>(); scatter != nullptr && position >= 2) {
    return data.size(scatter->axis + position - 2);
  }
  return std::nullopt;
}

/// Whether each element of the result is an element of an operand.
bool only_moves(Value value) {
  const auto* elementwise = value.as<Elementwise>();
  if (elementwise != nullptr) return elementwise->op == ScalarOp::Cast;
  return value->primitive->role() == Role::View || value.as<Concat>() != nullptr ||
         value.as<Pad>() != nullptr || value.as<Gather>() != nullptr;
}

/// The values that are safe for an integer input, from the subscripts that it flows into.
Interval safe_range(Value input, const DimMap<Dim>& sizes) {
  enum class Flow : std::uint8_t { None, Computed, Unchanged };
  std::vector<Flow> flows(input.graph().nodes().size());
  flows[input->id] = Flow::Unchanged;
  std::optional<int64_t> limit;
  bool computed_subscript = false;
  for (const Node& node : input.graph().nodes()) {
    const Value user(&node);
    for (int64_t position = 0; position < std::ssize(node.operands); ++position) {
      const Flow flow = flows[node.operands[position]->id];
      if (flow == Flow::None) continue;
      const std::optional<Dim> size = indexed_size(user, position);
      if (size && flow == Flow::Unchanged) {
        limit = std::min(limit.value_or(INT64_MAX), substitute(*size, sizes).constant().value_or(1));
      } else if (size) {
        computed_subscript = true;
      } else if (is_integer(user.dtype())) {
        flows[node.id] = std::max(flows[node.id], only_moves(user) ? flow : Flow::Computed);
      }
    }
  }
  if (!limit) return computed_subscript ? Interval{0, 0} : kPlainIntegers;
  const int64_t largest = input.dtype() == DType::U64 ? INT64_MAX : highest(input.dtype()).integer;
  return {0, std::clamp<int64_t>(*limit - 1, 0, largest)};
}

/// Uses the generator's raw bits: the standard's distributions differ from one library to the next.
void fill(const Tensor& tensor, Value input, const DimMap<Dim>& sizes, std::mt19937_64& random) {
  const std::string& name = input.as<Input>()->label;
  const DType dtype = tensor.dtype();
  const bool is_mask = mentions(name, "mask");
  const bool counts_up = is_integer(dtype) && tensor.rank() > 0 && mentions(name, "position");
  const Interval range = is_integer(dtype) ? safe_range(input, sizes) : Interval{0, 1};
  const auto next = [&](int64_t position) {
    if (is_mask) return convert(Scalar::of_integer(1), DType::I64, dtype);
    if (is_float(dtype)) return Scalar::of_real((static_cast<double>(random() >> 11) * 0x1p-52) - 1);
    const auto draw = counts_up ? position % tensor.shape().back() : static_cast<int64_t>(random() >> 1);
    // Positions that index no table, as rotary ones do not, have no limit.
    if (counts_up && range.low > 0) return Scalar::of_integer(draw);
    return Scalar::of_integer(range.low + (draw % (range.high - range.low + 1)));
  };
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
    store_scalar(tensor.data() + (i * size_of(dtype)), dtype, next(i));
  }
}

}  // namespace

std::vector<Tensor> make_inputs(const Graph& graph, const InputRequest& request) {
  const DimMap<Dim> sizes = choose_sizes(graph, request);
  std::vector<Tensor> tensors;
  for (const Value& input : graph.inputs()) {
    const Input& declared = *input.as<Input>();
    if (const auto given = request.tensors.find(declared.label); given != request.tensors.end()) {
      tensors.push_back(given->second);
      continue;
    }
    Integers shape;
    for (const Dim& size : declared.shape) shape.push_back(substitute(size, sizes).constant_term());
    // Each input has its own stream, so giving one does not change the others.
    std::mt19937_64 random(hash_combine(request.seed, tensors.size()));
    fill(tensors.emplace_back(declared.dtype, shape), input, sizes, random);
  }
  return tensors;
}

}  // namespace supple::tools

#include "onnx/operators/microsoft.h"

#include "base/text.h"
#include "ops/basic.h"

namespace supple::onnx {

int64_t bounded_size(NodeReader& node, std::string_view name, int64_t least) {
  const int64_t size = node.integer(name);
  expect(size >= least && size <= kLargestStatedSize,
         fmt::format("{} must be from {} to {}", name, least, kLargestStatedSize));
  return size;
}

std::optional<double> stated_scale(NodeReader& node) {
  const double scale = node.real("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

void refuse_flags(NodeReader& node, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (node.flag(name))
      throw UnsupportedError(fmt::format("{}={} is not supported", name, node.integer(name)));
  }
}

void refuse_inputs(NodeReader& node, std::initializer_list<std::pair<size_t, std::string_view>> inputs) {
  for (const auto& [position, name] : inputs) {
    if (node.optional_input(position))
      throw UnsupportedError(fmt::format("the input {} is not supported", name));
  }
}

Value plus_bias(Value x, Value bias) {
  return bias ? x + ops::broadcast_to(ops::cast(bias, x.dtype()), x.shape()) : x;
}

}  // namespace supple::onnx

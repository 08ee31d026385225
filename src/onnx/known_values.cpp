#include "onnx/known_values.h"

#include "base/error.h"
#include "base/text.h"
#include "onnx/node_reader.h"
#include "ops/math.h"
#include "reference/reference.h"

namespace supple::onnx {
namespace {

/// Each element that is read at run time costs a symbol and a kernel.
constexpr int64_t kMostSizes = 4096;
/// Run-time values are clamped to this, so that sums with a sentinel such as INT64_MAX cannot overflow.
constexpr double kLargestRead = 0x1p56;

std::optional<int64_t> fixed_count(Value value) {
  return constant_shape(value.shape()) ? product(value.shape()).constant() : std::nullopt;
}

}  // namespace

Value KnownValues::collapse(Value value) {
  const std::optional<int64_t> count = fixed_count(value);
  if (is_float(value.dtype()) || !count || *count > kMostSymbolicElements || value->operands.empty())
    return value;
  const std::optional<std::vector<Dim>> known = elements(value);
  if (!known) return value;
  const Integers shape = *constant_shape(value.shape());
  const std::optional<Integers> numbers = constant_shape(*known);
  if (!numbers) return value.dtype() == DType::I64 ? ops::sizes(value.graph(), shape, *known) : value;
  std::vector<Scalar> scalars;
  for (const int64_t number : *numbers) scalars.push_back(Scalar::of_integer(number));
  return ops::constant(value.graph(), Tensor::of(value.dtype(), shape, scalars));
}

std::optional<std::vector<Dim>> KnownValues::elements(Value value) {
  const std::optional<int64_t> count = fixed_count(value);
  if (is_float(value.dtype()) || !count || *count > kMostSizes) return std::nullopt;
  if (std::optional<std::vector<Dim>> symbolic = evaluator_.elements(value)) return symbolic;
  const std::optional<Tensor> tensor = reference::constant_value(value);
  if (!tensor) return std::nullopt;
  std::vector<Dim> numbers;
  for (int64_t i = 0; i < *count; ++i) numbers.emplace_back(tensor->at(i).integer);
  return numbers;
}

std::vector<std::optional<Dim>> KnownValues::partial_elements(Value value) {
  expect(!is_float(value.dtype()), fmt::format("sizes must be integers, not {}", long_name(value.dtype())));
  if (const std::optional<std::vector<Dim>> all = elements(value)) return {all->begin(), all->end()};
  const std::optional<int64_t> count = fixed_count(value);
  if (!count || *count > kMostSizes) {
    const std::string cause =
        "a list of sizes must have a small, fixed length, but has the shape " + to_string(value.shape());
    if (count) throw UnsupportedError(cause);
    throw Undecided(cause, {}, value.shape());
  }
  if (value.rank() != 1 || value.as<primitives::Concat>() == nullptr)
    return std::vector<std::optional<Dim>>(*count);
  // A shape is often joined from parts of which only one depends on data.
  std::vector<std::optional<Dim>> joined;
  for (const Value& part : value->operands) {
    const std::optional<std::vector<Dim>> known = elements(part);
    if (known) joined.insert(joined.end(), known->begin(), known->end());
    if (!known && !fixed_count(part)) return std::vector<std::optional<Dim>>(*count);
    if (!known) joined.resize(joined.size() + *fixed_count(part));
  }
  return joined;
}

std::vector<Dim> KnownValues::sizes(Value value) {
  std::vector<Dim> result;
  for (const std::optional<Dim>& known : partial_elements(value))
    result.push_back(known ? *known : read_element(value, std::ssize(result)));
  return result;
}

Dim read_element(Value value, int64_t position) {
  const Value flat = ops::reshape(value, {product(value.shape())});
  const Value element = ops::cast(ops::narrow(flat, 0, position, 1), DType::I64);
  return ops::read_size(ops::minimum(ops::maximum(element, -kLargestRead), kLargestRead));
}

}  // namespace supple::onnx

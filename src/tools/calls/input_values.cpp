#include <algorithm>
#include <cctype>
#include <random>

#include "base/hash_combine.h"
#include "tools/calls/inputs.h"

namespace supple::tools {
namespace {

/// Integers that index nothing are small, and start from 1 so that they are safe to divide by.
constexpr int64_t kLargestPlainInteger = 4;

bool mentions(std::string name, std::string_view word) {
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return name.find(word) != std::string::npos;
}

/// Uses the generator's raw bits: the standard's distributions differ from one library to the next.
void fill(const Tensor& tensor, const std::string& name, std::optional<int64_t> limit,
          std::mt19937_64& random) {
  const DType dtype = tensor.dtype();
  const bool is_ones = is_mask(name);
  const bool counts_up = is_integer(dtype) && tensor.rank() > 0 && mentions(name, "position");
  const auto next = [&](int64_t position) {
    // Codes with the two highest bits clear are small and finite in every coded type.
    if (is_coded(dtype))
      return Scalar::of_integer(static_cast<int64_t>(random() % (1U << (bit_count(dtype) - 2))));
    if (is_ones) return convert(Scalar::of_integer(1), DType::I64, dtype);
    if (is_float(dtype)) return Scalar::of_real((static_cast<double>(random() >> 11) * 0x1p-52) - 1);
    const auto draw = counts_up ? position % tensor.shape().back() : static_cast<int64_t>(random() >> 1);
    if (limit) return Scalar::of_integer(draw % (*limit + 1));
    return Scalar::of_integer(counts_up ? draw : 1 + (draw % kLargestPlainInteger));
  };
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
    store_scalar(tensor.data() + (i * size_of(dtype)), dtype, next(i));
  }
}

/// The largest value that suits every use of an input as a subscript, if it has such a use.
std::optional<int64_t> largest_value(DType dtype, int64_t index_limit, const Integers& values) {
  if (!is_integer(dtype)) return 1;
  if (index_limit == SizeRules::kUnknown) return std::nullopt;
  return std::clamp<int64_t>(values[index_limit], 1,
                             bit_count(dtype) < 64 ? highest(dtype).integer + 1 : INT64_MAX) -
         1;
}

/// NumPy's files do not name the coded types, so the bytes that are given for one are its codes.
Tensor with_declared_codes(const Tensor& given, DType declared) {
  if (given.dtype() != DType::U8 || !is_coded(declared)) return given;
  const Tensor dense = given.dense();
  return {declared, dense.shape(), dense.data(), dense.owner()};
}

}  // namespace

bool is_mask(const std::string& name) { return mentions(name, "mask"); }

std::vector<Tensor> make_inputs(const Artifact& artifact, const InputRequest& request) {
  const SizeRules& rules = artifact.sizes;
  const Integers values = rules.evaluate(choose_sizes(artifact, request));
  std::vector<Tensor> tensors;
  for (const TensorSpec& input : artifact.caller_inputs()) {
    const size_t position = tensors.size();
    if (const auto given = request.tensors.find(input.name); given != request.tensors.end()) {
      tensors.push_back(with_declared_codes(given->second, input.dtype));
      continue;
    }
    Integers shape;
    for (const int64_t formula : rules.inputs[position]) shape.push_back(values.at(formula));
    // Each input has its own stream, so giving one does not change the others.
    std::mt19937_64 random(hash_combine(request.seed, position));
    fill(tensors.emplace_back(input.dtype, shape), input.name,
         largest_value(input.dtype, rules.index_limits[position], values), random);
  }
  return tensors;
}

}  // namespace supple::tools

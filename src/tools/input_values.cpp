#include <algorithm>
#include <cctype>
#include <random>

#include "tools/inputs.h"
#include "tools/subscripts.h"

namespace supple::tools {
namespace {

using primitives::Input;

/// Integers that index nothing are small, and start from 1 so that they are safe to divide by.
constexpr int64_t kLargestPlainInteger = 4;

bool mentions(std::string name, std::string_view word) {
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return name.find(word) != std::string::npos;
}

/// Uses the generator's raw bits: the standard's distributions differ from one library to the next.
void fill(const Tensor& tensor, Value input, const DimMap<Dim>& sizes, std::mt19937_64& random) {
  const std::string& name = input.as<Input>()->label;
  const DType dtype = tensor.dtype();
  const bool is_mask = mentions(name, "mask");
  const bool counts_up = is_integer(dtype) && tensor.rank() > 0 && mentions(name, "position");
  const std::optional<int64_t> limit = is_integer(dtype) ? largest_safe_index(input, sizes) : 1;
  const auto next = [&](int64_t position) {
    // Codes with the two highest bits clear are small and finite in every coded type.
    if (is_coded(dtype))
      return Scalar::of_integer(static_cast<int64_t>(random() % (1U << (bit_count(dtype) - 2))));
    if (is_mask) return convert(Scalar::of_integer(1), DType::I64, dtype);
    if (is_float(dtype)) return Scalar::of_real((static_cast<double>(random() >> 11) * 0x1p-52) - 1);
    const auto draw = counts_up ? position % tensor.shape().back() : static_cast<int64_t>(random() >> 1);
    if (limit) return Scalar::of_integer(draw % (*limit + 1));
    return Scalar::of_integer(counts_up ? draw : 1 + (draw % kLargestPlainInteger));
  };
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
    store_scalar(tensor.data() + (i * size_of(dtype)), dtype, next(i));
  }
}

/// A file says that it holds codes, but not of which type.
Tensor with_declared_codes(const Tensor& given, DType declared) {
  if (!is_coded(given.dtype()) || !is_coded(declared)) return given;
  const Tensor dense = given.dense();
  return {declared, dense.shape(), dense.data(), dense.owner()};
}

}  // namespace

std::vector<Tensor> make_inputs(const Graph& graph, const InputRequest& request) {
  const DimMap<Dim> sizes = choose_sizes(graph, request);
  std::vector<Tensor> tensors;
  for (const Value& input : graph.inputs()) {
    const Input& declared = *input.as<Input>();
    if (const auto given = request.tensors.find(declared.label); given != request.tensors.end()) {
      tensors.push_back(with_declared_codes(given->second, declared.dtype));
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

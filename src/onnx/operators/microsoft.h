#pragma once

#include "onnx/operators.h"

// What the operators of the domain com.microsoft share.
namespace supple::onnx {

/// The product of two such sizes cannot overflow.
constexpr int64_t kLargestStatedSize = INT32_MAX;

/// A required attribute that is a size, of at least `least`.
int64_t bounded_size(NodeReader& node, std::string_view name, int64_t least);
/// The factor on attention's scores. 0 stands for the default.
std::optional<double> stated_scale(NodeReader& node);

// Each throws an UnsupportedError that names the first of these that the node uses.
void refuse_flags(NodeReader& node, std::initializer_list<std::string_view> names);
void refuse_inputs(NodeReader& node, std::initializer_list<std::pair<size_t, std::string_view>> inputs);

/// `bias` is cast and broadcast to suit `x`, and may be null.
Value plus_bias(Value x, Value bias);

std::span<const Operator> microsoft_decoder_operators();
std::span<const Operator> microsoft_quantized_operators();

}  // namespace supple::onnx

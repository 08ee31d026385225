#pragma once

#include "onnx/operators.h"

// The operators of classical machine learning.
namespace supple::onnx {

Value integer_vector(NodeReader& node, const Integers& numbers);

std::span<const Operator> estimator_operators();
std::span<const Operator> feature_operators();

}  // namespace supple::onnx

#pragma once

#include "onnx/operators.h"

namespace supple::onnx {

std::span<const Operator> feature_operators();

}  // namespace supple::onnx

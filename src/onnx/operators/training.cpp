#include "onnx/operators.h"

namespace supple::onnx {

std::span<const Operator> training_operators() { return {}; }

}  // namespace supple::onnx

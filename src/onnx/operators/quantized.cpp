#include "onnx/operators.h"

namespace supple::onnx {

std::span<const Operator> quantized_operators() { return {}; }

}  // namespace supple::onnx

#include "onnx/operators.h"

namespace supple::onnx {

std::span<const Operator> microsoft_layer_operators() { return {}; }

}  // namespace supple::onnx

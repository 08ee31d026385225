#include "onnx/operators.h"

namespace supple::onnx {

std::span<const Operator> recurrent_operators() { return {}; }

}  // namespace supple::onnx

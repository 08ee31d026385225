#include "onnx/operators.h"

namespace supple::onnx {

std::span<const Operator> control_operators() { return {}; }

}  // namespace supple::onnx

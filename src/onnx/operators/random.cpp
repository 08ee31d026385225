#include "onnx/operators.h"

namespace supple::onnx {

std::span<const Operator> random_operators() { return {}; }

}  // namespace supple::onnx

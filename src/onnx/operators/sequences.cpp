#include "onnx/operators.h"

namespace supple::onnx {

std::span<const Operator> sequence_operators() { return {}; }

}  // namespace supple::onnx

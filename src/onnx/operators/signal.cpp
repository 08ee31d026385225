#include "onnx/operators.h"

namespace supple::onnx {

std::span<const Operator> signal_operators() { return {}; }

}  // namespace supple::onnx

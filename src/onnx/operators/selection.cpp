#include "onnx/operators.h"

namespace supple::onnx {

std::span<const Operator> selection_operators() { return {}; }

}  // namespace supple::onnx

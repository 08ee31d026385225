#include "onnx/operators.h"

namespace supple::onnx {

std::span<const Operator> sampling_operators() { return {}; }

}  // namespace supple::onnx

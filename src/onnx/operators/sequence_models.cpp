#include "onnx/operators.h"

namespace supple::onnx {

std::span<const Operator> sequence_model_operators() { return {}; }

}  // namespace supple::onnx

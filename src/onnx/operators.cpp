#include "onnx/operators.h"

namespace supple::onnx {

const Operator* find_operator(std::string_view name) {
  for (const auto table :
       {attention_operators, elementwise_operators, indexing_operators, layer_operators, movement_operators,
        reduction_operators, resize_operators, source_operators, window_operators}) {
    for (const Operator& row : table()) {
      if (row.name == name) return &row;
    }
  }
  return nullptr;
}

}  // namespace supple::onnx

#pragma once

#include "onnx/node_reader.h"
#include "ops/windows.h"

// The attributes that place windows, for the operators that extend pooling and convolution.
namespace supple::onnx {

ops::Windows pool_windows(NodeReader& node);
/// The window is that of `weight`, unless the node states it.
ops::Windows filter_windows(NodeReader& node, Value weight);

}  // namespace supple::onnx

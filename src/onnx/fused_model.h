#pragma once

#include "graph/program.h"

namespace supple::onnx {

/// A serialised ONNX model with a node for each fusion group, for viewers such as Netron. It has no weights,
/// and nothing runs it.
std::string fused_model(const Program& program);

}  // namespace supple::onnx

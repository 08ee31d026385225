#pragma once

#include "onnx/proto.h"

namespace supple::onnx {

/// Throws unless the model stays within the limits on nodes and nesting once its functions are inlined.
/// Takes time linear in the file, however large that result would be.
void check_inlined_size(const proto::Model& model);

}  // namespace supple::onnx

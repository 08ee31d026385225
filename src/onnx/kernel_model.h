#pragma once

#include "base/memory.h"

namespace supple::onnx {

/// A serialised model whose one node is the kernel in `text`. So a kernel takes a model's whole road: the
/// cache, the command and the C API. Throws ModelError if the text is no kernel.
std::shared_ptr<Storage> kernel_model(std::string_view text);

}  // namespace supple::onnx

#pragma once

#include "kernel/kernel.h"

namespace supple {

/// The kernel in the kernel language.
std::string to_text(const Kernel& kernel);

/// Reads a kernel as `to_text` prints it. Throws ModelError with a line and column.
Kernel parse_kernel(std::string_view text);

}  // namespace supple

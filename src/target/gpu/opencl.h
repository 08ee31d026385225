#pragma once

#include "loop/loop.h"
#include "machine/machine.h"

// Loop IR to OpenCL C 1.2, as text. Nothing here calls OpenCL.
namespace supple::gpu {

/// A machine whose threads are scalar. Kernels for `opencl_source` are scheduled for it.
Machine opencl_machine();

/// The build options under which the source divides and takes roots as a CPU does.
constexpr const char* kOpenClOptions = "-cl-std=CL1.2 -cl-fp32-correctly-rounded-divide-sqrt";

/// A program with each of `kernels`, which have been lowered, under the ABI's name for its number. A
/// work-item is a task. The parameters are:
///
///  - for each input and output, a buffer and a `long` offset in bytes;
///  - each size, as a `long`;
///  - a buffer with a launch's `scratch_bytes` for each task;
///  - a buffer of zeroed words. A task that fails sets the first to a CPU kernel's status, and the next
///    two to the sizes for the message.
///
/// Throws UnsupportedError if a function has vectors, or is a host program.
std::string opencl_source(const std::vector<const loop::Function*>& kernels);

}  // namespace supple::gpu

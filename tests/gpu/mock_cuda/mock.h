#pragma once

#include <cuda.h>

#include <functional>
#include <string>

// A stand-in for CUDA's driver, NVRTC and cuBLASLt, written against their own headers, which runs kernels on
// the CPU. Work on a stream waits until something asks for its results, so a missing wait shows as a wrong
// one.
namespace mock {

/// `cost` is what the work adds to the clock that events read.
CUresult enqueue(CUstream stream, float cost, std::function<void()> work);

/// Whether the bytes lie in one allocation.
bool is_on_device(const void* address, size_t bytes);

/// Adds to a counter that `mock_count` reads.
void count(const std::string& name, long amount = 1);

/// A number that `mock_set` has set.
long setting(const std::string& name, long otherwise);

}  // namespace mock

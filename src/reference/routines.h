#pragma once

#include <span>
#include <string>

#include "base/tensor.h"

namespace supple::reference {

/// Fills `result` as the routine of that name does. `graph/sort.h` and `graph/fft.h` say what each computes.
void run_routine(const std::string& name, std::span<const Tensor> inputs, const Tensor& result);

}  // namespace supple::reference

#pragma once

#include "base/device_name.h"
#include "base/tensor.h"
#include "supple/supple.h"

// Between the C API's tensors and the runtime's.
namespace supple::capi {

/// What is wrong with a tensor's dtype and shape, or "". It allocates only to complain.
std::string fault_in_layout(const supple_tensor& tensor);
/// The same for all of it, as an input.
std::string fault_in_input(const supple_tensor& tensor);

/// For a tensor without faults.
DeviceName device_of(const supple_tensor& tensor);
View view_of(const supple_tensor& tensor);
void set_layout(supple_tensor& tensor, DType dtype, std::span<const int64_t> shape);
/// A tensor that the caller must release.
supple_tensor returned(const Tensor& dense);

}  // namespace supple::capi

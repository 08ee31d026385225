#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "base/device_name.h"
#include "base/tensor.h"

namespace supple::python {

/// A Python array's memory, lent for as long as this lives. Destroy it with the GIL held.
using Loan = nanobind::ndarray<nanobind::ro>;

/// A view of `value`, which `loan` keeps alive. Raises InputError, naming `input`, if it is not an array that
/// a model could take. Only with `device`, which is then set, may it lie on a GPU.
Tensor borrow(nanobind::handle value, const std::string& input, Loan& loan, DeviceName* device = nullptr);

/// A NumPy array that keeps the tensor's memory alive.
nanobind::object to_numpy(const Tensor& tensor);
/// The same for a tensor on a CUDA device: an object that has only DLPack's methods.
nanobind::object to_device_array(const Tensor& tensor, int device);

}  // namespace supple::python

#pragma once

#include "runtime/model.h"

namespace supple::python {

/// Runs a `Compilation::preparation`. Its results lie in order in one block of huge pages, as a model's
/// constant weights do, which makes the products that stream them a tenth faster.
std::vector<Tensor> run_preparation(const Model& preparation, std::span<const Tensor> inputs);

}  // namespace supple::python

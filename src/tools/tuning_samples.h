#pragma once

#include "graph/program.h"
#include "runtime/model.h"
#include "tools/calls/inputs.h"

// The calls on which the tuner measures and checks its candidates.
namespace supple::tools {

struct Sample {
  std::map<std::string, int64_t> sizes;
  DimMap<Dim> symbols;
  std::vector<Tensor> inputs;
  /// What the default schedule gives.
  std::vector<Tensor> outputs;
};

/// Up to three calls, smallest first. The sizes that `request` leaves open grow together until each is at its
/// bound, or a call takes a fair part of `seconds`.
std::vector<Sample> choose_samples(const Program& program, const Model& model, const InputRequest& request,
                                   double seconds);

/// Whether the model's integers are the sample's, and its floats as near as another order of sums leaves
/// them.
bool gives_expected(const Model& model, const Sample& sample);

}  // namespace supple::tools

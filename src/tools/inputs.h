#pragma once

#include "graph/graph.h"

// Inputs for a model that the user has not supplied, or only in part.
namespace supple::tools {

struct InputRequest {
  /// Inputs that are given, by name.
  std::map<std::string, Tensor> tensors;
  /// Sizes that are given, by the names of their symbols.
  std::map<std::string, int64_t> sizes;
  std::uint64_t seed = 0;
};

/// A value for each symbol in the inputs' shapes. Those that the request leaves open are small, and meet the
/// model's requirements if a short search finds such sizes. Throws InputError on a name that the model lacks.
DimMap<Dim> choose_sizes(const Graph& graph, const InputRequest& request);

/// Every input, in the order of the signature. One that is not given is seeded random data that suits its
/// use: an index is in range, a mask is all ones, and positions count up.
std::vector<Tensor> make_inputs(const Graph& graph, const InputRequest& request);

}  // namespace supple::tools

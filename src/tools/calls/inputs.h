#pragma once

#include <map>

#include "abi/artifact.h"

// Inputs for a model that the user has not supplied, or only in part.
namespace supple::tools {

struct InputRequest {
  /// Inputs that are given, by name.
  std::map<std::string, Tensor> tensors;
  /// Sizes that are given, by the names of their symbols.
  std::map<std::string, int64_t> sizes;
  std::uint64_t seed = 0;
  /// Sizes to start from in place of the usual ones. Unlike `sizes`, they give way to what the model needs.
  std::map<std::string, int64_t> wishes = {};
};

/// Whether an input of this name is made all ones.
bool is_mask(const std::string& name);

/// A value for each of the symbols of `artifact.sizes`. Those that the request leaves open are small, and
/// meet the model's requirements if a short search finds such sizes. A state counts as empty. Throws
/// InputError on a name that the model lacks.
Integers choose_sizes(const Artifact& artifact, const InputRequest& request);

/// Each of the caller's inputs, in order. One that is not given is seeded random data that suits its use: an
/// index is in range, a mask is all ones, and positions count up. Neither function needs the artifact's code.
std::vector<Tensor> make_inputs(const Artifact& artifact, const InputRequest& request);

}  // namespace supple::tools

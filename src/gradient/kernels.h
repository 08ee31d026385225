#pragma once

#include "gradient/rules.h"

namespace supple::gradient {

/// Where the gradient of a minimum or a maximum goes when several terms reach it.
enum class Ties : std::uint8_t { Share, First };

/// Derives a backward kernel from the statements of `kernel`, which is the meaning of the demand's node, and
/// lowers it like any other. Its loops run forwards once more, noting what they overwrite where that will be
/// needed, and then backwards.
Values of_kernel(const Kernel& kernel, const Demand& demand, Ties ties);

}  // namespace supple::gradient

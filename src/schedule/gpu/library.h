#pragma once

#include "schedule/contraction.h"
#include "schedule/gpu/launcher.h"

namespace supple::schedule::gpu {

/// Adds the launches by which a library would do a sum of products, if its operands are plain matrices. The
/// next launch must then be their Rival.
bool offer_product(const Contraction& contraction, Launcher& launcher);

}  // namespace supple::schedule::gpu

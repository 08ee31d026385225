#pragma once

#include "loop/loop.h"

namespace supple::loop {

/// Replaces each Lanes statement by explicit vectors, with masks where it may have fewer lanes than its
/// width. A variable that is assigned inside one has a value for each lane. Loop bounds and branches inside
/// must not depend on the lane.
void vectorize(Function& function);

}  // namespace supple::loop

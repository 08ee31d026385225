#pragma once

#include "loop/loop.h"
#include "machine/machine.h"

namespace supple::loop {

/// Removes float16 and bfloat16: buffers hold their bits as u16, and values travel as float32, rounded after
/// each operation. The conversions are integer arithmetic, so no target needs to know these types.
void widen_halves(Function& function, const Machine& machine);

}  // namespace supple::loop

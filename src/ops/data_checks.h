#pragma once

#include "ops/basic.h"

// Counts and conditions that are data, which the host program reads back.
namespace supple::ops {

/// The value of a one-element integer tensor as a size. A negative one gives 0.
Dim read_count(Value count);

/// Fails the call with `message` unless each of the i64 `values` is from `least` to `most`.
void require_between(Value values, const Dim& least, const Dim& most, const Message& message);

}  // namespace supple::ops

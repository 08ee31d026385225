#pragma once

#include "gradient/rules.h"

// Nothing is kept from inside a body: its gradient computes it again.
namespace supple::gradient {

Values of_branch(const Demand& demand);

/// Runs the loop once more to stack what each step started from, and then goes through the steps backwards.
Values of_loop(const Demand& demand);

}  // namespace supple::gradient

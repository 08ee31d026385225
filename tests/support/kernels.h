#pragma once

#include "machine/machine.h"
#include "support/running.h"

namespace supple::test {

/// A graph with the kernel's signature.
std::unique_ptr<Graph> graph_of_kernel(std::string_view text);

/// Compiles a kernel once, and holds it to the reference interpreter's reading of its statements as they were
/// written. Each call gives the sizes in the order in which the signature names them. Inputs are small whole
/// numbers, and results must be exact.
void expect_kernel_is_right(std::string_view text, const std::vector<Integers>& calls,
                            const Knobs& knobs = {}, const std::string& target = "host");

}  // namespace supple::test

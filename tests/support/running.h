#pragma once

#include <gtest/gtest.h>

#include "driver/compile.h"

// Running compiled code so that its mistakes show, and judging what it gives.
namespace supple::test {

/// The targets whose code this CPU can run.
std::vector<std::string> runnable_targets();

/// Small whole numbers, whose sums are exact in any order, for each of the graph's inputs.
std::vector<Tensor> small_inputs(const Graph& graph, const std::vector<Integers>& shapes);

/// Whether the tensors have equal types, and elements that are both NaN or within `tolerance`.
testing::AssertionResult agree(const Tensor& actual, const Tensor& expected, double tolerance = 0);

/// Compiles once, and holds each call's outputs to the reference's: on 1 thread, on 3, and with the tasks in
/// reverse order. Inputs, and in the last case all other memory, lie against pages that fault when touched.
/// Code for a GPU just runs twice. `tolerances` has an entry for each output, or none if all are exact.
void expect_matches_reference(const Graph& graph, const std::vector<std::vector<Tensor>>& calls,
                              const CompileOptions& options, const std::vector<double>& tolerances = {});

/// The same for a graph's text, on every runnable target, with small inputs of each list of shapes.
void expect_matches_reference(std::string_view text, const std::vector<std::vector<Integers>>& calls);

}  // namespace supple::test

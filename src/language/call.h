#pragma once

#include "graph/graph.h"
#include "kernel/text.h"

// The front end for kernels that users write.
namespace supple::language {

/// Reads a kernel, and checks its signature. Throws ModelError with a line, a column and a caret.
Definition read_signature(std::string_view text, const KnownSizes& known = {});

/// The same, and then checks its accesses and its schedule, and normalises its statements.
Definition read_kernel(std::string_view text, const KnownSizes& known = {});

/// Adds a kernel to a graph, and returns its outputs. Throws ModelError.
std::vector<Value> call_kernel(Graph& graph, std::string_view text, const std::vector<Value>& operands);

}  // namespace supple::language

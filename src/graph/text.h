#pragma once

#include "graph/graph.h"

namespace supple {

/// The graph's text form. Constants of more than `most_elements` are elided, and such text does not parse
/// back.
std::string to_text(const Graph& graph, int64_t most_elements = 64);

/// Reads the text form. Throws ModelError with a line and column.
std::unique_ptr<Graph> parse_graph(std::string_view text);

}  // namespace supple

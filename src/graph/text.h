#pragma once

#include "graph/graph.h"

// A graph as text:
//
//     size batch, length <= 512                      # needed only for bounds, or to fix the symbols' order
//     require length - 1 >= 0 else "the length is ", length, ""
//     x = input(f32[batch, length])                  # also label="any text", parameter=true
//     source "node \"Scale\" (Mul)"                  # holds until the next such line
//     two = constant(f32[1, 1]{2.0})                 # one element fills the whole tensor
//     wide = broadcast(two, [batch, length])
//     y = mul(x, wide) : f32[batch, length]          # a stated type is checked
//     total = reduce(y, op=add, axes=[1])
//     output total
//     output "next x" = y takes_over x
//
// A node is a primitive, or a scalar op, with its operands and then its attributes. Attributes may be given
// by position or by name, and one that is left out keeps its default. `cast(x, dtype=i32)` states its result.
// The bodies of an `if` or a `while` follow its closing parenthesis, each as such lines in braces.
namespace supple {

/// The graph's text form. Constants of more than `most_elements` are elided, and such text does not parse
/// back.
std::string to_text(const Graph& graph, int64_t most_elements = 64);

/// Reads the text form. Throws ModelError with a line and column.
std::unique_ptr<Graph> parse_graph(std::string_view text);

}  // namespace supple

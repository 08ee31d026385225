#pragma once

#include <cstdint>

// Bounds on what a model may ask of the compiler. Each lies far above real use, and keeps a small file from
// costing much time or memory. docs/onnx.md lists them.
namespace supple::limits {

/// Axes of one tensor, as in NumPy.
constexpr int kRank = 64;
/// Nodes of a model, with the body of a function counted once for each call.
constexpr std::int64_t kNodes = 1'000'000;
/// Nodes, attributes, tensors and declarations in a file; and primitives in a graph.
constexpr std::int64_t kParts = 4'000'000;
/// Graphs within graphs, and calls within calls.
constexpr int kNesting = 64;
/// Symbols and operations in one symbolic size, written out in full.
constexpr std::int64_t kSizeExpression = 20'000;
/// Elements and terms that go into a constant that import needs, beyond a multiple of the weights behind it.
constexpr std::int64_t kFoldedSteps = std::int64_t{1} << 22;

}  // namespace supple::limits

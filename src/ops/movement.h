#pragma once

#include "ops/basic.h"

// Ops that rearrange elements. Each checks its sizes, at run time where they cannot be proved.
namespace supple::ops {

/// The axes `first`, `first + 1`... `end - 1`.
Integers axis_range(int64_t first, int64_t end);
/// Each axis in `[0, rank)`, in the order given. Throws ModelError if one repeats.
Integers normalize_axes(const Integers& axes, int rank);
/// Throws ModelError unless `x` has a rank from `least` to `most`. `what` names it in the message.
void expect_rank(Value x, const std::string& what, int least, int most = INT32_MAX);

/// A reshape in which one size may be the constant -1, which takes what the others leave.
Value reshape_inferring(Value x, Shape shape);
/// A matrix whose rows span the axes before `axis`.
Value flatten_at(Value x, int64_t axis);
Value squeeze(Value x, const Integers& axes);
/// Inserts axes of size 1. `axes` are positions in the result.
Value unsqueeze(Value x, const Integers& axes);
/// Lays a vector along one axis of a tensor of rank `rank`, ready to broadcast.
Value along_axis(Value vector, int64_t axis, int rank);
Value move_axis(Value x, int64_t from, int64_t to);
/// Broadcasts `x` and `shape` against each other.
Value expand(Value x, const Shape& shape);
Value tile(Value x, const Shape& repeats);
Value flip(Value x, int64_t axis);

/// Python's `x[start:end:step]` along one axis: negative bounds count from the end, and all are clamped.
Value slice(Value x, int64_t axis, const Dim& start, const Dim& end, const Dim& step = 1);
/// Consecutive parts, whose sizes must add up to the axis.
std::vector<Value> split(Value x, int64_t axis, const Shape& parts);
Value concat(std::vector<Value> parts, int64_t axis);

enum class Border : std::uint8_t {
  Edge,     ///< a a | a b c | c c
  Reflect,  ///< c b | a b c | b a
  Wrap,     ///< b c | a b c | a b
};

/// Surrounds `x` with the scalar `fill`, or with zeros if that is null. A negative amount removes elements.
Value pad(Value x, const Shape& before, const Shape& after, Value fill = {});
/// Surrounds `x` with its own elements, after negative amounts have removed theirs.
Value pad(Value x, const Shape& before, const Shape& after, Border border);

/// Where the position within a block lies among the channels.
enum class BlockOrder : std::uint8_t { BlockMajor, ChannelMajor };

/// [n, c * block * block, h, w] to [n, c, h * block, w * block], and back.
Value depth_to_space(Value x, int64_t block, BlockOrder order);
Value space_to_depth(Value x, int64_t block, BlockOrder order);

}  // namespace supple::ops

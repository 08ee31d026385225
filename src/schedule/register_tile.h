#pragma once

#include "loop/builder.h"
#include "machine/machine.h"

// The innermost loop of a contraction.
namespace supple::schedule {

/// One tile's pass over one block of the reduction: `taps` runs of `depth` steps.
struct TilePass {
  /// Where a row's run of the left operand starts, and the step from one element to the next.
  struct LeftRow {
    std::string buffer;
    Dim stride;
  };
  /// Packed weights that the pass requests as it computes: from `start` on, `stride` elements a step.
  struct Stream {
    std::string buffer;
    Dim start;
    Dim stride;
    /// What the tiles of a block read, all told, for each step.
    int64_t bytes;
    /// The fewest tiles that share the requests for a block. It bounds the lines that one step must ask for.
    int sharers;
    loop::Prefetch kind;
  };

  RegisterTile tile;
  DType dtype;
  ScalarOp reduction;
  /// Makes a term of an element of each operand.
  std::function<Expr(const Expr& left, const Expr& right)> term;
  Dim taps;
  Dim depth;
  /// The steps in one iteration, which must divide `depth`.
  int64_t unrolled = 1;
  /// The tile's rows at a tap. It may append statements.
  std::function<std::vector<LeftRow>(const Dim& tap)> left;
  std::function<Expr(const Dim& tap, const Dim& step, int vector)> right;
  std::optional<Stream> stream = {};
  /// The sums go to this buffer, row after row, and are added to what it holds if `continues`.
  std::string sums;
  Dim sums_offset;
  Expr continues;
};

void emit_tile_pass(const TilePass& pass, loop::Builder& builder);

}  // namespace supple::schedule

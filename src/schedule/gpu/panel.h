#pragma once

#include "schedule/nest.h"

namespace supple::schedule::gpu {

/// An operand of a product, as a matrix. Its lines are the rows of the left one, or the columns of the right.
struct Operand {
  Expr value;
  std::vector<Symbol> lines;
  std::vector<Symbol> depths;
};

/// Where a block of such a matrix lies in shared memory.
struct PanelLayout {
  DType dtype;
  int lines;
  int depth;
  /// Whether each line is contiguous, and not each step of the depth.
  bool is_by_line;
  std::string buffer = {};

  /// The gap of 16 bytes puts neighbouring lines in different banks.
  int64_t pitch() const { return (is_by_line ? depth : lines) + 16 / size_of(dtype); }
  int64_t count() const { return (is_by_line ? lines : depth) * pitch(); }
  Dim offset(const Dim& line, const Dim& step) const {
    return is_by_line ? line * pitch() + step : step * pitch() + line;
  }
};

/// Copies blocks of an operand to shared memory, in two moves, so that arithmetic can go on while the loads
/// are under way. Lines past the last repeat it, and depths past the last are zeros.
class Panel {
 public:
  /// Unless `is_by_line` is given, the panel is contiguous in the way that the operand is.
  Panel(Operand operand, DType dtype, int lines, int depth, const Gpu& gpu, loop::Builder& builder,
        std::optional<bool> is_by_line = {});

  /// Whoever uses the panel gives it a buffer.
  PanelLayout layout;

  /// The number of blocks along the depth.
  Dim steps() const;
  /// Loads a block into registers.
  void fetch(const Dim& line_block, const Dim& step);
  /// Stores those registers.
  void commit();

 private:
  /// Calls `body` with the first register, the line and the depth of each group of this thread's. The
  /// contiguous one of the two counts groups.
  void for_groups(const std::function<void(int64_t, const Dim&, const Dim&)>& body);
  DimMap<Dim> depth_point(const Dim& step, const Dim& group, const Dim& lane) const;

  Operand operand_;
  loop::Builder& builder_;
  /// The neighbours in a group, along the lines and along the depth. One of the two is 1.
  int line_width_ = 1;
  int depth_width_ = 1;
  int64_t turns_ = 0;
  std::string registers_;
};

}  // namespace supple::schedule::gpu

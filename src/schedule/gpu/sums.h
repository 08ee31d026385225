#pragma once

#include "schedule/gpu/panel.h"

namespace supple::schedule::gpu {

/// The results of a product that one block makes, and how its threads share them.
struct BlockTile {
  int rows;
  int columns;
  /// The depth of a panel.
  int depth;
  /// What a thread takes, or on tensor cores, a warp.
  int own_rows;
  int own_columns;
  /// This many threads or warps have the same results, and each takes a part of the depth.
  int slices = 1;
  bool on_tensor_cores = false;

  int threads() const {
    return (rows / own_rows) * (columns / own_columns) * slices * (on_tensor_cores ? 32 : 1);
  }
};

/// The running thread's sums of a tile, in registers: `row_count()` by `column_count()` of them.
class Sums {
 public:
  /// Gives `total` with the term of two elements added, at that step within the panels' depth.
  using Update = std::function<Expr(const Expr& total, const Expr& left, const Expr& right, const Dim& step)>;

  Sums(const BlockTile& tile, PanelLayout left, PanelLayout right, DType dtype, loop::Builder& builder);

  int row_count() const { return tile_.on_tensor_cores ? tile_.own_rows / 8 : tile_.own_rows; }
  int column_count() const { return tile_.on_tensor_cores ? tile_.own_columns / 4 : tile_.own_columns; }
  /// How many of the columns are neighbours.
  int column_run() const;
  /// Places within the tile.
  Dim row(const Dim& i) const;
  Dim column(const Dim& j) const;
  const Dim& slice() const { return slice_; }

  Expr get(const Dim& i, const Dim& j) const { return loop::load(buffer_, dtype_, slot(i, j)); }
  void set(const Dim& i, const Dim& j, const Expr& value) { builder_.store(buffer_, slot(i, j), value); }
  void for_each(const std::function<void(const Dim& i, const Dim& j)>& body);
  void fill(const Expr& value);
  /// Adds the product of the panels. Tensor cores multiply and add, whatever `update` is.
  void add_product(const Update& update);

 private:
  Dim slot(const Dim& i, const Dim& j) const;
  std::string read_fragment(const PanelLayout& panel, int count, const Dim& place, const Dim& first_step);
  std::string read_matrices(const PanelLayout& panel, int count, const Dim& place, const Dim& first_step,
                            bool is_left);
  void multiply_on_tensor_cores(const Dim& first_step);

  BlockTile tile_;
  PanelLayout left_;
  PanelLayout right_;
  DType dtype_;
  loop::Builder& builder_;
  std::string buffer_;
  /// The place of the thread, or of its warp, down the tile, across it, and along the depth.
  Dim down_;
  Dim across_;
  Dim slice_;
  /// The thread's number in its warp.
  Dim lane_;
};

}  // namespace supple::schedule::gpu

#pragma once

#include "graph/primitive.h"

// Two primitives that apply a small constant matrix along both axes of each tile of a channels-last image:
// the transforms of Winograd's convolution.
namespace supple::primitives {

/// Cuts [batch, height, width, c] into overlapping squares, `step` apart and starting `before` its corner,
/// over zeros. Each square `d` becomes `matrix d matrix^T`, giving [side, side, batch, tiles..., c].
struct ToTiles final : PrimitiveOf<ToTiles, Role::Pointwise> {
  static constexpr std::string_view kName = "to_tiles";
  Tensor matrix;
  int64_t step = 1;
  Shape before;
  Shape tiles;

  ToTiles() = default;
  std::vector<Attribute> attributes() override {
    return {{"matrix", &matrix}, {"step", &step}, {"before", &before}, {"tiles", &tiles}};
  }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  Expr element(Operands& operands, const std::vector<Dim>& at) const override;
  bool needs_stored(int /*operand*/) const override { return true; }
};

/// Turns each square `m` of [side, side, batch, tiles..., c] into `matrix m matrix^T`, lays those edge to
/// edge, and crops the image to [batch, sizes..., c].
struct FromTiles final : PrimitiveOf<FromTiles, Role::Pointwise> {
  static constexpr std::string_view kName = "from_tiles";
  Tensor matrix;
  Shape sizes;

  FromTiles() = default;
  std::vector<Attribute> attributes() override { return {{"matrix", &matrix}, {"sizes", &sizes}}; }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  Expr element(Operands& operands, const std::vector<Dim>& at) const override;
  bool needs_stored(int /*operand*/) const override { return true; }
};

/// Whether it is one of the two. Their formulas are cheap only where a whole tile is computed at once.
inline bool transforms_tiles(const Primitive& primitive) {
  return primitive.name() == ToTiles::kName || primitive.name() == FromTiles::kName;
}

}  // namespace supple::primitives

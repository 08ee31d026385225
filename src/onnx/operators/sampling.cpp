// Sampling on grids and in regions of interest.
#include "ops/sampling.h"

#include <array>

#include "onnx/operators.h"
#include "ops/math.h"
#include "ops/movement.h"

namespace supple::onnx {
namespace {

Value grid_sample(NodeReader& node) {
  using enum ops::GridSampling::Filter;
  using enum ops::GridSampling::Outside;
  // Opset 20 renamed two modes. Exporters write either name in either opset.
  const ops::GridSampling sampling = {
      node.choice<ops::GridSampling::Filter>("mode", {{"linear", Linear},
                                                      {"bilinear", Linear},
                                                      {"nearest", Nearest},
                                                      {"cubic", Cubic},
                                                      {"bicubic", Cubic}}),
      node.choice<ops::GridSampling::Outside>(
          "padding_mode", {{"zeros", Zeros}, {"border", Edge}, {"reflection", Reflection}}),
      node.flag("align_corners")};
  return ops::grid_sample(node.input(0), node.input(1), sampling);
}

Value affine_grid(NodeReader& node) {
  const Value matrices = node.input(0);
  const Shape shape = node.sizes(1);
  expect(shape.size() == 4 || shape.size() == 5, "the size must have 4 or 5 elements");
  const Value grid = ops::affine_grid(matrices, {shape.begin() + 2, shape.end()}, node.flag("align_corners"));
  node.graph().facts().require_equal(grid.size(0), shape[0],
                                     Message() << grid.size(0) << " matrices do not suit the size " << shape);
  return grid;
}

Value roi_align(NodeReader& node) {
  const bool is_shifted =
      node.opset() >= 16 && node.choice<bool>("coordinate_transformation_mode",
                                              {{"half_pixel", true}, {"output_half_pixel", false}});
  const ops::RegionPooling pooling = {
      .bins = {node.integer("output_height", 1), node.integer("output_width", 1)},
      .samples = node.integer("sampling_ratio", 0),
      .has_least_size = !is_shifted,
      .takes_greatest = node.choice<bool>("mode", {{"avg", false}, {"max", true}})};
  const Value boxes = ops::widen(node.input(1)) * node.real("spatial_scale", 1) - (is_shifted ? 0.5 : 0);
  return ops::align_regions(node.input(0), boxes, node.input(2), pooling);
}

Value max_roi_pool(NodeReader& node) {
  const Value regions = ops::widen(node.input(1));
  ops::expect_rank(regions, "the regions", 2, 2);
  const std::vector<Value> parts = ops::split(regions, 1, {1, 4});
  const Value boxes = parts[1] * node.real("spatial_scale", 1);
  return ops::max_pool_regions(node.input(0), boxes, ops::cast(ops::squeeze(parts[0], {1}), DType::I64),
                               node.integers("pooled_shape"));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"AffineGrid", 20, affine_grid},
    {"GridSample", 16, grid_sample},
    {"MaxRoiPool", 1, max_roi_pool},
    {"RoiAlign", 10, roi_align},
    {"com.microsoft.GridSample", 1, grid_sample},
});

}  // namespace

std::span<const Operator> sampling_operators() { return kOperators; }

}  // namespace supple::onnx

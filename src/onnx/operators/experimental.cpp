// Operators that were experimental until opset 10. ONNX has dropped them, but published models still use
// them.
#include <algorithm>
#include <array>

#include "onnx/operators.h"
#include "ops/activations.h"
#include "ops/math.h"
#include "ops/movement.h"

namespace supple::onnx {
namespace {

Value affine(NodeReader& node) { return node.input(0) * node.real("alpha", 1) + node.real("beta", 0); }

Value crop(NodeReader& node) {
  const Value x = node.input(0);
  ops::expect_rank(x, "the input", 4, 4);
  // Left, top, right and bottom; and then height and width.
  const Integers border = node.integers("border");
  const Integers sizes = node.integers("scale", Integers());
  const auto is_size = [](int64_t size) { return size >= 0 && size <= INT32_MAX; };
  expect(border.size() == 4 && std::ranges::all_of(border, is_size), "border must hold four sizes");
  expect(sizes.empty() || (sizes.size() == 2 && std::ranges::all_of(sizes, is_size)),
         "scale must hold two sizes");
  Value result = x;
  for (const int axis : {2, 3}) {
    const int64_t start = border[3 - axis];
    const Dim kept = sizes.empty() ? x.size(axis) - start - border[5 - axis] : sizes[axis - 2];
    result = ops::split(result, axis, {start, kept, x.size(axis) - start - kept})[1];
  }
  return result;
}

Value image_scaler(NodeReader& node) {
  const Value x = node.input(0);
  ops::expect_rank(x, "the input", 4, 4);
  const Value bias = ops::cast(ops::constant(node.graph(), node.reals("bias")), x.dtype());
  return x * node.real("scale", 1) + ops::broadcast_to(ops::along_axis(bias, 1, 4), x.shape());
}

template <Value (*kFunction)(Value)>
Value parametric(NodeReader& node) {
  const Value scaled = kFunction(node.input(0) * node.real("beta"));
  return scaled * node.real("alpha");
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Affine", 1, affine},
    {"Crop", 1, crop},
    {"ImageScaler", 1, image_scaler},
    {"ParametricSoftplus", 1, parametric<ops::softplus>},
    {"ScaledTanh", 1, parametric<ops::tanh>},
});

}  // namespace

std::span<const Operator> experimental_operators() { return kOperators; }

}  // namespace supple::onnx

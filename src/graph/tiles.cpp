#include "graph/tiles.h"

#include <functional>

namespace supple::primitives {
namespace {

Expr add_multiple(const Expr& sum, double factor, const Expr& value) {
  if (factor == 0) return sum;
  if (!sum) return factor == 1 ? value : value * literal(factor, value->dtype);
  if (factor == 1 || factor == -1) return factor == 1 ? sum + value : sum - value;
  return operation(ScalarOp::MulAdd, {value, literal(factor, value->dtype), sum});
}

/// Element `row` of `matrix` times `vector`. Once the row is known, only the terms that are not zero remain.
Expr multiply(const Tensor& matrix, const Dim& row, const std::vector<Expr>& vector) {
  Expr chosen;
  for (int64_t i = matrix.shape()[0]; i-- > 0;) {
    Expr sum;
    for (int64_t k = 0; k < std::ssize(vector); ++k)
      sum = add_multiple(sum, matrix.at((i * std::ssize(vector)) + k).real, vector[k]);
    if (!sum) sum = literal(0.0, vector[0]->dtype);
    chosen = chosen ? select(equal(row, Dim(i)), sum, chosen) : sum;
  }
  return chosen;
}

/// Element (`row`, `column`) of `matrix square matrix^T`.
Expr transform_square(const Tensor& matrix, const Dim& row, const Dim& column,
                      const std::function<Expr(int64_t, int64_t)>& square) {
  const int64_t side = matrix.shape()[1];
  std::vector<Expr> halves;
  for (int64_t l = 0; l < side; ++l) {
    std::vector<Expr> line;
    for (int64_t k = 0; k < side; ++k) line.push_back(square(k, l));
    halves.push_back(multiply(matrix, row, line));
  }
  return multiply(matrix, column, halves);
}

void expect_matrix(const Tensor& matrix, const TensorType& operand) {
  expect(matrix.rank() == 2 && matrix.count() > 0 && is_float(matrix.dtype()) && is_float(operand.dtype),
         "tiles take floats, and a matrix of floats");
}

}  // namespace

TensorType ToTiles::infer(std::span<const TensorType> operands, Facts& /*facts*/) const {
  expect_operands(*this, operands, 1);
  expect_matrix(matrix, operands[0]);
  expect(operands[0].rank() == 4 && before.size() == 2 && tiles.size() == 2, "to_tiles takes an image");
  const Shape& image = operands[0].shape;
  return {operands[0].dtype, {matrix.shape()[0], matrix.shape()[0], image[0], tiles[0], tiles[1], image[3]}};
}

Expr ToTiles::element(Operands& operands, const std::vector<Dim>& at) const {
  const TensorType& image = operands.type(0);
  return transform_square(matrix, at[0], at[1], [&](int64_t k, int64_t l) {
    const Dim y = at[3] * step + k - before[0];
    const Dim x = at[4] * step + l - before[1];
    return guard(both(in_range(y, image.shape[1]), in_range(x, image.shape[2])),
                 operands.at(0, {at[2], y, x, at[5]}), literal(0.0, image.dtype));
  });
}

TensorType FromTiles::infer(std::span<const TensorType> operands, Facts& facts) const {
  expect_operands(*this, operands, 1);
  expect_matrix(matrix, operands[0]);
  expect(operands[0].rank() == 6 && sizes.size() == 2, "from_tiles takes tiles of an image");
  const Shape& from = operands[0].shape;
  const int64_t step = matrix.shape()[0];
  const int64_t side = matrix.shape()[1];
  require_same_shape(from, {side, side, from[2], ceil_div(sizes[0], step), ceil_div(sizes[1], step), from[5]},
                     facts);
  return {operands[0].dtype, {from[2], sizes[0], sizes[1], from[5]}};
}

Expr FromTiles::element(Operands& operands, const std::vector<Dim>& at) const {
  const int64_t step = matrix.shape()[0];
  return transform_square(matrix, mod(at[1], step), mod(at[2], step), [&](int64_t k, int64_t l) {
    return operands.at(0, {k, l, at[0], floor_div(at[1], step), floor_div(at[2], step), at[3]});
  });
}

}  // namespace supple::primitives

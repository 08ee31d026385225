#include "ops/linear.h"

#include "ops/math.h"
#include "ops/movement.h"

namespace supple::ops {
namespace {

Shape batch_of(Value x) {
  Shape shape = x.shape();
  shape.resize(shape.size() - 2);
  return shape;
}

Value with_batch(Value x, Shape batch) {
  batch.insert(batch.end(), {x.size(-2), x.size(-1)});
  return broadcast_to(x, batch);
}

void expect_same_dtype(Value a, Value b) {
  expect(a.dtype() == b.dtype(), Message("cannot multiply ") << std::string(long_name(a.dtype())) << " by "
                                                             << std::string(long_name(b.dtype())));
}

}  // namespace

Value matmul(Value a, Value b) {
  expect_rank(a, "the left operand", 1);
  expect_rank(b, "the right operand", 1);
  expect_same_dtype(a, b);
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, {1})), {-1});
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, {0}), b), {-2});
  Value left = widen(a);
  Value right = widen(b);
  if (right.rank() > 2) {
    const Shape batch = broadcast_shapes(batch_of(left), batch_of(right), a.graph().facts());
    // One matrix for the whole batch stays unbroadcast, so that it can be packed once.
    const bool shared = batch_of(right) == Shape(right.rank() - 2, 1) && batch != Shape(batch.size(), 1);
    left = with_batch(left, batch);
    right = shared ? reshape(right, {right.size(-2), right.size(-1)}) : with_batch(right, batch);
  }
  return cast(a.graph().add(primitives::Dot(), {left, right}), a.dtype());
}

Value gemm(Value a, Value b, Value c, double alpha, double beta) {
  expect_same_dtype(a, b);
  const Value left = widen(a);
  const Value product = scaled(matmul(left, widen(b)), alpha);
  if (!c || beta == 0) return cast(product, a.dtype());
  return cast(product + broadcast_to(scaled(widen(c), beta), product.shape()), a.dtype());
}

}  // namespace supple::ops

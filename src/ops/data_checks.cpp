#include "ops/data_checks.h"

#include "ops/math.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace supple::ops {

Dim read_count(Value count) { return max(read_size(count), 0); }

void require_between(Value values, const Dim& least, const Dim& most, const Message& message) {
  const Value is_low = less(values, size_like(values, least));
  const Value is_outside = logical_or(is_low, less(size_like(values, most), values));
  const Dim outside = read_size(reduce_sum(cast(is_outside, DType::I64), axis_range(0, values.rank())));
  values.graph().facts().require_equal(outside, 0, message);
}

}  // namespace supple::ops

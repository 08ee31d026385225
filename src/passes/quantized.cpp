#include "passes/quantized.h"

#include <cmath>

#include "passes/views.h"

namespace supple::passes {
namespace {

bool widens_bytes(Value value) {
  return is_op(value, ScalarOp::Cast) &&
         (value->operands[0].dtype() == DType::U8 || value->operands[0].dtype() == DType::I8);
}

/// Whether each element is one that `codes` could hold.
bool holds_codes(Value value, DType codes) {
  value = behind_views(value);
  const auto* constant = value.as<primitives::Constant>();
  if (constant == nullptr) return widens_bytes(value) && value->operands[0].dtype() == codes;
  const double least = codes == DType::I8 ? INT8_MIN : 0;
  for (int64_t i = 0; i < constant->value.count(); ++i) {
    const double number = convert(constant->value.at(i), value.dtype(), DType::F64).real;
    if (number != std::floor(number) || number < least || number > least + UINT8_MAX) return false;
  }
  return true;
}

std::optional<Quantized> find(Value value, bool may_scale, bool may_shift) {
  std::vector<Value> views;
  for (; is_plain_view(value); value = value->operands[0]) views.push_back(value);
  std::optional<Quantized> found;
  if (widens_bytes(value)) {
    found = {value->operands[0]};
  } else if (may_shift && is_op(value, ScalarOp::Sub)) {
    found = find(value->operands[0], false, false);
    if (!found || !holds_codes(value->operands[1], found->codes.dtype())) return std::nullopt;
    found->zero = value->operands[1];
  } else if (may_scale && is_op(value, ScalarOp::Mul)) {
    found = find(value->operands[0], false, true);
    if (found) found->scale = value->operands[1];
  }
  if (!found) return found;
  for (Value* part : {&found->codes, &found->zero, &found->scale}) {
    for (size_t i = views.size(); *part && i-- > 0;) *part = under_view(*part, views[i]);
  }
  return found;
}

}  // namespace

bool has_weight(Value value, const std::vector<bool>& constant) {
  if (value->primitive->role() != Role::Contraction || constant[value->id]) return false;
  const Value weight = value->operands[1];
  return constant[weight->id] && weight->type.count() != 0 &&
         (value.as<primitives::Conv>() != nullptr || weight.rank() == 2);
}

std::optional<Quantized> as_quantized(Value value) {
  if (value.dtype() != DType::F32 && value.dtype() != DType::I32) return std::nullopt;
  return find(value, value.dtype() == DType::F32, true);
}

}  // namespace supple::passes

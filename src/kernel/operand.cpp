#include "kernel/operand.h"

#include <algorithm>

#include "base/text.h"

namespace supple {
namespace {

/// Bounds the recursion of everything that walks an expression.
constexpr int kDeepestExpression = 600;

/// Runs `action`, and adds a place to an error that has none.
Expr located(const Place& place, const std::function<Expr()>& action) {
  try {
    return action();
  } catch (const TextError&) {
    throw;
  } catch (const Error& error) {
    throw TextError(place, error.what());
  }
}

}  // namespace

struct Operand::Untyped {
  std::function<Expr(DType)> make;
  bool is_real = false;
  /// Whether it may be computed in i64 and then cast.
  bool is_exact = true;
  std::map<DType, Expr> made = {};
};

Operand::Operand(Expr typed, std::string guess, int depth)
    : typed_(std::move(typed)), guess_(std::move(guess)), depth_(depth) {}

Operand Operand::number(const Token& token, bool is_negative) {
  const std::string text = (is_negative ? "-" : "") + token.text;
  Operand result;
  result.untyped_ = std::make_shared<Untyped>(
      Untyped{.make =
                  [text, place = token.place](DType dtype) {
                    const std::optional<Scalar> value = read_scalar(text, dtype);
                    if (!value)
                      throw TextError(place, fmt::format("{} is no value of {}", text, short_name(dtype)));
                    return literal(*value, dtype);
                  },
              .is_real = token.text.find_first_not_of("0123456789") != std::string::npos,
              .is_exact = read_scalar(text, DType::I64).has_value()});
  return result;
}

Operand Operand::size(const Dim& value) {
  Operand result;
  result.untyped_ = std::make_shared<Untyped>(Untyped{[value](DType /*dtype*/) { return Expr(value); }});
  return result;
}

Operand Operand::apply(const Place& place, const Function& function, const std::vector<Operand>& operands) {
  const auto make = [place, function, operands](DType dtype) {
    std::vector<Expr> values;
    for (const Operand& operand : operands) values.push_back(operand.as(dtype, place));
    return located(place, [&] { return function.make(values); });
  };
  Operand result;
  result.depth_ = function.depth + 1;
  Untyped untyped{make, function.needs_floats, function.is_exact};
  const Operand* lead = nullptr;
  for (const Operand& operand : operands) {
    result.depth_ = std::max(result.depth_, operand.depth_ + 1);
    if (operand.is_typed() && (lead == nullptr || (!lead->guess_.empty() && operand.guess_.empty())))
      lead = &operand;
    untyped.is_real |= !operand.is_typed() && operand.untyped_->is_real;
    untyped.is_exact &= !operand.is_typed() && operand.untyped_->is_exact;
  }
  if (result.depth_ > kDeepestExpression)
    throw TextError(place, "the expression is too long: split it with a temporary");
  if (lead == nullptr && function.keeps_type) {
    result.untyped_ = std::make_shared<Untyped>(std::move(untyped));
    return result;
  }
  DType dtype = untyped.is_real ? DType::F32 : DType::I64;
  if (lead != nullptr) dtype = lead->natural_type();
  for (const Operand& operand : operands)
    operand.expect(untyped.is_real && !is_float(dtype) ? DType::F32 : dtype);
  // A size may be far beyond a 16-bit float, as the count in a mean is.
  const auto is_size = [&](const Operand& operand) {
    return !operand.is_typed() && !as_literal(operand.as(DType::F32, place));
  };
  const auto suits = [&](const Operand& operand) {
    return !operand.is_typed() || operand.natural_type() == dtype;
  };
  if (is_half(dtype) && std::ranges::any_of(operands, is_size) && std::ranges::all_of(operands, suits)) {
    std::vector<Expr> values;
    for (const Operand& operand : operands) values.push_back(cast(operand.as(DType::F32, place), DType::F32));
    result.typed_ = located(place, [&] { return function.make(values); });
    if (function.keeps_type) result.typed_ = cast(result.typed_, dtype);
  } else {
    result.typed_ = make(dtype);
  }
  if (function.keeps_type) result.guess_ = lead->guess_;
  return result;
}

DType Operand::natural_type() const {
  if (typed_) return typed_->dtype;
  return untyped_->is_real ? DType::F32 : DType::I64;
}

Expr Operand::as(DType dtype, const Place& place) const {
  if (typed_) return typed_;
  Untyped& own = *untyped_;
  if (const auto found = own.made.find(dtype); found != own.made.end()) return found->second;
  if (dtype == DType::Bool || is_coded(dtype) || (own.is_real && !is_float(dtype))) {
    throw TextError(place, fmt::format("{} meets {} here: cast one of them, as in f32(...)",
                                       own.is_real ? "a fraction" : "a number", short_name(dtype)));
  }
  const bool is_whole = !own.is_real && (own.is_exact || (!is_float(dtype) && depth_ > 1));
  const DType wider = is_half(dtype) ? DType::F32 : dtype;
  const DType computed = is_whole ? DType::I64 : wider;
  if (computed == dtype) return own.made[dtype] = own.make(dtype);
  const Expr wide = as(computed, place);
  if (const std::optional<Scalar> value = as_literal(wide); value && is_integer(dtype)) {
    if (!read_scalar(std::to_string(value->integer), dtype))
      throw TextError(place, fmt::format("{} is no value of {}", value->integer, short_name(dtype)));
  }
  return own.made[dtype] = cast(wide, dtype);
}

void Operand::expect(DType dtype) const {
  if (!guess_.empty() && typed_->dtype != dtype) throw Retyped{guess_, dtype};
}

}  // namespace supple

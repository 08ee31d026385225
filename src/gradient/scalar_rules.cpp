#include "gradient/scalar_rules.h"

#include <cmath>
#include <numbers>

#include "base/error.h"

namespace supple::gradient {
namespace {

using enum ScalarOp;

Expr times(const Expr& incoming, const Expr& factor) {
  const std::optional<Scalar> number = as_literal(factor);
  return operation(number && std::isfinite(number->real) ? Mul : MulOrZero, {incoming, factor});
}

Expr negative(const Expr& x) { return operation(Neg, {x}); }

/// The derivative of `y = op(x)`.
Expr slope(ScalarOp op, const Expr& x, const Expr& y) {
  const auto number = [&](double value) { return literal(value, x->dtype); };
  const Expr one = number(1);
  const auto over_root = [&](const Expr& square) { return one / operation(Sqrt, {square}); };
  switch (op) {
    case Sqrt: return number(0.5) / y;
    case Exp: return y;
    case Log: return one / x;
    case Tanh: return one - y * y;
    case Erf: return operation(Exp, {negative(x * x)}) * number(2 * std::numbers::inv_sqrtpi);
    case Sin: return operation(Cos, {x});
    case Cos: return negative(operation(Sin, {x}));
    case Tan: return one + y * y;
    case Asin: return over_root((one - x) * (one + x));
    case Acos: return negative(over_root((one - x) * (one + x)));
    case Atan: return one / (one + x * x);
    case Sinh: return operation(Cosh, {x});
    case Cosh: return operation(Sinh, {x});
    case Asinh: return one / operation(Cosh, {y});
    case Acosh: return one / operation(Sinh, {y});
    case Atanh: return one / ((one - x) * (one + x));
    case Log1p: return one / (one + x);
    case Expm1: return operation(Exp, {x});
    default: SUPPLE_BUG(std::string(info(op).name) + " has no derivative");
  }
}

/// A literal wins a tie, as 0 does in ReLU, and then the result alone tells. Other operands share it.
Expr of_extremum(ScalarOp op, const Expr& own, const Expr& other, const Expr& y, const Expr& incoming) {
  const Expr zero = literal(0.0, y->dtype);
  if (as_literal(other))
    return select(op == Max ? less_equal(y, other) : less_equal(other, y), zero, incoming);
  const Expr share = select(equal(own, other), incoming * literal(0.5, y->dtype), incoming);
  return select(op == Max ? less(own, other) : less(other, own), zero, share);
}

Expr of_power(const Expr& base, const Expr& exponent, const Expr& y, bool by_base, const Expr& incoming) {
  if (!by_base) return times(incoming, times(y, operation(Log, {base})));
  const Expr lower = operation(Pow, {base, exponent - literal(1.0, y->dtype)});
  return times(times(incoming, exponent), lower);
}

}  // namespace

Expr chain(ScalarOp op, std::vector<Expr> operands, const Expr& result, size_t position,
           const Expr& incoming) {
  if (op == Bitcast) throw UnsupportedError("it reads floats as bits");
  if (is_stepped(op) || !is_float(operands[position]->dtype)) return {};
  if (op == Cast) return incoming;
  for (Expr& operand : operands) {
    if (is_float(operand->dtype)) operand = cast(operand, incoming->dtype);
  }
  const Expr y = cast(result, incoming->dtype);
  const Expr zero = literal(0.0, incoming->dtype);
  const Expr& a = operands.front();
  const Expr& b = operands[operands.size() > 1 ? 1 : 0];
  const bool is_first = position == 0;
  switch (op) {
    case Add: return incoming;
    case Sub: return is_first ? incoming : negative(incoming);
    case Neg: return negative(incoming);
    case Mul:
    case MulOrZero:
    case MulAdd: return position == 2 ? incoming : times(incoming, is_first ? b : a);
    case Div: {
      // In this order, the square of a large divisor does not overflow.
      const Expr share = times(incoming, literal(1.0, b->dtype) / b);
      return is_first ? share : negative(times(share, y));
    }
    case Rem: return is_first ? incoming : times(incoming, operation(Round, {(y - a) / b}));
    case Min:
    case Max: return of_extremum(op, is_first ? a : b, is_first ? b : a, y, incoming);
    case Abs: return select(less(a, zero), negative(incoming), select(equal(a, zero), zero, incoming));
    case Pow: return of_power(a, b, y, is_first, incoming);
    case Scale: return is_first ? operation(Scale, {incoming, b}) : Expr();
    case Select: return position == 1 ? select(a, incoming, zero) : select(a, zero, incoming);
    default: return times(incoming, slope(op, a, y));
  }
}

}  // namespace supple::gradient

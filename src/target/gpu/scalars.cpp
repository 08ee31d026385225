#include "target/gpu/scalars.h"

#include <bit>
#include <cmath>

#include "base/error.h"
#include "base/text.h"

namespace supple::gpu {
namespace {

using Operands = std::vector<std::string>;

std::string infix(ScalarOp op, const std::string& a, const std::string& b) {
  static const std::map<ScalarOp, std::string_view> kSigns = {
      {ScalarOp::Add, "+"},    {ScalarOp::Sub, "-"},  {ScalarOp::Mul, "*"},        {ScalarOp::Div, "/"},
      {ScalarOp::Equal, "=="}, {ScalarOp::Less, "<"}, {ScalarOp::LessEqual, "<="}, {ScalarOp::And, "&"},
      {ScalarOp::Or, "|"},     {ScalarOp::Xor, "^"}};
  return fmt::format("{} {} {}", a, kSigns.at(op), b);
}

/// CUDA's functions of a float32 have a `suffix`.
std::string float_operation(ScalarOp op, const Operands& x, std::string_view suffix) {
  const auto call = [&](std::string_view function) {
    return fmt::format("{}{}({})", function, suffix, join(x));
  };
  switch (op) {
    case ScalarOp::Add:
    case ScalarOp::Sub:
    case ScalarOp::Mul:
    case ScalarOp::Div: return infix(op, x[0], x[1]);
    case ScalarOp::Neg: return "-" + x[0];
    case ScalarOp::Rem: return call("fmod");
    case ScalarOp::Abs: return call("fabs");
    case ScalarOp::Round: return call("rint");
    case ScalarOp::MulAdd: return call("fma");
    case ScalarOp::Scale:
      // Past this, every result is 0 or infinite.
      return fmt::format(
          "{1} != {1} ? {1} : ldexp{2}({0}, (int)floor{2}({1} < -4096 ? -4096 : {1} > 4096 ? 4096 : {1}))",
          x[0], x[1], suffix);
    case ScalarOp::Min:
    case ScalarOp::Max: SUPPLE_BUG("the function's math has not been expanded");
    default: return call(info(op).name);
  }
}

std::string integer_operation(ScalarOp op, const Operands& x, DType dtype) {
  const int bits = 8 * size_of(dtype);
  // Only unsigned arithmetic wraps, and only at the width of an int or more.
  const std::string word = bits == 64 ? "(ulong)" : "(uint)";
  const std::string a = word + x.front();
  const std::string b = word + x.back();
  // Division may trap on a divisor of 0, and on the least integer over -1.
  const auto divided = [&](std::string_view sign, const std::string& by_minus_one) {
    const std::string exception = is_signed(dtype) ? fmt::format("{} == -1 ? {} : ", x[1], by_minus_one) : "";
    return fmt::format("{1} == 0 ? 0 : {2}{0} {3} {1}", x[0], x[1], exception, sign);
  };
  switch (op) {
    case ScalarOp::Div: return divided("/", "-" + a);
    case ScalarOp::Rem: return divided("%", "0");
    case ScalarOp::Min: return fmt::format("{1} < {0} ? {1} : {0}", x[0], x[1]);
    case ScalarOp::Max: return fmt::format("{0} < {1} ? {1} : {0}", x[0], x[1]);
    case ScalarOp::Neg: return "-" + a;
    case ScalarOp::Abs: return fmt::format("{0} < 0 ? -{1} : {1}", x[0], a);
    case ScalarOp::DotMixed:
    case ScalarOp::DotSmall: return fmt::format("dot_mixed({})", join(x));
    case ScalarOp::Not: return (dtype == DType::Bool ? "!" : "~") + x[0];
    case ScalarOp::ShiftLeft: return fmt::format("{1} < {2} ? {0} << {1} : 0", a, b, bits);
    case ScalarOp::ShiftRight:
      if (is_signed(dtype)) return fmt::format("{0} >> ({1} < {2} ? {1} : {2})", x[0], b, bits - 1);
      return fmt::format("{1} < {2} ? {0} >> {1} : 0", a, b, bits);
    default: return infix(op, a, b);
  }
}

std::string conversion(const std::string& value, DType from, DType to) {
  if (to == DType::Bool) return value + " != 0";
  if (from == DType::F16) return fmt::format("widen_f16({})", value);
  if (to == DType::F16) return fmt::format("narrow_f16({})", value);
  if (!is_float(from) || is_float(to)) return fmt::format("({}){}", type_name(to), value);
  // As `convert` defines it.
  DType wide = size_of(to) == 8 ? to : DType::I32;
  if (to == DType::U32) wide = DType::I64;
  const int bits = 8 * size_of(wide) - (is_signed(wide) ? 1 : 0);
  const auto most = static_cast<int64_t>(UINT64_MAX >> (64 - bits));
  const auto real = [&](double number) { return literal_source(Scalar::of_real(number), from); };
  const auto integer = [&](int64_t number) { return literal_source(Scalar::of_integer(number), wide); };
  return fmt::format("{0} != {0} ? {1} : {0} >= {2} ? {3} : {0} <= {4} ? {5} : ({6}){0}", value, integer(0),
                     real(std::ldexp(1, bits)), integer(most),
                     real(is_signed(wide) ? -std::ldexp(1, bits) : 0), integer(is_signed(wide) ? ~most : 0),
                     type_name(wide));
}

}  // namespace

std::string type_name(DType dtype) {
  if (is_half(dtype)) return "ushort";
  if (dtype == DType::I8) return "schar";
  if (dtype == DType::Bool) return "bool";
  if (is_float(dtype)) return dtype == DType::F32 ? "float" : "double";
  static const std::map<int, std::string> kBySize = {{1, "char"}, {2, "short"}, {4, "int"}, {8, "long"}};
  return (is_unsigned(dtype) ? "u" : "") + kBySize.at(size_of(dtype));
}

std::string element_name(DType dtype) { return type_name(dtype == DType::Bool ? DType::U8 : dtype); }

std::string literal_source(Scalar value, DType dtype) {
  std::string text;
  if (is_half(dtype)) return fmt::format("narrow_f16({})", literal_source(value, DType::F32));
  if (!is_float(dtype)) {
    text =
        value.integer == INT64_MIN ? fmt::format("({}L - 1)", INT64_MIN + 1) : std::to_string(value.integer);
  } else if (std::isfinite(value.real)) {
    text = float_text(value.real, dtype == DType::F32) + (dtype == DType::F32 ? "f" : "");
  } else {
    text = fmt::format("AS(float, {:#x}u)", std::bit_cast<std::uint32_t>(static_cast<float>(value.real)));
  }
  return fmt::format("({}){}", type_name(dtype), text);
}

std::string operation_source(const Expr& expr, const Operands& operands, Gpu::Dialect dialect) {
  const DType operand = expr->operands.back()->dtype;
  if (expr->op == ScalarOp::Select) return fmt::format("{} ? {} : {}", operands[0], operands[1], operands[2]);
  if (expr->op == ScalarOp::Cast) return conversion(operands[0], operand, expr->dtype);
  if (expr->op == ScalarOp::Bitcast) return fmt::format("AS({}, {})", type_name(expr->dtype), operands[0]);
  if (info(expr->op).result == ScalarOpInfo::Result::Bool) return infix(expr->op, operands[0], operands[1]);
  return is_float(operand)
             ? float_operation(expr->op, operands,
                               dialect == Gpu::Dialect::Cuda && operand == DType::F32 ? "f" : "")
             : integer_operation(expr->op, operands, operand);
}

}  // namespace supple::gpu

#include "kernel/scalar_op.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "base/text.h"

namespace supple {
namespace {

using enum ScalarOpInfo::Domain;
using enum ScalarOpInfo::Result;
using Int = std::int64_t;
using Word = std::uint64_t;

bool less(Int a, Int b, DType dtype) {
  return dtype == DType::U64 ? static_cast<Word>(a) < static_cast<Word>(b) : a < b;
}

Int divide(Int a, Int b, DType dtype) {
  if (b == 0) return 0;
  if (dtype == DType::U64) return static_cast<Int>(static_cast<Word>(a) / static_cast<Word>(b));
  return b == -1 ? static_cast<Int>(-static_cast<Word>(a)) : a / b;
}

Int shift_right(Int a, Int b, DType dtype) {
  if (is_signed(dtype)) return a >> std::min<Word>(b, 63);
  return static_cast<Word>(b) < 64 ? static_cast<Int>(static_cast<Word>(a) >> b) : 0;
}

template <typename LeftByte>
Int dot_bytes(Int a, Int b, DType /*dtype*/) {
  Int sum = 0;
  for (int shift = 0; shift < 32; shift += 8)
    sum += Int{static_cast<LeftByte>(a >> shift)} * static_cast<std::int8_t>(b >> shift);
  return sum;
}

#define REAL(formula)                                                                             \
  []([[maybe_unused]] double a, [[maybe_unused]] double b, [[maybe_unused]] double c) -> double { \
    return formula;                                                                               \
  }
#define INTEGER(formula) \
  []([[maybe_unused]] Int a, [[maybe_unused]] Int b, [[maybe_unused]] DType t) -> Int { return Int(formula); }

constexpr int kLibraryCall = 200;

const auto kScalarOps = std::to_array<ScalarOpInfo>({
    {"add", 2, Numbers, Same, 1, REAL(a + b), INTEGER(Word(a) + Word(b))},
    {"sub", 2, Numbers, Same, 1, REAL(a - b), INTEGER(Word(a) - Word(b))},
    {"mul", 2, Numbers, Same, 1, REAL((a * b)), INTEGER(Word(a) * Word(b))},
    {"div", 2, Numbers, Same, 8, REAL(a / b), divide},
    {"rem", 2, Numbers, Same, kLibraryCall, REAL(std::fmod(a, b)),
     INTEGER(b == 0 ? 0 : Word(a) - (Word(divide(a, b, t)) * Word(b)))},
    {"min", 2, Any, Same, 1, REAL(b < a || std::isnan(b) ? b : a), INTEGER(less(b, a, t) ? b : a)},
    {"max", 2, Any, Same, 1, REAL(a < b || std::isnan(b) ? b : a), INTEGER(less(a, b, t) ? b : a)},
    {"neg", 1, Numbers, Same, 1, REAL(-a), INTEGER(-Word(a))},
    {"abs", 1, Numbers, Same, 1, REAL(std::abs(a)), INTEGER(less(a, 0, t) ? -Word(a) : Word(a))},
    {"pow", 2, Floats, Same, kLibraryCall, REAL(std::pow(a, b)), nullptr},
    {"floor", 1, Floats, Same, 1, REAL(std::floor(a)), nullptr},
    {"ceil", 1, Floats, Same, 1, REAL(std::ceil(a)), nullptr},
    {"round", 1, Floats, Same, 1, REAL(std::nearbyint(a)), nullptr},
    {"sqrt", 1, Floats, Same, 10, REAL(std::sqrt(a)), nullptr},
    {"exp", 1, Floats, Same, 16, REAL(std::exp(a)), nullptr},
    {"log", 1, Floats, Same, 24, REAL(std::log(a)), nullptr},
    {"tanh", 1, Floats, Same, 24, REAL(std::tanh(a)), nullptr},
    {"erf", 1, Floats, Same, 24, REAL(std::erf(a)), nullptr},
    {"sin", 1, Floats, Same, kLibraryCall, REAL(std::sin(a)), nullptr},
    {"cos", 1, Floats, Same, kLibraryCall, REAL(std::cos(a)), nullptr},
    {"tan", 1, Floats, Same, kLibraryCall, REAL(std::tan(a)), nullptr},
    {"asin", 1, Floats, Same, kLibraryCall, REAL(std::asin(a)), nullptr},
    {"acos", 1, Floats, Same, kLibraryCall, REAL(std::acos(a)), nullptr},
    {"atan", 1, Floats, Same, kLibraryCall, REAL(std::atan(a)), nullptr},
    {"sinh", 1, Floats, Same, kLibraryCall, REAL(std::sinh(a)), nullptr},
    {"cosh", 1, Floats, Same, kLibraryCall, REAL(std::cosh(a)), nullptr},
    {"asinh", 1, Floats, Same, kLibraryCall, REAL(std::asinh(a)), nullptr},
    {"acosh", 1, Floats, Same, kLibraryCall, REAL(std::acosh(a)), nullptr},
    {"atanh", 1, Floats, Same, kLibraryCall, REAL(std::atanh(a)), nullptr},
    {"log1p", 1, Floats, Same, kLibraryCall, REAL(std::log1p(a)), nullptr},
    {"expm1", 1, Floats, Same, kLibraryCall, REAL(std::expm1(a)), nullptr},
    {"scale", 2, Floats, Same, kLibraryCall, REAL(a * std::exp2(std::floor(b))), nullptr},
    {"fma", 3, Floats, Same, 1, REAL(std::fma(a, b, c)), nullptr},
    {"mul_or_zero", 2, Floats, Same, 2, REAL(a == 0 ? 0 : a * b), nullptr},
    {"equal", 2, Any, Bool, 1, REAL(a == b ? 1 : 0), INTEGER(a == b)},
    {"less", 2, Any, Bool, 1, REAL(a < b ? 1 : 0), INTEGER(less(a, b, t))},
    {"less_equal", 2, Any, Bool, 1, REAL(a <= b ? 1 : 0), INTEGER(!less(b, a, t))},
    {"and", 2, Bits, Same, 1, nullptr, INTEGER((a & b))},
    {"or", 2, Bits, Same, 1, nullptr, INTEGER(a | b)},
    {"xor", 2, Bits, Same, 1, nullptr, INTEGER(a ^ b)},
    {"not", 1, Bits, Same, 1, nullptr, INTEGER(~a)},
    {"shift_left", 2, Bits, Same, 1, nullptr, INTEGER(Word(b) < 64 ? Word(a) << b : 0)},
    {"shift_right", 2, Bits, Same, 1, nullptr, shift_right},
    {"dot_mixed", 2, Words, Same, 1, nullptr, dot_bytes<std::uint8_t>},
    {"dot_signed", 2, Words, Same, 1, nullptr, dot_bytes<std::int8_t>},
    {"dot_small", 2, Words, Same, 1, nullptr, dot_bytes<std::uint8_t>},
    {"select", 3, Any, Same, 1, nullptr, nullptr},
    {"cast", 1, Any, Stated, 1, nullptr, nullptr},
    {"bitcast", 1, Numbers, Stated, 0, nullptr, nullptr},
});

#undef REAL
#undef INTEGER

bool accepts(ScalarOpInfo::Domain domain, DType dtype) {
  switch (domain) {
    case Numbers: return dtype != DType::Bool;
    case Floats: return is_float(dtype);
    case Bits: return !is_float(dtype);
    case Words: return dtype == DType::I32;
    case Any: break;
  }
  return true;
}

}  // namespace

const ScalarOpInfo& info(ScalarOp op) { return kScalarOps.at(static_cast<size_t>(op)); }

std::optional<ScalarOp> find_scalar_op(std::string_view name) {
  for (size_t i = 0; i < kScalarOps.size(); ++i) {
    if (kScalarOps[i].name == name) return static_cast<ScalarOp>(i);
  }
  return std::nullopt;
}

DType result_dtype(ScalarOp op, std::span<const DType> operands, DType stated) {
  const ScalarOpInfo& row = info(op);
  bool valid = std::ssize(operands) == row.arity;
  for (size_t i = 0; valid && i < operands.size(); ++i) {
    const bool is_condition = op == ScalarOp::Select && i == 0;
    valid = is_condition ? operands[i] == DType::Bool
                         : operands[i] == operands.back() && accepts(row.domain, operands[i]);
  }
  if (valid && op != ScalarOp::Select && op != ScalarOp::Bitcast)
    valid = !is_coded(operands[0]) && (op != ScalarOp::Cast || !is_coded(stated));
  if (valid && op == ScalarOp::Bitcast)
    valid = stated != DType::Bool && size_of(stated) == size_of(operands[0]);
  if (!valid) {
    const auto name = [](DType dtype) { return std::string(long_name(dtype)); };
    throw ModelError(fmt::format("{} cannot take operands of type {}", row.name, join(operands, name)));
  }
  if (row.result == Same) return operands.back();
  return row.result == Bool ? DType::Bool : stated;
}

Scalar evaluate(ScalarOp op, std::span<const Scalar> values, DType operand, DType result) {
  if (op == ScalarOp::Select) return values[values[0].integer != 0 ? 1 : 2];
  if (op == ScalarOp::Cast) return convert(values[0], operand, result);
  if (op == ScalarOp::Bitcast) {
    std::array<std::byte, 8> bits{};
    store_scalar(bits.data(), operand, values[0]);
    return load_scalar(bits.data(), result);
  }
  const ScalarOpInfo& row = info(op);
  const auto at = [&](size_t i) { return values[std::min(i, values.size() - 1)]; };
  if (!is_float(operand)) {
    return narrow(Scalar::of_integer(row.on_integers(at(0).integer, at(1).integer, operand)), result);
  }
  const double real = row.on_reals(at(0).real, at(1).real, at(2).real);
  return row.result == Bool ? Scalar::of_integer(real != 0 ? 1 : 0) : Scalar::of_real(real);
}

Scalar identity_of(ScalarOp op, DType dtype) {
  if (op == ScalarOp::Max) return lowest(dtype);
  if (op == ScalarOp::Min) return highest(dtype);
  SUPPLE_CHECK(op == ScalarOp::Add || op == ScalarOp::Mul, "only add, mul, min and max reduce");
  return convert(Scalar::of_integer(op == ScalarOp::Mul ? 1 : 0), DType::I64, dtype);
}

}  // namespace supple

#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "base/dtype.h"

namespace supple {

/// An operation on single values. Each is one row of the table in scalar_op.cpp, in this order.
enum class ScalarOp : std::uint8_t {
  Add,
  Sub,
  Mul,
  Div,  ///< Truncates integers.
  Rem,  ///< Has the dividend's sign, as in C.
  Min,  ///< Min and Max keep NaN.
  Max,
  Neg,
  Abs,
  Pow,
  Floor,
  Ceil,
  Round,  ///< Ties go to even.
  Sqrt,
  Exp,
  Log,
  Tanh,
  Erf,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Asinh,
  Acosh,
  Atanh,
  Log1p,
  Expm1,
  Scale,      ///< `a` times 2 to the power of `floor(b)`.
  MulAdd,     ///< `a * b + c`, with one rounding where the machine can.
  MulOrZero,  ///< `a * b`, but 0 wherever `a` is 0. Gradients use it, so that what has no part gives no NaN.
  Equal,
  Less,
  LessEqual,
  And,  ///< And, Or, Xor and Not are bitwise on integers.
  Or,
  Xor,
  Not,
  ShiftLeft,  ///< Shifts by the width or more move every bit out.
  ShiftRight,
  DotMixed,   ///< The sum of the products of four unsigned bytes of `a` and four signed bytes of `b`, each an
              ///< i32.
  DotSigned,  ///< The same with signed bytes in both.
  DotSmall,   ///< DotMixed where the bytes of `b` are at most `kSmallByte` in magnitude, which x86 does
              ///< faster.
  Select,
  Cast,
  Bitcast,
};

/// Two products of this and an unsigned byte fit in 16 bits.
constexpr int kSmallByte = 64;

constexpr bool is_byte_dot(ScalarOp op) { return op >= ScalarOp::DotMixed && op <= ScalarOp::DotSmall; }

struct ScalarOpInfo {
  enum class Domain : std::uint8_t { Any, Numbers, Floats, Bits, Words };
  enum class Result : std::uint8_t { Same, Bool, Stated };

  std::string_view name;
  int arity;
  Domain domain;
  Result result;
  /// Rough vector instructions for one evaluation, for decisions about recomputing.
  int cost;
  double (*on_reals)(double, double, double);
  std::int64_t (*on_integers)(std::int64_t, std::int64_t, DType);
};

const ScalarOpInfo& info(ScalarOp op);
std::optional<ScalarOp> find_scalar_op(std::string_view name);

/// The result's dtype. `stated` is the target of a cast. Throws ModelError if the operands do not suit the
/// op.
DType result_dtype(ScalarOp op, std::span<const DType> operands, DType stated);

/// Computes `op` on values of dtype `operand` (for Select, that of its two sides). Integers wrap; a float
/// result is left unrounded, except by a cast. Integer division by zero gives 0.
Scalar evaluate(ScalarOp op, std::span<const Scalar> values, DType operand, DType result);

/// The value that a reduction by `op` starts from.
Scalar identity_of(ScalarOp op, DType dtype);

}  // namespace supple

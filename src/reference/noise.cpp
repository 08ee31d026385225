#include "reference/noise.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>

namespace supple::reference {
namespace {

using enum ScalarOp;

/// The error of a function such as `exp`, in roundings. OpenCL's libraries are the least exact.
constexpr double kFunctionError = 6;
/// Longer sums are blocked.
constexpr std::int64_t kLongestRun = 4096;

/// With 16 bits, there is less room between rounding and a wrong result.
double magnified_unit(DType dtype) { return rounding_unit(dtype) * (is_half(dtype) ? 4 : 16); }

/// From -1 to 1, by SplitMix64's finaliser.
double scrambled(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return static_cast<double>(static_cast<std::int64_t>(bits ^ (bits >> 31))) * 0x1p-63;
}

constexpr std::uint64_t kStride = 0x9e3779b97f4a7c15;

double finite_sum(double exact, double error) { return std::isfinite(exact + error) ? exact + error : exact; }

}  // namespace

bool is_discontinuous(ScalarOp op, DType operand, DType result) {
  if (!is_float(operand)) return false;
  return !is_float(result) || op == Floor || op == Ceil || op == Round || op == Rem || op == Bitcast;
}

bool never_rounds(ScalarOp op) {
  return op == Min || op == Max || op == Neg || op == Abs || op == Floor || op == Ceil || op == Round ||
         op == Rem || op == Select || op == Bitcast;
}

bool rounds_correctly(ScalarOp op) {
  return never_rounds(op) || op == Add || op == Sub || op == Mul || op == Div || op == Sqrt || op == MulAdd ||
         op == MulOrZero || op == Cast;
}

double rounding_unit(DType dtype) {
  switch (dtype) {
    case DType::F16: return 0x1p-11;
    case DType::BF16: return 0x1p-8;
    case DType::F32: return 0x1p-24;
    default: return 0x1p-53;
  }
}

double underflow_of(DType dtype) {
  if (dtype == DType::F16) return 0x1p-24;
  return dtype == DType::F64 ? DBL_MIN : FLT_MIN;
}

double Noise::after(ScalarOp op, DType dtype, double exact) const {
  if (is_silent() || never_rounds(op) || exact == 0) return exact;
  const bool is_correct = rounds_correctly(op);
  const bool fits = dtype == DType::F64 ? op == Cast : narrow(Scalar::of_real(exact), dtype).real == exact;
  if (is_correct && fits) return exact;
  // A function of a 16-bit number is computed in float32.
  const double units = is_correct || is_half(dtype) ? 1 : kFunctionError;
  const double size = std::abs(exact);
  const double most = (size * units * magnified_unit(dtype)) + std::min(size, 2 * underflow_of(dtype));
  return finite_sum(exact, most * scrambled(std::bit_cast<std::uint64_t>(exact) + (seed_ * kStride)));
}

double Noise::after_sum(DType dtype, std::int64_t terms, double norm, double exact) {
  if (is_silent() || terms == 0) return exact;
  // Each addition rounds a partial sum, and those errors add up like a random walk.
  const double steps = 1 + (std::sqrt(static_cast<double>(std::min(terms, kLongestRun))) / 3);
  return finite_sum(exact, std::max(std::abs(exact), norm) * steps * magnified_unit(dtype) * draw());
}

double Noise::draw() { return is_silent() ? 0 : scrambled(state_ += kStride); }

}  // namespace supple::reference

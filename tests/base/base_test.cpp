#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "base/error.h"
#include "base/text.h"
#include "support/tensors.h"

namespace supple::test {
namespace {

using enum DType;
using Values = std::vector<double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

double rounded(double value, DType dtype) { return narrow(Scalar::of_real(value), dtype).real; }
int64_t truncated(double value, DType dtype) { return convert(Scalar::of_real(value), F64, dtype).integer; }
int64_t wrapped(int64_t value, DType dtype) { return convert(Scalar::of_integer(value), I64, dtype).integer; }

double decoded(std::uint16_t bits, DType dtype) {
  return load_scalar(reinterpret_cast<const std::byte*>(&bits), dtype).real;
}

TEST(DType, NamesReadBack) {
  for (int i = 0; i <= static_cast<int>(F64); ++i) {
    const auto dtype = static_cast<DType>(i);
    EXPECT_EQ(parse_dtype(short_name(dtype)), dtype);
    EXPECT_EQ(parse_dtype(long_name(dtype)), dtype);
  }
  EXPECT_EQ(parse_dtype("float"), std::nullopt);
}

TEST(DType, EveryHalfSurvivesALoadAndAStore) {
  for (const DType dtype : {F16, BF16}) {
    for (int bits = 0; bits <= UINT16_MAX; ++bits) {
      const double value = decoded(bits, dtype);
      std::uint16_t stored = 0;
      store_scalar(reinterpret_cast<std::byte*>(&stored), dtype, Scalar::of_real(value));
      ASSERT_TRUE(std::isnan(value) ? std::isnan(decoded(stored, dtype)) : stored == bits) << bits;
    }
  }
  EXPECT_EQ(decoded(0x3c00, F16), 1);
  EXPECT_EQ(decoded(0x0001, F16), 0x1p-24);
  EXPECT_EQ(decoded(0xc020, BF16), -2.5);
}

TEST(DType, HalvesRoundToNearestWithTiesToEven) {
  for (const DType dtype : {F16, BF16}) {
    for (int bits = 0; std::isfinite(decoded(bits + 1, dtype)); ++bits) {
      const double below = decoded(bits, dtype);
      const double above = decoded(bits + 1, dtype);
      const double tie = (below + above) / 2;
      ASSERT_EQ(rounded(tie, dtype), bits % 2 == 0 ? below : above);
      ASSERT_EQ(rounded(std::nextafter(tie, 0.0), dtype), below);
      ASSERT_EQ(rounded(-std::nextafter(tie, kInfinity), dtype), -above);
    }
  }
  EXPECT_EQ(rounded(65519.9, F16), 65504);
  EXPECT_EQ(rounded(65520, F16), kInfinity);
}

TEST(DType, FloatsTruncateAndSaturate) {
  EXPECT_EQ(truncated(-2.9, I32), -2);
  EXPECT_EQ(truncated(kNan, I64), 0);
  EXPECT_EQ(truncated(1e10, I32), INT32_MAX);
  EXPECT_EQ(truncated(-kInfinity, I64), INT64_MIN);
  EXPECT_EQ(truncated(3e9, U32), 3'000'000'000);
  EXPECT_EQ(truncated(300, U8), 44);
  EXPECT_EQ(truncated(1e30, U64), -1);
  EXPECT_EQ(truncated(0.25, Bool), 1);
  EXPECT_EQ(truncated(kNan, Bool), 1);
}

TEST(DType, IntegersWrap) {
  EXPECT_EQ(wrapped(200, I8), -56);
  EXPECT_EQ(wrapped(-1, U16), UINT16_MAX);
  EXPECT_EQ(wrapped(256, Bool), 1);
  EXPECT_EQ(lowest(I8).integer, INT8_MIN);
  EXPECT_EQ(highest(U32).integer, UINT32_MAX);
}

TEST(DType, LargeIntegersRoundOnce) {
  // Just above a tie in float32, by less than a double can hold.
  const int64_t value = (int64_t{1} << 60) + (int64_t{1} << 36) + 1;
  EXPECT_EQ(convert(Scalar::of_integer(value), I64, F32).real, 0x1p60 + 0x1p37);
  EXPECT_EQ(convert(Scalar::of_integer(-1), U64, F64).real, 0x1p64);
}

TEST(Tensor, ViewsBecomeDenseInRowMajorOrder) {
  for (const DType dtype : {U8, F16, F32, I64}) {
    const Tensor tensor = counting(dtype, {2, 3});
    EXPECT_EQ(values_of(tensor.view({3, 2}, {1, 3}).dense()), (Values{0, 3, 1, 4, 2, 5}));
    EXPECT_EQ(values_of(tensor.view({2, 3}, {3, -1}, 2).dense()), (Values{2, 1, 0, 5, 4, 3}));
    EXPECT_EQ(values_of(tensor.view({2, 2}, {0, 1}, 4).dense()), (Values{4, 5, 4, 5}));
    EXPECT_EQ(tensor.dense().data(), tensor.data());
  }
}

TEST(Tensor, ImpossibleSizesAreErrors) {
  EXPECT_THROW(Tensor(F32, {-1}), ModelError);
  EXPECT_THROW(Tensor(F32, {int64_t{1} << 40, int64_t{1} << 40}), ModelError);
  EXPECT_THROW(Tensor(F32, {int64_t{1} << 56}), DeviceError);
}

TEST(Text, QuotingKeepsUnicodeAndEscapesTheRest) {
  EXPECT_EQ(quote("größe"), "\"größe\"");
  EXPECT_EQ(quote("a\"b\\\n\xff"), R"("a\"b\\\x0a\xff")");
  EXPECT_EQ(quote("\xed\xa0\x80"), R"("\xed\xa0\x80")");
}

TEST(Text, FloatsAreShortAndLookLikeFloats) {
  EXPECT_EQ(float_text(2, true), "2.0");
  EXPECT_EQ(float_text(0.1F, true), "0.1");
  EXPECT_EQ(float_text(1e-30, false), "1e-30");
  EXPECT_EQ(float_text(-kInfinity, true), "-inf");
}

}  // namespace
}  // namespace supple::test

#include "kernel/kernel.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "base/error.h"
#include "kernel/expr_text.h"
#include "kernel/text.h"
#include "support/tensors.h"

namespace supple::test {
namespace {

using enum DType;

int64_t on_integers(ScalarOp op, int64_t a, int64_t b, DType dtype) {
  return evaluate(op, std::vector{Scalar::of_integer(a), Scalar::of_integer(b)}, dtype, dtype).integer;
}

TEST(ScalarOp, TheTableIsInTheOrderOfTheEnum) {
  for (int i = 0; i <= static_cast<int>(ScalarOp::Bitcast); ++i) {
    EXPECT_EQ(find_scalar_op(info(static_cast<ScalarOp>(i)).name), static_cast<ScalarOp>(i));
  }
  EXPECT_EQ(info(ScalarOp::MulAdd).name, "fma");
  EXPECT_EQ(info(ScalarOp::Bitcast).name, "bitcast");
}

TEST(ScalarOp, IntegersHaveNoUndefinedCases) {
  EXPECT_EQ(on_integers(ScalarOp::Div, -7, 2, I32), -3);
  EXPECT_EQ(on_integers(ScalarOp::Rem, -7, 2, I32), -1);
  EXPECT_EQ(on_integers(ScalarOp::Div, 1, 0, I32), 0);
  EXPECT_EQ(on_integers(ScalarOp::Div, INT64_MIN, -1, I64), INT64_MIN);
  EXPECT_EQ(on_integers(ScalarOp::Add, 127, 1, I8), -128);
  EXPECT_EQ(on_integers(ScalarOp::Max, -1, 1, U64), -1);
  EXPECT_EQ(on_integers(ScalarOp::ShiftLeft, 1, 64, I64), 0);
  EXPECT_EQ(on_integers(ScalarOp::ShiftRight, -8, 100, I16), -1);
}

TEST(ScalarOp, MinAndMaxKeepNan) {
  for (const ScalarOp op : {ScalarOp::Min, ScalarOp::Max}) {
    EXPECT_TRUE(
        std::isnan(evaluate(op, std::vector{Scalar::of_real(NAN), Scalar::of_real(1)}, F32, F32).real));
    EXPECT_TRUE(
        std::isnan(evaluate(op, std::vector{Scalar::of_real(1), Scalar::of_real(NAN)}, F32, F32).real));
  }
}

TEST(Expr, LiteralsAndBoundsFold) {
  const Symbol n = Symbol::size("n");
  const Symbol i = Symbol::index("i", n);
  const Expr x = read("x", F32, {i});
  EXPECT_EQ(to_text(literal(1.5, F32) * literal(2.0, F32)), "3.0");
  EXPECT_EQ(to_text(guard(in_range(i, n), x, literal(0.0, F32))), "x[i]");
  const Expr shifted = guard(in_range(i + 1, n), read("x", F32, {i + 1}), literal(0.0, F32));
  EXPECT_EQ(to_text(shifted), "select(i + 1 < n, x[i + 1], 0.0)");
  EXPECT_EQ(to_text(substitute(shifted, {{i, 3}, {n, 4}})), "0.0");
  EXPECT_THROW(x + Expr(i), ModelError);
}

TEST(ExprText, SharingKeepsTheTextLinear) {
  Expr value = read("x", F32, {});
  for (int i = 0; i < 3; ++i) value = value * value;
  EXPECT_EQ(to_text(value), "let $0 = x[] * x[], $1 = $0 * $0 in $1 * $1");
  for (int i = 0; i < 200; ++i) value = value + value;
  EXPECT_LT(to_text(value).size(), 5000);
}

TEST(ExprText, PrintsTheLoopKinds) {
  const Expr mask({.kind = ExprKind::Variable, .dtype = Bool, .lanes = 4, .name = "tail"});
  const Expr load(
      {.kind = ExprKind::Load, .dtype = I64, .lanes = 4, .operands = {Dim(8), mask}, .dim = 2, .name = "x"});
  const Expr ramp({.kind = ExprKind::Ramp, .lanes = 4});
  const Expr shuffle(
      {.kind = ExprKind::Shuffle, .lanes = 2, .operands = {load, ramp + Dim(1)}, .picks = {0, 5}});
  EXPECT_EQ(to_text(Expr({.kind = ExprKind::Across, .operands = {shuffle}, .op = ScalarOp::Max})),
            "across<max>(shuffle<0, 5>(x[8, 4 lanes, stride 2, mask tail], ramp<4> + splat<4>(1)))");
}

bool same_tree(const Expr& a, const Expr& b) {
  return a->kind == b->kind && a->dtype == b->dtype && a->op == b->op && a->name == b->name &&
         a->value.integer == b->value.integer && std::ranges::equal(a->operands, b->operands, same_tree);
}

/// A well-typed random expression of type f32, i32 or bool.
Expr random_expr(std::mt19937_64& random, DType dtype, int depth) {
  using enum ScalarOp;
  const auto part = [&](DType type) { return random_expr(random, type, depth - 1); };
  const auto one_of = [&](const std::vector<ScalarOp>& ops) { return ops[random() % ops.size()]; };
  const DType number = random() % 2 == 0 ? F32 : I32;
  if (depth == 0 && random() % 4 == 0) return literal((static_cast<double>(random() % 8) - 4.5) * 3, dtype);
  if (depth == 0) return read(std::string(short_name(dtype)), dtype, {});
  switch (random() % 8) {
    case 0: return operation(dtype == Bool ? Not : Neg, {part(dtype)});
    case 1: return cast(part(number), dtype);
    case 2: return operation(Select, {read("bool", Bool, {}), part(dtype), part(dtype)});
    case 3: return guard(read("bool", Bool, {}), part(dtype), part(dtype));
    default: break;
  }
  if (dtype != Bool) return operation(one_of({Add, Sub, Mul, Div, Min}), {part(dtype), part(dtype)});
  if (random() % 2 == 0) return operation(one_of({Equal, Less, LessEqual}), {part(number), part(number)});
  return operation(one_of({And, Or, Xor, Equal}), {part(Bool), part(Bool)});
}

TEST(KernelText, RandomExpressionsReadBackAsTheSameTree) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    const Kernel kernel{.name = "random",
                        .inputs = {{"f32", {F32, {}}}, {"i32", {I32, {}}}, {"bool", {Bool, {}}}},
                        .outputs = {{"y", {F32, {}}}},
                        .temporaries = {},
                        .statements = {{"y", {}, random_expr(random, F32, 4)}},
                        .failures = {}};
    const std::string text = to_text(kernel);
    ASSERT_TRUE(same_tree(parse_kernel(text).statements[0].value, kernel.statements[0].value)) << text;
  }
}

constexpr std::string_view kEverything = R"(size n <= 512, shift >= -inf
def "odd name"(x: f32[n, 4], at: i64[n], "let it be": u64[]) -> (y: f32[n], where: f16[(n + 1) / 2]) {
  temporary top: f32[n]
  failure 0: "index ", " is beyond \"x\""
  top[i] max= blend(x[i, k] < -inf, nan, x[i, k] * 1e-06)  where i in 0..n, k in 0..4
  for t in 0..n {
    let $0 = at[t] + (shift + t)
    let $1 = top[check(0 <= $0 && $0 < n, $0, 0, $0)]
    y[t] = select(0 < t, y[t - 1], 0.0) + $1 / f32(div(at[t], 2)) * $1
  }
  where[j] = f16(f64(0.1) * bitcast<f64>(and("let it be"[], u64(18446744073709551615))))  where j in 0..(n + 1) / 2
}
)";

TEST(KernelText, EveryConstructSurvivesARoundTrip) {
  const Kernel kernel = parse_kernel(kEverything);
  EXPECT_EQ(to_text(kernel), kEverything);
  ASSERT_EQ(kernel.statements.size(), 3);
  const Statement& reduction = kernel.statements[0];
  EXPECT_EQ(reduction.reduction, ScalarOp::Max);
  EXPECT_EQ(to_string(extents_of(reduction.indices)) + to_string(extents_of(reduction.reduced)), "[n][4]");
  EXPECT_EQ(reduction.value->op, ScalarOp::Select);
  EXPECT_EQ(kernel.statements[1].value->operands[0]->kind, ExprKind::Guard);
  EXPECT_EQ(kernel.statements[1].ordered.size(), 1);
}

TEST(KernelText, SymbolsWithOneNameStayApart) {
  const Symbol rows = Symbol::size("n");
  const Symbol columns = Symbol::size("n");
  const Symbol i = Symbol::index("n", rows);
  const Symbol k = Symbol::index("n", columns);
  const Kernel kernel{.name = "sums",
                      .inputs = {{"x", {F32, {rows, columns}}}},
                      .outputs = {{"y", {F32, {rows}}}},
                      .temporaries = {},
                      .statements = {{"y", {i}, read("x", F32, {i, k}), {i}, {}, ScalarOp::Add, {k}}},
                      .failures = {}};
  const std::string text = to_text(kernel);
  EXPECT_EQ(text,
            "def sums(x: f32[n, n_2]) -> (y: f32[n]) {\n"
            "  y[n_3] += x[n_3, n_4]  where n_3 in 0..n, n_4 in 0..n_2\n"
            "}\n");
  EXPECT_EQ(to_text(parse_kernel(text)), text);
}

TEST(KernelText, ErrorsGiveThePlace) {
  const auto error_in = [](const std::string& line) {
    return message_of<ModelError>(
        [&] { parse_kernel("def f(x: f32[n]) -> (y: f32[n]) {\n" + line + "\n}"); });
  };
  EXPECT_EQ(error_in("y[0] = x[0, 0]"),
            "line 2, column 8: \"x\" has rank 1, so it cannot take 2 subscripts\n"
            "  y[0] = x[0, 0]\n"
            "         ^");
  EXPECT_EQ(error_in("\tx[0] = 1.0"),
            "line 2, column 2: cannot write to the input \"x\"\n   x[0] = 1.0\n   ^");
  EXPECT_EQ(error_in("y[0] = 1.0 \xC3\x97 2.0"),
            "line 2, column 12: unexpected character \"\xC3\x97\"\n  y[0] = 1.0 ? 2.0\n             ^");
}

TEST(KernelText, TextThatIsCutShortIsAnError) {
  for (size_t length = 0; length < kEverything.size() - 1; ++length) {
    ASSERT_THROW(parse_kernel(kEverything.substr(0, length)), ModelError) << length;
  }
}

}  // namespace
}  // namespace supple::test

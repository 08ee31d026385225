#include "graph/graph.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "base/error.h"
#include "graph/lowering.h"
#include "graph/reshaping.h"
#include "graph/symbolic.h"
#include "graph/text.h"
#include "kernel/text.h"
#include "support/tensors.h"

namespace supple::test {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)

constexpr std::string_view kEveryPrimitive = R"(size n <= 64, m, found >= -inf
require n - 2 >= 0 else "there are only ", n, " rows"
x = input(f32[n, 4])
%1 = input(i64[m], label="token ids")
w = input(f32[4, 4], parameter=true)
source "node \"first\""
%3 = dot(x, w) : f32[n, 4]
%4 = constant(f32[1, 4]{0.1, -inf, nan, 1e+30})
%5 = broadcast(%4, [n, 4]) : f32[n, 4]
%6 = add(%3, %5) : f32[n, 4]
source ""
%7 = cast(%6, dtype=f16) : f16[n, 4]
%8 = reduce(%6, op=max, axes=[1]) : f32[n, 1]
%9 = scan(%6, op=add, axis=0) : f32[n, 4]
%10 = transpose(%9, [1, 0]) : f32[4, n]
%11 = reshape(%10, [1, 2 * n, 2]) : f32[1, 2 * n, 2]
%12 = slice(x, starts=[n - 1, 0], steps=[-1, 2], shape=[2, 2]) : f32[2, 2]
%13 = constant(f32[]{0.0})
%14 = pad(x, %13, before=[1, 0], after=[m, -1]) : f32[n + m + 1, 3]
%15 = concat(x, w, axis=0) : f32[n + 4, 4]
%16 = gather(x, %1, axis=0) : f32[m, 4]
%17 = scatter(x, %16, %1, axis=0, op=none) : f32[n, 4]
%18 = pack(%11, width=8) : f32[1, 1, 2 * n, 8]
%19 = reshape(w, [1, 2, 2, 4]) : f32[1, 2, 2, 4]
%20 = conv(%11, %19, strides=[2], dilations=[1], before=[1], sizes=[n]) : f32[1, n, 1, 4]
%21 = window_reduce(%1, op=min, window=[3], strides=[2], dilations=[1], before=[1], shape=[(m + 1) / 2]) : i64[(m + 1) / 2]
%22 = reduce(%1, op=add, axes=[0]) : i64[1]
%23 = read_size(%22, size=found) : i64[1]
%24 = iota([max(found, 0)]) : i64[max(found, 0)]
%25 = sizes(shape=[2], values=[n, broadcast(n, m)]) : i64[2]
%26 = div(%24, %24) : i64[max(found, 0)]
output "new x" = %17 takes_over x
output count = %24
)";

TEST(GraphText, EveryPrimitiveSurvivesARoundTrip) {
  const auto graph = parse_graph(kEveryPrimitive);
  EXPECT_NO_THROW(verify(*graph));
  EXPECT_EQ(to_text(*graph), kEveryPrimitive);
  EXPECT_EQ(graph->outputs()[0].takes_over, 0);
  EXPECT_EQ(graph->nodes()[3].source, "node \"first\"");
}

TEST(GraphText, TheKernelOfEveryPrimitiveSurvivesARoundTrip) {
  const auto graph = parse_graph(kEveryPrimitive);
  for (const Node& node : graph->nodes()) {
    if (node.primitive->role() == Role::Stored) continue;
    // The first trip may reorder the terms of a subscript, since it makes the indices anew.
    const std::string text = to_text(parse_kernel(to_text(kernel_of(Value(&node)))));
    EXPECT_EQ(to_text(parse_kernel(text)), text);
    EXPECT_EQ(text.size(), to_text(kernel_of(Value(&node))).size()) << text;
  }
}

TEST(GraphText, ShorthandsExpand) {
  const auto graph = parse_graph(R"(
    # Sizes are declared where they first appear.
    size = input(f32[n, 2])
    other = input(f32[m, 2])
    require n <= 8
    ones = constant(f32[1, 2]{1})
    sum = add(size, other)
    total = reduce(sum, add, [0])
    output total
  )");
  EXPECT_EQ(to_text(*graph), R"(size n, m
require -n + 8 >= 0 else "", n, " <= 8 does not hold"
require n - m == 0 else "the shapes [", n, ", 2] and [", m, ", 2] must be equal"
size = input(f32[n, 2])
other = input(f32[m, 2])
%2 = constant(f32[1, 2]{1.0, 1.0})
%3 = add(size, other) : f32[n, 2]
%4 = reduce(%3, op=add, axes=[0]) : f32[1, 2]
output total = %4
)");
}

TEST(GraphText, SymbolsWithOneNameStayApart) {
  Graph graph;
  graph.add(Input("x", DType::F32, {Symbol::size("?"), Symbol::size("?")}, false));
  const std::string text = to_text(graph);
  EXPECT_EQ(text, "size \"?\", \"?_2\"\nx = input(f32[\"?\", \"?_2\"])\n");
  EXPECT_EQ(to_text(*parse_graph(text)), text);
}

TEST(GraphText, ErrorsGiveThePlace) {
  const auto error_in = [](const std::string& line) {
    return message_of<ModelError>([&] { parse_graph("x = input(f32[n, 3])\n" + line); });
  };
  EXPECT_EQ(error_in("y = exp(z)"), "line 2, column 9: unknown value \"z\"");
  EXPECT_EQ(error_in("y = softmax(x)"), "line 2, column 5: unknown operation \"softmax\"");
  EXPECT_EQ(error_in("y = reshape(x, [k])"), "line 2, column 17: unknown size \"k\"");
  EXPECT_EQ(error_in("y = scan(x, axes=[0])"), "line 2, column 13: unknown attribute \"axes\"");
  EXPECT_EQ(error_in("y = scan(x, axis=2)"), "line 2, column 5: axis 2 is out of range for rank 2");
  EXPECT_EQ(error_in("y = exp(x) : f32[n]"), "line 2, column 14: the type is f32[n, 3], not f32[n]");
  EXPECT_EQ(error_in("x = exp(x)"), "line 2, column 1: \"x\" is defined twice");
  EXPECT_EQ(error_in("y = constant(u8[]{256})"),
            "line 2, column 19: expected a value of type u8, not \"256\"");
  EXPECT_EQ(error_in(to_text(*parse_graph("c = constant(f32[3]{1})"), 2)),
            "line 2, column 15: the elements of this constant were left out");
}

TEST(Graph, RewritingDropsDeadCodeAndMergesEqualNodes) {
  const auto graph = parse_graph(R"(
    x = input(f32[n])
    dead = log(x)
    a = exp(x)
    same = reshape(x, [n])
    b = exp(same)
    y = add(a, b)
    output y
  )");
  const auto drop_reshapes = [](Graph& /*into*/, Value old, const std::vector<Value>& operands) {
    return old.as<Reshape>() != nullptr ? operands[0] : Value();
  };
  EXPECT_EQ(to_text(*rewrite(*graph, drop_reshapes)),
            "size n\nx = input(f32[n])\n%1 = exp(x) : f32[n]\n%2 = add(%1, %1) : f32[n]\noutput y = %2\n");
}

TEST(Graph, TheVerifierFindsDamage) {
  const auto complaint = [](const std::function<void(Graph&, Node&)>& damage) {
    const auto graph = parse_graph("x = input(f32[n])\ny = exp(x)\noutput y");
    damage(*graph, const_cast<Node&>(graph->nodes()[1]));
    return message_of<InternalError>([&] { verify(*graph); });
  };
  const auto mentions = [](const std::string& text, std::string_view part) {
    return text.find(part) != std::string::npos;
  };
  EXPECT_PRED2(mentions, complaint([](Graph&, Node&) {}), "nothing was thrown");
  EXPECT_PRED2(mentions, complaint([](Graph&, Node& node) { node.type.shape = {3}; }), "f32[3], not f32[n]");
  EXPECT_PRED2(mentions, complaint([](Graph&, Node& node) { node.operands = {Value(&node)}; }),
               "not before it");
  EXPECT_PRED2(mentions, complaint([](Graph&, Node& node) { node.operands.clear(); }),
               "cannot take operands");
  EXPECT_PRED2(mentions, complaint([](Graph& graph, Node&) { graph.add(Iota({Symbol::size("k")})); }),
               "a size that nothing defines");
}

/// The factors in their order, multiplied together in random runs, with axes of size 1 among them.
Shape regroup(const Shape& factors, std::mt19937_64& random) {
  Shape shape;
  for (const Dim& factor : factors) {
    if (random() % 5 == 0) shape.emplace_back(1);
    if (shape.empty() || random() % 2 == 0) shape.emplace_back(1);
    shape.back() = shape.back() * factor;
  }
  return shape;
}

TEST(Reshaping, SubscriptsNameTheSameElement) {
  std::mt19937_64 random(1);
  const Symbol n = Symbol::size("n");
  const Symbol m = Symbol::size("m");
  const Shape choices = {n, m, n + 1, floor_div(m + 1, 2), 2, 3, 4};
  for (int trial = 0; trial < 1000; ++trial) {
    Shape factors(random() % 5);
    for (Dim& factor : factors) factor = choices[random() % choices.size()];
    const Shape from = regroup(factors, random);
    if (trial % 2 == 0 && !factors.empty()) std::swap(factors.front(), factors[random() % factors.size()]);
    const Shape to = regroup(factors, random);
    std::vector<Symbol> indices;
    const std::vector<Dim> at = make_indices(from, indices, "i");
    const std::vector<Dim> result = reshape_subscripts(at, from, to);
    SCOPED_TRACE(to_string(from) + " to " + to_string(to) + " at " + to_string(result));
    ASSERT_EQ(result.size(), to.size());

    for (int sample = 0; sample < 8; ++sample) {
      DimMap<Dim> point = {{n, 1 + random() % 4}, {m, 1 + random() % 4}};
      const auto value = [&](const Dim& dim) { return substitute(dim, point).constant_term(); };
      for (const Symbol& index : indices)
        point[index] = static_cast<int64_t>(random() % value(index.extent()));
      ASSERT_EQ(value(flatten(result, to)), value(flatten(at, from)));
      for (size_t axis = 0; axis < to.size(); ++axis) {
        ASSERT_TRUE(value(result[axis]) >= 0 && value(result[axis]) < value(to[axis]));
      }
    }
  }
}

TEST(Reshaping, AxesThatAreKeptNeedNoDivision) {
  const Shape from = {Symbol::size("batch"), Symbol::size("length"), 12, 64};
  std::vector<Symbol> indices;
  const std::vector<Dim> at = make_indices(from, indices, "i");
  EXPECT_EQ(to_string(reshape_subscripts(at, from, {from[0], from[1], 768})), "[i0, i1, 64 * i2 + i3]");
}

std::string symbolic_value(const std::string& lines) {
  const auto graph = parse_graph(R"(
    x = input(f32[n, m])
    data = input(i64[2])
    shape = sizes([2], [n, m])
    twos = constant(i64[2]{2})
  )" + lines + "\noutput y");
  const auto elements = SymbolicEvaluator().elements(graph->outputs()[0].value);
  return elements ? to_string(*elements) : "unknown";
}

TEST(SymbolicEvaluator, ShapeArithmeticBecomesSizes) {
  EXPECT_EQ(symbolic_value("y = reduce(shape, mul, [0])"), "[n * m]");
  EXPECT_EQ(symbolic_value("y = div(shape, twos)"), "[n / 2, m / 2]");
  EXPECT_EQ(symbolic_value("y = scan(shape, add, 0)"), "[n, n + m]");
  EXPECT_EQ(symbolic_value("y = concat(twos, shape, 0)"), "[2, 2, n, m]");
  EXPECT_EQ(symbolic_value("last = constant(i64[]{-1})\ny = gather(shape, last, 0)"), "[m]");
  EXPECT_EQ(
      symbolic_value("free = constant(i64[2]{-1})\nis = equal(shape, free)\ny = select(is, twos, shape)"),
      "[n, m]");
}

TEST(SymbolicEvaluator, DivisionTruncatesAsTheKernelWould) {
  EXPECT_EQ(symbolic_value("minus = neg(shape)\ny = div(minus, twos)"), "[-(n / 2), -(m / 2)]");
  EXPECT_EQ(symbolic_value("odd = constant(i64[2]{-7, 7})\ny = div(odd, twos)"), "[-3, 3]");
}

TEST(SymbolicEvaluator, LeavesWhatMayWrapToAKernel) {
  const std::string scaled = R"(
    narrow = cast(shape, dtype=i32)
    factor = constant(i32[2]{150528})
    scaled = mul(narrow, factor)
  )";
  EXPECT_EQ(symbolic_value(scaled + "by = constant(i32[2]{3})\ny = div(scaled, by)"),
            "[50176 * n, 50176 * m]");
  EXPECT_EQ(symbolic_value(scaled + "by = constant(i32[2]{1000})\ny = rem(scaled, by)"), "unknown");
  EXPECT_EQ(symbolic_value(scaled + "by = constant(i32[2]{4096})\ny = mul(scaled, by)"), "unknown");
  EXPECT_EQ(
      symbolic_value("a = mul(shape, shape)\nb = mul(a, a)\nc = mul(b, b)\nd = mul(c, c)\ny = mul(d, d)"),
      "unknown");
}

TEST(SymbolicEvaluator, GivesUpRatherThanGuess) {
  EXPECT_EQ(symbolic_value("y = add(shape, data)"), "unknown");
  EXPECT_EQ(symbolic_value("y = div(twos, shape)"), "unknown");
  EXPECT_EQ(symbolic_value("y = cast(shape, dtype=u8)"), "unknown");
  EXPECT_EQ(symbolic_value("y = gather(shape, twos, 0)"), "unknown");
}

}  // namespace
}  // namespace supple::test

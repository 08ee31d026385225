// Every row goes down every tree at once, a level at a time. A leaf leads to itself.
#include "ops/trees.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/limits.h"
#include "ops/control.h"
#include "ops/indexing.h"
#include "ops/math.h"
#include "ops/movement.h"

namespace supple::ops {
namespace {

constexpr int64_t kOutcomes = 4;

/// The most branches on any path from a root. It takes nodes away from the top, so a cycle stays behind.
int64_t depth_of(const Forest& forest) {
  const auto is_node = [&](int64_t number) { return number >= 0 && number < std::ssize(forest.nodes); };
  expect(std::ranges::all_of(forest.roots, is_node), "a root is no node");
  Integers parents(forest.nodes.size());
  for (const Forest::Node& node : forest.nodes) {
    if (!node.next) continue;
    expect(std::ranges::all_of(*node.next, is_node), "a branch leads to no node");
    for (const int64_t child : *node.next) ++parents[child];
  }
  Integers level;
  for (int64_t number = 0; number < std::ssize(parents); ++number) {
    if (parents[number] == 0) level.push_back(number);
  }
  int64_t depth = -1;
  for (; !level.empty(); ++depth) {
    for (const int64_t number : std::exchange(level, {})) {
      if (!forest.nodes[number].next) continue;
      for (const int64_t child : *forest.nodes[number].next) {
        if (--parents[child] == 0) level.push_back(child);
      }
    }
  }
  expect(std::ranges::count(parents, 0) == std::ssize(parents), "the trees have a cycle");
  return depth;
}

/// A constant with `columns` elements for each node, from `element(node, its number, column)`.
template <typename Element>
Value table(Graph& graph, const Forest& forest, DType dtype, int64_t columns, Element element) {
  Tensor tensor(dtype, {std::ssize(forest.nodes), columns});
  for (int64_t i = 0; i < tensor.count(); ++i) {
    const auto number = static_cast<double>(element(forest.nodes[i / columns], i / columns, i % columns));
    tensor.set(i, convert(Scalar::of_real(number), DType::F64, dtype));
  }
  return constant(graph, tensor);
}

/// [rows, trees]: the leaf that each row reaches in each tree.
Value find_leaves(Value x, const Forest& forest) {
  using Node = Forest::Node;
  Graph& graph = x.graph();
  const int64_t depth = depth_of(forest);
  const auto list = [&](DType dtype, int64_t columns, auto element) {
    return reshape(table(graph, forest, dtype, columns, element), {std::ssize(forest.nodes) * columns});
  };
  const Value features = list(DType::I32, 1, [](const Node& node, int64_t, int64_t) { return node.feature; });
  const Value thresholds =
      list(x.dtype(), 1, [](const Node& node, int64_t, int64_t) { return node.threshold; });
  const Value children = list(DType::I32, kOutcomes, [](const Node& node, int64_t number, int64_t outcome) {
    return node.next ? (*node.next)[outcome] : number;
  });
  const Value roots =
      cast(sizes(graph, {std::ssize(forest.roots)}, {forest.roots.begin(), forest.roots.end()}), DType::I32);
  const auto descend = [&](Region& region, const Dim& /*level*/, const std::vector<Value>& carried) {
    const auto at = [&](Value values, Value places) { return gather(region.capture(values), places, 0); };
    const Value node = carried[0];
    const Value value = gather_elements(region.capture(x), at(features, node), 1);
    const Value threshold = at(thresholds, node);
    const Value ordered =
        where(less(value, threshold), 0, where(equal(value, threshold), scalar_like(node, 1), 2));
    return Step{{at(children, node * kOutcomes + where(is_nan(value), 3, ordered))}};
  };
  return repeat(graph, depth, {broadcast_to(roots, {x.size(0), roots.size(0)})}, descend)[0];
}

}  // namespace

Value forest_scores(Value x, const Forest& forest, ScalarOp combine) {
  using Node = Forest::Node;
  Graph& graph = x.graph();
  expect_rank(x, "the input", 2, 2);
  expect(forest.targets > 0 && forest.targets < INT32_MAX, "there must be from 1 to 2^31 - 2 targets");
  int64_t most_votes = 1;
  int64_t votes = 0;
  for (const Node& node : forest.nodes) {
    expect(node.feature >= 0 && node.feature < INT32_MAX, "a feature's number is out of range");
    for (const Forest::Vote& vote : node.votes)
      expect(vote.target >= 0 && vote.target < forest.targets, "a vote is for no target");
    most_votes = std::max(most_votes, std::ssize(node.votes));
    votes += std::ssize(node.votes);
  }
  constexpr int64_t kMostPadding = 64;
  if (most_votes * std::ssize(forest.nodes) > limits::kFoldedSteps + (kMostPadding * votes))
    throw UnsupportedError("trees in which a few leaves have nearly all the votes are not supported");

  const Value leaves = find_leaves(x, forest);
  const auto of_leaves = [&](DType dtype, auto element) {
    return flatten_at(gather(table(graph, forest, dtype, most_votes, element), leaves, 0), 1);
  };
  // A leaf with fewer votes than others gives the rest to a spare target.
  const Value targets = of_leaves(DType::I32, [&](const Node& node, int64_t, int64_t vote) {
    return vote < std::ssize(node.votes) ? node.votes[vote].target : forest.targets;
  });
  const Value weights = of_leaves(x.dtype(), [](const Node& node, int64_t, int64_t vote) {
    return vote < std::ssize(node.votes) ? node.votes[vote].weight : 0;
  });
  const double extreme = combine == ScalarOp::Min ? INFINITY : -INFINITY;
  const Value start = scalar_like(x, combine == ScalarOp::Add ? 0 : extreme);
  const Value all =
      scatter_elements(broadcast_to(start, {x.size(0), forest.targets + 1}), targets, weights, 1, combine);
  const Value scores = narrow(all, 1, 0, forest.targets);
  return combine == ScalarOp::Add ? scores : where(equal(scores, start), 0, scores);
}

}  // namespace supple::ops

// The regressors and classifiers of classical machine learning: linear models, and ensembles of trees.
#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/text.h"
#include "onnx/operators/features.h"
#include "ops/activations.h"
#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/reductions.h"
#include "ops/trees.h"

namespace supple::onnx {
namespace {

using ops::Forest;
using Reals = std::vector<double>;

// Both are in the order of TreeEnsemble's numbers.
constexpr auto kTransforms =
    std::to_array<std::string_view>({"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
constexpr auto kAggregates = std::to_array<std::string_view>({"AVERAGE", "SUM", "MIN", "MAX"});

struct Comparison {
  std::string_view name;
  /// Whether it holds for a feature that is below the threshold, equal to it, above it, or NaN.
  std::array<bool, 4> holds;
};
constexpr auto kComparisons = std::to_array<Comparison>({
    {"BRANCH_LEQ", {true, true, false, false}},
    {"BRANCH_LT", {true, false, false, false}},
    {"BRANCH_GTE", {false, true, true, false}},
    {"BRANCH_GT", {false, false, true, false}},
    {"BRANCH_EQ", {false, true, false, false}},
    {"BRANCH_NEQ", {true, false, true, true}},
});
constexpr int64_t kEqual = 4;
constexpr int64_t kMember = 6;

std::array<int64_t, 4> branches(const Comparison& test, bool missing_is_true, int64_t if_true,
                                int64_t if_false) {
  const auto next = [&](bool holds) { return holds ? if_true : if_false; };
  return {next(test.holds[0]), next(test.holds[1]), next(test.holds[2]),
          next(test.holds[3] || missing_is_true)};
}

std::string_view numbered(NodeReader& node, std::string_view name, std::span<const std::string_view> names,
                          int64_t fallback) {
  const int64_t number = node.integer(name, fallback);
  expect(number >= 0 && number < std::ssize(names), fmt::format("{} cannot be {}", name, number));
  return names[number];
}

Reals reals_of(const Tensor& tensor) {
  Reals reals;
  for (int64_t i = 0; i < tensor.count(); ++i)
    reals.push_back(convert(tensor.at(i), tensor.dtype(), DType::F64).real);
  return reals;
}

/// A list of floats, which may be a tensor under a longer name. It is empty if it is absent.
Reals read_reals(NodeReader& node, const std::string& name) {
  if (node.has(name + "_as_tensor")) return reals_of(node.tensor(name + "_as_tensor"));
  return node.has(name) ? reals_of(node.reals(name)) : Reals();
}

void expect_count(size_t found, size_t wanted, std::string_view name) {
  expect(found == wanted, fmt::format("{} must have {} items, not {}", name, wanted, found));
}

Integers read_column(NodeReader& node, std::string_view name, size_t count, bool is_optional = false) {
  Integers items = node.integers(name, is_optional ? std::optional(Integers()) : std::nullopt);
  if (is_optional && items.empty()) items.resize(count);
  expect_count(items.size(), count, name);
  return items;
}

/// The input as a matrix of float32, or of float64 if it is that.
Value read_rows(NodeReader& node) {
  const Value x = node.input(0);
  ops::expect_rank(x, "the input", 1, 2);
  return ops::cast(x.rank() == 1 ? ops::unsqueeze(x, {0}) : x,
                   x.dtype() == DType::F64 ? DType::F64 : DType::F32);
}

Value plus(Value scores, const Reals& offsets, std::string_view name) {
  if (offsets.empty()) return scores;
  expect_count(offsets.size(), scores.size(1).constant_term(), name);
  Tensor tensor(DType::F64, {std::ssize(offsets)});
  for (int64_t i = 0; i < tensor.count(); ++i) tensor.set(i, Scalar::of_real(offsets[i]));
  return scores + ops::cast(ops::constant(scores.graph(), tensor), scores.dtype());
}

Value transformed(Value scores, std::string_view transform) {
  if (transform == "NONE") return scores;
  if (transform == "LOGISTIC") return ops::sigmoid(scores);
  if (transform == "SOFTMAX") return ops::softmax(scores, {1});
  throw UnsupportedError(fmt::format("post_transform={} is not supported", quote(transform)));
}

Value aggregated(Value x, const Forest& forest, std::string_view aggregate) {
  expect(std::ranges::count(kAggregates, aggregate) != 0, "aggregate_function cannot be " + quote(aggregate));
  if (aggregate == "MIN" || aggregate == "MAX")
    return ops::forest_scores(x, forest, aggregate == "MIN" ? ScalarOp::Min : ScalarOp::Max);
  const Value sums = ops::forest_scores(x, forest, ScalarOp::Add);
  return aggregate == "SUM" ? sums : sums / static_cast<double>(forest.roots.size());
}

/// The older form, which names each node by its tree and a number. `prefix` starts the names of the votes.
Forest read_named_forest(NodeReader& node, const std::string& prefix, int64_t targets) {
  node.ignore({"nodes_hitrates", "nodes_hitrates_as_tensor"});
  const std::vector<std::string_view> modes = node.texts("nodes_modes");
  const size_t count = modes.size();
  const Integers trees = read_column(node, "nodes_treeids", count);
  const Integers numbers = read_column(node, "nodes_nodeids", count);
  const Integers features = read_column(node, "nodes_featureids", count);
  const Integers if_true = read_column(node, "nodes_truenodeids", count);
  const Integers if_false = read_column(node, "nodes_falsenodeids", count);
  const Integers missing = read_column(node, "nodes_missing_value_tracks_true", count, true);
  const Reals thresholds = read_reals(node, "nodes_values");
  expect_count(thresholds.size(), count, "nodes_values");

  Forest forest{std::vector<Forest::Node>(count), {}, targets};
  std::map<std::pair<int64_t, int64_t>, int64_t> places;
  std::set<int64_t> rooted;
  for (int64_t i = 0; i < std::ssize(modes); ++i) {
    expect(places.emplace(std::pair(trees[i], numbers[i]), i).second, "a tree has two nodes of one number");
    if (rooted.insert(trees[i]).second) forest.roots.push_back(i);
  }
  const auto place = [&](int64_t tree, int64_t number) {
    const auto found = places.find({tree, number});
    if (found == places.end()) throw ModelError(fmt::format("tree {} has no node {}", tree, number));
    return found->second;
  };
  for (size_t i = 0; i < count; ++i) {
    if (modes[i] == "LEAF") continue;
    const auto* test = std::ranges::find(kComparisons, modes[i], &Comparison::name);
    if (test == kComparisons.end()) throw ModelError("there is no mode " + quote(modes[i]));
    forest.nodes[i] = {
        features[i], thresholds[i],
        branches(*test, missing[i] != 0, place(trees[i], if_true[i]), place(trees[i], if_false[i]))};
  }
  const Reals weights = read_reals(node, prefix + "_weights");
  const Integers vote_trees = read_column(node, prefix + "_treeids", weights.size());
  const Integers vote_nodes = read_column(node, prefix + "_nodeids", weights.size());
  const Integers vote_targets = read_column(node, prefix + "_ids", weights.size());
  for (size_t i = 0; i < weights.size(); ++i)
    forest.nodes[place(vote_trees[i], vote_nodes[i])].votes.push_back({vote_targets[i], weights[i]});
  return forest;
}

/// The newer form, whose leaves here follow its branches. A test of membership becomes a chain of equalities.
Forest read_forest(NodeReader& node) {
  node.ignore({"nodes_hitrates"});
  const Reals modes = reals_of(node.tensor("nodes_modes"));
  const size_t count = modes.size();
  const Reals thresholds = reals_of(node.tensor("nodes_splits"));
  expect_count(thresholds.size(), count, "nodes_splits");
  const Integers features = read_column(node, "nodes_featureids", count);
  const Integers missing = read_column(node, "nodes_missing_value_tracks_true", count, true);
  const Reals weights = reals_of(node.tensor("leaf_weights"));
  const Integers targets = read_column(node, "leaf_targetids", weights.size());
  Forest forest{std::vector<Forest::Node>(count), node.integers("tree_roots"), node.integer("n_targets")};
  for (size_t i = 0; i < weights.size(); ++i) forest.nodes.push_back({.votes = {{targets[i], weights[i]}}});

  const auto read_side = [&](const std::string& side) {
    Integers places = read_column(node, "nodes_" + side + "nodeids", count);
    const Integers leaves = read_column(node, "nodes_" + side + "leafs", count);
    for (size_t i = 0; i < count; ++i) {
      expect(places[i] >= 0 && places[i] < std::ssize(leaves[i] != 0 ? weights : modes),
             "a branch leads to no node");
      if (leaves[i] != 0) places[i] += std::ssize(modes);
    }
    return places;
  };
  const Integers if_true = read_side("true");
  const Integers if_false = read_side("false");
  const Reals members = node.has("membership_values") ? reals_of(node.tensor("membership_values")) : Reals();
  size_t member = 0;
  for (size_t i = 0; i < count; ++i) {
    expect(modes[i] >= 0 && modes[i] <= kMember, "each of nodes_modes must be from 0 to 6");
    const auto test = [&](int64_t mode, double threshold, int64_t otherwise) {
      return Forest::Node{features[i], threshold,
                          branches(kComparisons[mode], missing[i] != 0, if_true[i], otherwise)};
    };
    if (modes[i] != kMember) {
      forest.nodes[i] = test(static_cast<int64_t>(modes[i]), thresholds[i], if_false[i]);
      continue;
    }
    expect(member < members.size(), "membership_values has too few sets");
    int64_t otherwise = if_false[i];
    for (; member < members.size() && !std::isnan(members[member]); ++member)
      forest.nodes.push_back(
          test(kEqual, members[member], std::exchange(otherwise, std::ssize(forest.nodes))));
    ++member;
    forest.nodes[i] = test(kEqual, NAN, otherwise);
  }
  return forest;
}

Value tree_ensemble(NodeReader& node) {
  const std::string_view aggregate = numbered(node, "aggregate_function", kAggregates, 1);
  const std::string_view transform = numbered(node, "post_transform", kTransforms, 0);
  const Forest forest = read_forest(node);
  return ops::cast(transformed(aggregated(read_rows(node), forest, aggregate), transform),
                   node.input(0).dtype());
}

Value tree_regressor(NodeReader& node) {
  const Forest forest = read_named_forest(node, "target", node.integer("n_targets"));
  const Value scores = aggregated(read_rows(node), forest, node.text("aggregate_function", "SUM"));
  const Value shifted = plus(scores, read_reals(node, "base_values"), "base_values");
  return ops::cast(transformed(shifted, node.text("post_transform", "NONE")), DType::F32);
}

Integers read_labels(NodeReader& node, std::string_view name) {
  if (node.has("classlabels_strings")) throw UnsupportedError("the element type string is not supported");
  Integers labels = node.integers(name);
  expect(!labels.empty(), "there are no classes");
  return labels;
}

/// Gives a classifier's second output, and returns its first: the label of the greatest score.
Value classify(NodeReader& node, const Integers& labels, Value scores) {
  node.set_output(1, ops::cast(transformed(scores, node.text("post_transform", "NONE")), DType::F32));
  const Value best = ops::squeeze(ops::arg_extreme(ScalarOp::Max, scores, 1, ops::Tie::First), {1});
  return ops::gather(integer_vector(node, labels), best, 0);
}

Value tree_classifier(NodeReader& node) {
  const Integers labels = read_labels(node, "classlabels_int64s");
  Forest forest = read_named_forest(node, "class", std::ssize(labels));
  const Integers voted = node.integers("class_ids");
  const bool is_binary = labels.size() == 2 && std::set(voted.begin(), voted.end()).size() == 1;
  const Reals base = read_reals(node, "base_values");
  if (!is_binary) {
    const Value scores =
        plus(ops::forest_scores(read_rows(node), forest, ScalarOp::Add), base, "base_values");
    return classify(node, labels, scores);
  }
  // The one score is that of the second class: a probability if no vote is negative, and else a margin.
  const std::string_view transform = node.text("post_transform", "NONE");
  if (voted[0] != 0 || base.size() > 1 || transform == "SOFTMAX")
    throw UnsupportedError(
        "one score for two classes must be for class 0, with one base value at most, and no softmax");
  forest.targets = 1;
  const Value score = plus(ops::forest_scores(read_rows(node), forest, ScalarOp::Add), base, "base_values");
  const bool is_probability = transform == "NONE" && std::ranges::min(read_reals(node, "class_weights")) >= 0;
  const Value scores = ops::concat({is_probability ? 1 - score : -score, score}, 1);
  return classify(node, labels, scores);
}

Value linear_scores(NodeReader& node, int64_t targets) {
  const Value x = read_rows(node);
  const Value coefficients = ops::cast(ops::constant(node.graph(), node.reals("coefficients")), x.dtype());
  expect(targets > 0 && targets <= coefficients.size(0).constant_term(), "there are too few coefficients");
  const Value product =
      ops::matmul(x, ops::transpose(ops::reshape_inferring(coefficients, {targets, -1}), {1, 0}));
  return plus(product, read_reals(node, "intercepts"), "intercepts");
}

Value linear_regressor(NodeReader& node) {
  const Value scores = linear_scores(node, node.integer("targets", 1));
  return ops::cast(transformed(scores, node.text("post_transform", "NONE")), DType::F32);
}

Value linear_classifier(NodeReader& node) {
  node.ignore({"multi_class"});
  const Integers labels = read_labels(node, "classlabels_ints");
  if (read_reals(node, "intercepts").size() != labels.size())
    throw UnsupportedError("a linear classifier must have coefficients and an intercept for each class");
  const Value scores = linear_scores(node, std::ssize(labels));
  return classify(node, labels, scores);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ai.onnx.ml.LinearClassifier", 1, linear_classifier},
    {"ai.onnx.ml.LinearRegressor", 1, linear_regressor},
    {"ai.onnx.ml.TreeEnsemble", 1, tree_ensemble},
    {"ai.onnx.ml.TreeEnsembleClassifier", 1, tree_classifier},
    {"ai.onnx.ml.TreeEnsembleRegressor", 1, tree_regressor},
});

}  // namespace

std::span<const Operator> estimator_operators() { return kOperators; }

}  // namespace supple::onnx

// The operators that prepare numeric features for classical machine learning.
#include "onnx/operators/features.h"

#include <algorithm>
#include <array>

#include "ops/indexing.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/ngrams.h"
#include "ops/reductions.h"
#include "ops/selection.h"

namespace supple::onnx {
namespace {

Value array_feature_extractor(NodeReader& node) {
  const Value x = node.input(0);
  const Value indices = node.input(1);
  return ops::gather(x.rank() == 1 ? ops::unsqueeze(x, {0}) : x,
                     ops::reshape(indices, {product(indices.shape())}), -1);
}

Value binarizer(NodeReader& node) {
  const Value x = node.input(0);
  return ops::cast(ops::greater(ops::to_real(x), node.real("threshold", 0)), x.dtype());
}

Value normalizer(NodeReader& node) {
  const auto order = node.choice<double>("norm", {{"MAX", 0}, {"L1", 1}, {"L2", 2}});
  const Value x = ops::to_real(node.input(0));
  ops::expect_rank(x, "the input", 1, 2);
  const Value divisor = order == 0 ? ops::reduce_max(x, {-1}) : ops::reduce_norm(x, {-1}, order);
  return ops::cast(ops::where(ops::equal(divisor, 0), x, x / divisor), DType::F32);
}

Value scaler(NodeReader& node) {
  const Value x = ops::to_real(node.input(0));
  ops::expect_rank(x, "the input", 1);
  const auto for_features = [&](std::string_view name) {
    const Value vector = ops::cast(ops::constant(node.graph(), node.reals(name)), x.dtype());
    return ops::broadcast_to(ops::along_axis(vector, std::min(x.rank() - 1, 1), x.rank()), x.shape());
  };
  const Value centred = x - for_features("offset");
  return ops::cast(centred * for_features("scale"), DType::F32);
}

Value imputer(NodeReader& node) {
  node.ignore({"replaced_value_float", "replaced_value_int64"});
  const Value x = node.input(0);
  ops::expect_rank(x, "the input", 1);
  const bool is_real = is_float(x.dtype());
  const Value fill = is_real ? ops::constant(node.graph(), node.reals("imputed_value_floats"))
                             : integer_vector(node, node.integers("imputed_value_int64s"));
  const Value sought = is_real ? ops::scalar_like(x, node.real("replaced_value_float", 0))
                               : ops::size_like(x, node.integer("replaced_value_int64", 0));
  const Value is_missing =
      ops::logical_or(ops::equal(x, sought), ops::logical_and(ops::is_nan(x), ops::is_nan(sought)));
  return ops::where(is_missing, ops::broadcast_to(ops::cast(fill, x.dtype()), x.shape()), x);
}

Value one_hot_encoder(NodeReader& node) {
  if (node.has("cats_strings")) throw UnsupportedError("the element type string is not supported");
  if (!node.flag("zeros", true)) throw UnsupportedError("zeros=0 is not supported");
  const Value x = ops::unsqueeze(ops::cast(node.input(0), DType::I64), {-1});
  return ops::cast(ops::equal(x, integer_vector(node, node.integers("cats_int64s"))), DType::F32);
}

/// The keys or the values of a LabelEncoder, from whichever attribute holds them.
Value labels(NodeReader& node, const std::string& kind) {
  if (node.has(kind + "_strings") || node.has("classes_strings"))
    throw UnsupportedError("the element type string is not supported");
  if (node.has(kind + "_tensor")) return ops::constant(node.graph(), node.tensor(kind + "_tensor"));
  if (node.has(kind + "_floats")) return ops::constant(node.graph(), node.reals(kind + "_floats"));
  return integer_vector(node, node.integers(kind + "_int64s"));
}

Value label_encoder(NodeReader& node) {
  node.ignore({"default_float", "default_int64", "default_string"});
  const Value keys = labels(node, "keys");
  const Value values = labels(node, "values");
  Value fallback = is_float(values.dtype()) ? ops::scalar_like(values, node.real("default_float", -0.0F))
                                            : ops::size_like(values, node.integer("default_int64", -1));
  if (node.has("default_tensor"))
    fallback = ops::reshape(ops::constant(node.graph(), node.tensor("default_tensor")), {});
  return ops::look_up(node.input(0), keys, values, fallback);
}

/// Those n-grams of the pool that have a length to be counted.
std::vector<ops::Ngram> read_ngrams(NodeReader& node, const Integers& columns) {
  // Each token of the longest adds a few kernels.
  constexpr int64_t kLongest = 64;
  const int64_t shortest = node.integer("min_gram_length");
  const int64_t longest = node.integer("max_gram_length");
  expect(shortest > 0 && shortest <= longest, "min_gram_length must be from 1 to max_gram_length");
  const Integers pool = node.integers("pool_int64s");
  Integers starts = node.integers("ngram_counts");
  starts.push_back(std::ssize(pool));
  expect(starts[0] >= 0 && std::ranges::is_sorted(starts),
         "ngram_counts must ascend, and lie within the pool");
  std::vector<ops::Ngram> ngrams;
  size_t number = 0;
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    expect((starts[length] - starts[length - 1]) % length == 0, "the pool must hold whole n-grams");
    for (int64_t start = starts[length - 1]; start < starts[length]; start += length, ++number) {
      expect(number < columns.size(), "ngram_indexes needs an element for each n-gram");
      if (length < shortest || length > longest) continue;
      if (length > kLongest) throw UnsupportedError("n-grams of more than 64 tokens are not supported");
      ngrams.push_back({{pool.begin() + start, pool.begin() + start + length}, columns[number]});
    }
  }
  return ngrams;
}

Value tf_idf_vectorizer(NodeReader& node) {
  enum class Mode : std::uint8_t { Counts, Presence, WeightedCounts };
  if (node.has("pool_strings")) throw UnsupportedError("the element type string is not supported");
  const auto mode = node.choice<Mode>(
      "mode", {{"TF", Mode::Counts}, {"IDF", Mode::Presence}, {"TFIDF", Mode::WeightedCounts}});
  node.ignore({"weights"});
  const Integers columns = node.integers("ngram_indexes");
  expect(!columns.empty() && std::ranges::min(columns) >= 0 && std::ranges::max(columns) < INT32_MAX,
         "ngram_indexes must name some columns, from 0 to 2^31 - 2");
  const int64_t width = std::ranges::max(columns) + 1;
  const int64_t most_skipped = node.integer("max_skip_count");
  expect(most_skipped >= 0, "max_skip_count cannot be negative");
  const Value x = node.input(0);
  ops::expect_rank(x, "the input", 0, 2);
  expect(is_integer(x.dtype()), "the input must hold integers");

  Value result = ops::count_ngrams(x.rank() == 2 ? x : ops::flatten_at(x, 0), read_ngrams(node, columns),
                                   width, std::min<int64_t>(most_skipped, INT32_MAX));
  if (mode == Mode::Presence) result = ops::minimum(result, 1);
  if (mode != Mode::Counts && node.has("weights")) {
    const Value weights = ops::constant(node.graph(), node.reals("weights"));
    expect(weights.size(0) == std::ssize(columns), "weights needs an element for each n-gram");
    const Value ones = ops::broadcast_to(ops::scalar_like(weights, 1), {width});
    result = result * ops::scatter_elements(ones, integer_vector(node, columns), weights, 0, {});
  }
  return x.rank() == 2 ? result : ops::squeeze(result, {0});
}

constexpr auto kOperators = std::to_array<Operator>({
    {"TfIdfVectorizer", 9, tf_idf_vectorizer},
    {"ai.onnx.ml.ArrayFeatureExtractor", 1, array_feature_extractor},
    {"ai.onnx.ml.Binarizer", 1, binarizer},
    {"ai.onnx.ml.Imputer", 1, imputer},
    {"ai.onnx.ml.LabelEncoder", 1, label_encoder},
    {"ai.onnx.ml.Normalizer", 1, normalizer},
    {"ai.onnx.ml.OneHotEncoder", 1, one_hot_encoder},
    {"ai.onnx.ml.Scaler", 1, scaler},
});

}  // namespace

Value integer_vector(NodeReader& node, const Integers& numbers) {
  return ops::sizes(node.graph(), {std::ssize(numbers)}, {numbers.begin(), numbers.end()});
}

std::span<const Operator> feature_operators() { return kOperators; }

}  // namespace supple::onnx

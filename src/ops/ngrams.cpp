// The n-grams form a tree of prefixes. Every start and stride walks it at once, a token at a time.
#include "ops/ngrams.h"

#include <map>

#include "ops/indexing.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/selection.h"

namespace supple::ops {
namespace {

using Table = std::map<int64_t, int64_t>;

/// Tokens and prefixes are numbered from 1, so that 0 stands for one that no n-gram has.
struct PrefixTree {
  Table tokens;
  /// For each length, from `prefix * radix + token` to the longer prefix.
  std::vector<Table> edges;
  /// The column of each prefix that is a whole n-gram.
  Table columns;

  int64_t radix() const { return std::ssize(tokens) + 1; }
};

PrefixTree tree_of(const std::vector<Ngram>& ngrams) {
  PrefixTree tree;
  for (const Ngram& ngram : ngrams) {
    for (const int64_t token : ngram.tokens) tree.tokens.emplace(token, tree.radix());
  }
  int64_t prefixes = 0;
  for (const Ngram& ngram : ngrams) {
    if (tree.edges.size() < ngram.tokens.size()) tree.edges.resize(ngram.tokens.size());
    int64_t prefix = 0;
    for (size_t i = 0; i < ngram.tokens.size(); ++i) {
      const int64_t edge = (prefix * tree.radix()) + tree.tokens[ngram.tokens[i]];
      prefix = tree.edges[i].emplace(edge, ++prefixes).first->second;
    }
    tree.columns[prefix] = ngram.column;
  }
  return tree;
}

Value translate(Value x, const Table& table, int64_t fallback) {
  std::vector<Scalar> keys;
  std::vector<Scalar> values;
  for (const auto& [key, value] : table) {
    keys.push_back(Scalar::of_integer(key));
    values.push_back(Scalar::of_integer(value));
  }
  const Value key_vector = constant(x.graph(), Tensor::of(DType::I64, {std::ssize(table)}, keys));
  const Value value_vector = constant(x.graph(), Tensor::of(DType::I64, {std::ssize(table)}, values));
  return look_up(x, key_vector, value_vector, size_like(x, fallback));
}

}  // namespace

Value count_ngrams(Value rows, const std::vector<Ngram>& ngrams, int64_t columns, int64_t most_skipped) {
  Graph& graph = rows.graph();
  const PrefixTree tree = tree_of(ngrams);
  const Dim length = rows.size(1);
  // What lies past the end reads an unknown token, and what is no n-gram counts in a spare column.
  const Value tokens = pad(translate(cast(rows, DType::I64), tree.tokens, 0), {0, 0}, {0, 1});
  Value counts = broadcast_to(scalar(graph, 0, DType::I32), {rows.size(0), Dim(columns) + 1});

  const Shape walks = {min(most_skipped, length) + 1, length};
  const Value strides = positions(graph, walks, 0) + 1;
  Value places = unsqueeze(iota(graph, length), {0});
  Value prefixes = scalar(graph, 0, DType::I64);
  for (const Table& edges : tree.edges) {
    const Value next = gather(tokens, minimum(places, size_like(places, length)), 1);
    prefixes = translate(prefixes * size_like(next, tree.radix()) + next, edges, 0);
    const Value found = flatten_at(translate(prefixes, tree.columns, columns), 1);
    counts = scatter_elements(counts, found, broadcast_to(scalar_like(counts, 1), found.shape()), 1,
                              ScalarOp::Add);
    places = places + strides;
  }
  return cast(narrow(counts, 1, 0, columns), DType::F32);
}

}  // namespace supple::ops

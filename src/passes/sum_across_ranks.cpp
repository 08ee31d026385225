#include "passes/sum_across_ranks.h"

#include "graph/collective.h"
#include "ops/movement.h"

namespace supple::passes {
namespace {

class Bucket {
 public:
  /// Returns the bytes that it now holds.
  int64_t add(size_t position, Value value) {
    members_.emplace_back(position, value);
    return bytes_ += value->type.bytes().constant().value();
  }

  void empty_into(std::vector<Value>& sums) {
    if (members_.empty()) return;
    Graph& graph = members_[0].second.graph();
    graph.set_source("the sum across ranks");
    std::vector<Value> parts;
    for (const auto& [position, value] : members_)
      parts.push_back(ops::reshape(value, {value->type.count()}));
    const Value all =
        graph.add(primitives::AllReduce(), {parts.size() == 1 ? parts[0] : ops::concat(parts, 0)});
    Dim start = 0;
    for (const auto& [position, value] : members_) {
      sums[position] = ops::reshape(ops::narrow(all, 0, start, value->type.count()), value.shape());
      start = start + value->type.count();
    }
    *this = {};
  }

 private:
  std::vector<std::pair<size_t, Value>> members_;
  int64_t bytes_ = 0;
};

}  // namespace

std::unique_ptr<Graph> sum_across_ranks(const Graph& graph, int64_t bucket_bytes) {
  auto result = std::make_unique<Graph>(graph.facts());
  std::vector<Value> sums(graph.outputs().size());
  std::map<DType, Bucket> buckets;
  copy_nodes(graph, *result, nullptr, [&](size_t position, Value value) {
    // One that fills a bucket by itself need not be copied into it.
    Bucket alone;
    Bucket& bucket = value->type.bytes().constant().value() >= bucket_bytes ? alone : buckets[value.dtype()];
    if (bucket.add(position, value) >= bucket_bytes) bucket.empty_into(sums);
  });
  for (auto& [dtype, bucket] : buckets) bucket.empty_into(sums);
  for (size_t i = 0; i < sums.size(); ++i) result->add_output({graph.outputs()[i].name, sums[i]});
  return result;
}

}  // namespace supple::passes

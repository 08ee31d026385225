// What to keep is a minimum cut between the values that cannot be computed again and those that the backward
// pass reads, where cutting a value costs its size.
#include "gradient/recompute.h"

#include <algorithm>
#include <utility>

#include "shape/bounds.h"

namespace supple::gradient {
namespace {

using primitives::Elementwise;

constexpr int64_t kUnlimited = int64_t{1} << 60;

class FlowNetwork {
 public:
  explicit FlowNetwork(size_t vertices) : edges_at_(vertices + 1), visits_(vertices + 1) {}

  size_t sink() const { return edges_at_.size() - 1; }

  /// Each edge is stored beside its reverse.
  void connect(size_t from, size_t to, int64_t room) {
    edges_at_[from].push_back(edges_.size());
    edges_.push_back({to, room});
    edges_at_[to].push_back(edges_.size());
    edges_.push_back({from, 0});
  }

  /// Sends all that can go from a vertex to the sink.
  void flood(size_t source) {
    while (search(source, false)) {
      int64_t amount = kUnlimited;
      for (size_t at = sink(); at != source; at = edges_[visits_[at].edge ^ 1].to)
        amount = std::min(amount, edges_[visits_[at].edge].room);
      for (size_t at = sink(); at != source; at = edges_[visits_[at].edge ^ 1].to) {
        edges_[visits_[at].edge].room -= amount;
        edges_[visits_[at].edge ^ 1].room += amount;
      }
    }
  }

  /// For each vertex, whether more could go from there to the sink.
  std::vector<bool> drains() {
    search(sink(), true);
    std::vector<bool> found;
    for (const Visit& visit : visits_) found.push_back(visit.search == searches_);
    return found;
  }

 private:
  struct Edge {
    size_t to;
    int64_t room;
  };
  struct Visit {
    size_t search = 0;
    size_t edge = 0;
  };

  /// Goes breadth first along the edges that have room, or against them. Says whether it came to the sink.
  bool search(size_t start, bool goes_against) {
    visits_[start].search = ++searches_;
    std::vector<size_t> queue = {start};
    for (size_t next = 0; next < queue.size(); ++next) {
      for (const size_t edge : edges_at_[queue[next]]) {
        const size_t to = edges_[edge].to;
        if (edges_[goes_against ? edge ^ 1 : edge].room == 0 || visits_[to].search == searches_) continue;
        visits_[to] = {searches_, edge};
        if (to == sink()) return true;
        queue.push_back(to);
      }
    }
    return false;
  }

  std::vector<Edge> edges_;
  std::vector<std::vector<size_t>> edges_at_;
  std::vector<Visit> visits_;
  size_t searches_ = 0;
};

/// Integers are left out, since random bits take a hundred cheap steps.
bool is_cheap(Value value) {
  const auto* elementwise = value.as<Elementwise>();
  if (elementwise == nullptr) return value->primitive->role() == Role::View;
  return !is_integer(value.dtype()) && info(elementwise->op).cost <= info(ScalarOp::Erf).cost;
}

int64_t cost_to_keep(Value value) {
  constexpr int64_t kMostBytes = int64_t{1} << 40;
  if (value->primitive->role() == Role::View) return kUnlimited;
  if (value->operands.empty() || !value->varies) return 0;
  return std::clamp<int64_t>(likely_value(value->type.bytes()), 1, kMostBytes);
}

/// For each node before the boundary, whether the backward pass should have a copy of it.
std::vector<bool> find_repeated(const Graph& graph, size_t boundary) {
  // A value is an edge from the vertex that computes it to the one that gives it out.
  const auto computing = [](Value value) { return 2 * static_cast<size_t>(value->id); };
  const std::vector<bool> live = live_nodes(graph);
  FlowNetwork network(2 * boundary);
  std::vector<size_t> sources;
  for (const Node& node : graph.nodes()) {
    if (!live[node.id]) continue;
    const Value value(&node);
    const bool is_forward = std::cmp_less(node.id, boundary);
    if (is_forward) network.connect(computing(value), computing(value) + 1, cost_to_keep(value));
    if (is_forward && !is_cheap(value)) {
      sources.push_back(computing(value));
      continue;
    }
    for (const Value& operand : node.operands) {
      if (std::cmp_less(operand->id, boundary))
        network.connect(computing(operand) + 1, is_forward ? computing(value) : network.sink(), kUnlimited);
    }
  }
  for (const size_t source : sources) network.flood(source);
  const std::vector<bool> drains = network.drains();
  std::vector<bool> repeated(graph.nodes().size());
  for (size_t id = 0; id < boundary; ++id) repeated[id] = drains[2 * id];
  return repeated;
}

}  // namespace

std::unique_ptr<Graph> recompute_cheap_values(const Graph& graph, size_t boundary) {
  const std::vector<bool> repeated = find_repeated(graph, boundary);
  // What the backward pass reads in place of each node.
  std::vector<Value> late(graph.nodes().size());
  const auto add_copies = [&](Graph& into, Value needed) {
    for (std::vector<Value> pending = {needed}; !pending.empty();) {
      const Value old = pending.back();
      std::vector<Value> operands;
      for (const Value& operand : old->operands) {
        if (!late[operand->id]) pending.push_back(operand);
        operands.push_back(late[operand->id]);
      }
      if (pending.back() != old) continue;
      pending.pop_back();
      const std::unique_ptr<Primitive> primitive = old->primitive->clone();
      if (auto* elementwise = dynamic_cast<Elementwise*>(primitive.get()))
        elementwise->copy += static_cast<int64_t>(boundary);
      late[old->id] = into.add(*primitive, operands);
    }
  };
  return rewrite(*rewrite(graph, [&](Graph& into, Value old, std::vector<Value> operands) {
    for (size_t i = 0; std::cmp_greater_equal(old->id, boundary) && i < operands.size(); ++i) {
      if (!late[old->operands[i]->id]) add_copies(into, old->operands[i]);
      operands[i] = late[old->operands[i]->id];
    }
    const Value added = into.add(*old->primitive, operands);
    if (!repeated[old->id]) late[old->id] = added;
    return added;
  }));
}

}  // namespace supple::gradient

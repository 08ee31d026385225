#include "passes/placement.h"

#include <algorithm>
#include <ranges>

#include "graph/tiles.h"
#include "passes/inliner.h"
#include "shape/bounds.h"

namespace supple::passes {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)

/// Bounds the size of a formula, and the recursion that writes it out.
constexpr int kDeepestFormula = 96;
/// A task that runs a prologue takes every column, so a wide product would lose its parallelism.
constexpr int64_t kMostPrologueColumns = 192;

/// An axis of up to this many elements, such as the colours of a pixel, fills too little of a vector.
constexpr int64_t kShortAxis = 4;

/// How the stored values downstream reach a node's elements.
struct Use {
  /// The stored node whose loops would compute it.
  int root;
  /// A hash of the views on the way. Equal paths ask for the same element at each point of the root.
  size_t path = 0;
  /// The user on one such way.
  Value user;
  int depth = 1;
  /// By more than one root or path.
  bool shared = false;
  /// Some element is asked for more than once.
  bool repeated = false;
  /// Each element of the root takes exactly one, and the last axis stays last.
  bool one_to_one = true;
  /// A transpose on the way makes a short axis the last, so that the root has next to no vectors.
  bool loses_vectors = false;
  /// The root is a contraction that can afford to compute this operand as it copies it.
  bool may_be_prologue = false;
};

bool reduces(Value value) {
  return value->primitive->role() == Role::Reduction || value->primitive->role() == Role::Contraction;
}

bool takes_prologue(Value contraction, size_t operand) {
  const bool is_narrow = is_at_most(contraction.size(-1), kMostPrologueColumns);
  if (contraction.as<Dot>() != nullptr) return operand == 1 || is_narrow;
  const Shape weight = contraction->operands[1].shape();
  return operand == 0 && is_narrow && product(std::span(weight).first(weight.size() - 2)) == 1;
}

bool repeats_operand(Value user, size_t operand) {
  if (user.as<Gather>() != nullptr) return user->type.count() != user->operands[operand]->type.count();
  return user.as<Broadcast>() != nullptr || user.as<WindowReduce>() != nullptr ||
         user->primitive->role() == Role::Contraction || (user.as<Scatter>() != nullptr && operand >= 2) ||
         (user.as<Pad>() != nullptr && operand == 1);
}

/// The use that `user` makes of one operand, given how `user` itself is used.
Use pass_on(Use use, Value user, size_t operand) {
  use.user = user;
  ++use.depth;
  if (user.as<Elementwise>() != nullptr) return use;
  use.path = hash_combine(hash_combine(use.path, hash_primitive(*user->primitive)), operand);
  for (const Dim& size : user->operands[operand]->type.shape) use.path = hash_combine(use.path, size.hash());
  const auto* transpose = user.as<Transpose>();
  use.one_to_one &=
      user.as<Reshape>() != nullptr || (transpose != nullptr && transpose->order.back() == user.rank() - 1);
  use.loses_vectors |= transpose != nullptr && is_at_most(user.size(-1), kShortAxis) &&
                       !is_at_most(user->operands[0].size(-1), kShortAxis);
  use.may_be_prologue = user->primitive->role() == Role::Contraction
                            ? takes_prologue(user, operand)
                            : use.may_be_prologue && !repeats_operand(user, operand);
  use.repeated |= repeats_operand(user, operand);
  return use;
}

/// Whether a register tile can walk the last axis of a view without a copy. A convolution's must be
/// contiguous.
bool is_walkable(Value view, Value contraction) {
  std::vector<FailureText> failures;
  Inliner inliner([](Value value) { return value->primitive->role() != Role::View; }, failures);
  const auto [statement, at] = statement_over("", view->type.shape);
  const Expr element = inliner.compute(view, at);
  const std::optional<Symbol> last = Symbol::from(at.back());
  if (element->kind != ExprKind::Read) return false;
  if (!last) return true;
  const Shape& shape = view.graph().nodes()[node_id(element->name)].type.shape;
  const std::optional<Dim> stride = stride_of(flat_offset(element->operands, shape)->dim, *last);
  return stride && (contraction.as<Dot>() != nullptr || stride == Dim(1));
}

/// For each node by id, whether it is free to repeat: a cheap scalar that follows from sizes alone, or a
/// cheap formula over constants that folding left so that a weight stays narrow.
std::vector<bool> find_free_values(const Graph& graph) {
  std::vector<bool> free(graph.nodes().size());
  std::vector<bool> weights(free.size());
  for (const Node& node : graph.nodes()) {
    const Value value(&node);
    const auto* elementwise = value.as<Elementwise>();
    const bool is_cheap = elementwise != nullptr
                              ? info(elementwise->op).cost <= info(ScalarOp::Sqrt).cost
                              : node.primitive->role() == Role::View || value.as<Constant>() != nullptr;
    free[node.id] = is_cheap && node.type.count() == 1 &&
                    std::ranges::all_of(node.operands, [&](Value operand) { return free[operand->id]; });
    weights[node.id] =
        value.as<Constant>() != nullptr ||
        (is_cheap && !node.operands.empty() &&
         std::ranges::all_of(node.operands, [&](Value operand) { return weights[operand->id]; }));
  }
  for (size_t id = 0; id < free.size(); ++id) free[id] = free[id] || weights[id];
  return free;
}

class Placer {
 public:
  Placer(const Graph& graph, bool across_sources)
      : graph_(graph),
        free_(find_free_values(graph)),
        uses_(graph.nodes().size()),
        pinned_(graph.nodes().size()) {
    placement_.stored.resize(graph.nodes().size());
    for (const Output& output : graph.outputs()) pinned_[output.value->id] = true;
    if (across_sources) return;
    for (const Node& node : graph.nodes()) {
      for (const Value& operand : node.operands) {
        // Reshapes and broadcasts cost nothing in a runtime without fusion either.
        const bool works = operand->primitive->role() != Role::View || operand.as<Transpose>() != nullptr;
        if (works && operand->source != node.source && !free_[operand->id]) pinned_[operand->id] = true;
      }
    }
  }

  void pin(int id) { pinned_[id] = true; }

  Placement run() {
    const std::vector<bool> live = live_nodes(graph_);
    for (const Node& node : std::views::reverse(graph_.nodes())) {
      if (live[node.id]) place(Value(&node));
    }
    for (const Node& node : graph_.nodes()) {
      if (live[node.id] && is_prologue(Value(&node))) placement_.stored[node.id] = false;
    }
    return std::move(placement_);
  }

 private:
  void place(Value value) {
    const std::optional<Use>& use = uses_[value->id];
    const bool stored = pinned_[value->id] || !use || must_store(value, *use);
    placement_.stored[value->id] = stored;
    if (transforms_tiles(*value->primitive) && !stored) pinned_[use->root] = true;
    if (reduces(value) && !pinned_[value->id] && use) claim_epilogue(value, *use);

    for (size_t i = 0; i < value->operands.size(); ++i) {
      const Value operand = value->operands[i];
      const bool tiled_view =
          i == 0 && value->primitive->role() == Role::Contraction && operand->primitive->role() == Role::View;
      if (value->primitive->needs_stored(static_cast<int>(i)) || !value->primitive->routine().empty() ||
          (tiled_view && !is_walkable(operand, value)))
        pinned_[operand->id] = true;
      const Use next = pass_on(stored ? Use{.root = value->id, .user = {}} : *use, value, i);
      std::optional<Use>& earlier = uses_[operand->id];
      if (!earlier) earlier = next;
      earlier->shared |= next.shared || next.root != earlier->root || next.path != earlier->path;
      earlier->depth = std::max(earlier->depth, next.depth);
    }
  }

  bool must_store(Value value, const Use& use) const {
    const Role role = value->primitive->role();
    if ((role != Role::View && role != Role::Pointwise) || use.depth > kDeepestFormula) return true;
    if (transforms_tiles(*value->primitive) && use.path != 0) return true;
    if (role != Role::Pointwise || free_[value->id]) return false;
    const auto computes = [](Value operand) { return operand.as<Elementwise>() != nullptr; };
    // Narrowing to bytes ends an epilogue, where a pad would take it away from its product.
    const bool pads_codes = use.user.as<Pad>() != nullptr && size_of(value.dtype()) == 1;
    return use.shared || use.repeated ||
           ((use.loses_vectors || pads_codes) && std::ranges::any_of(value->operands, computes));
  }

  /// Nodes come last first, so of two reductions that feed one root, the later gets it.
  void claim_epilogue(Value reduction, const Use& use) {
    if (use.shared || !use.one_to_one || placement_.epilogues.contains(use.root)) return;
    std::vector<Value>& chain = placement_.epilogues[use.root];
    for (chain = {reduction}; chain.back()->id != use.root;)
      chain.push_back(uses_[chain.back()->id].value().user);
  }

  /// Whether `value` reads the result of a Reduce: it is then better stitched to that.
  bool follows_reduce(Value value) const {
    std::vector<Value> pending = value->operands;
    std::set<int> seen;
    while (!pending.empty()) {
      const Value next = pending.back();
      pending.pop_back();
      if (!seen.insert(next->id).second) continue;
      const auto epilogue = placement_.epilogues.find(next->id);
      if ((epilogue == placement_.epilogues.end() ? next : epilogue->second.front()).as<Reduce>() != nullptr)
        return true;
      if (!placement_.stored[next->id])
        pending.insert(pending.end(), next->operands.begin(), next->operands.end());
    }
    return false;
  }

  /// Whether a value that was stored only for a contraction's sake, and joined nothing, should go into it
  /// instead.
  bool is_prologue(Value value) const {
    const std::optional<Use>& use = uses_[value->id];
    return placement_.stored[value->id] && value.as<Elementwise>() != nullptr && !pinned_[value->id] && use &&
           use->may_be_prologue && !use->shared && !placement_.epilogues.contains(value->id) &&
           !follows_reduce(value);
  }

  const Graph& graph_;
  std::vector<bool> free_;
  std::vector<std::optional<Use>> uses_;
  /// Stored whatever its uses.
  std::vector<bool> pinned_;
  Placement placement_;
};

/// The nodes to store as well, so that no formula reads more than `most` tensors.
std::vector<int> find_cuts(const Graph& graph, const Placement& placement, size_t most) {
  std::vector<int> cuts;
  std::vector<std::set<int>> reads(graph.nodes().size());
  for (const Node& node : graph.nodes()) {
    std::set<int>& own = reads[node.id];
    for (const Value& operand : node.operands) {
      std::set<int>& theirs = reads[operand->id];
      if (own.size() + theirs.size() >= most && theirs.size() > 1) theirs = {cuts.emplace_back(operand->id)};
      own.insert(theirs.begin(), theirs.end());
    }
    if (placement.stored[node.id]) own = {node.id};
  }
  return cuts;
}

}  // namespace

Placement place_values(const Graph& graph, bool across_sources, std::optional<size_t> most_reads) {
  Placement placement = Placer(graph, across_sources).run();
  const std::vector<int> cuts = most_reads ? find_cuts(graph, placement, *most_reads) : std::vector<int>();
  if (cuts.empty()) return placement;
  Placer again(graph, across_sources);
  for (const int id : cuts) again.pin(id);
  return again.run();
}

}  // namespace supple::passes

#include "passes/fold_constants.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "ops/basic.h"
#include "passes/views.h"
#include "reference/cost.h"
#include "reference/reference.h"
#include "reference/weight_arithmetic.h"

namespace supple::passes {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)

/// A result up to this size is folded whatever it came from.
constexpr int64_t kSmallElements = int64_t{1} << 16;
/// A larger one may outgrow its source by this factor, as Winograd's weights do.
constexpr int64_t kMostGrowth = 4;
/// The interpreter is slow. A reduction with more terms than this is left to a kernel.
constexpr int64_t kMostTerms = int64_t{1} << 22;

/// The same for a product that has loops of its own.
constexpr int64_t kMostProductTerms = int64_t{1} << 30;

int64_t count_of(Value value) { return product(value.shape()).constant_term(); }

bool is_quick(Value value) {
  const Role role = value->primitive->role();
  // The loops of an empty result may still be long.
  if (role != Role::Reduction && role != Role::Contraction && count_of(value) != 0) return true;
  const int64_t most = reference::is_float_product(value) ? kMostProductTerms : kMostTerms;
  return value->operands.empty() || reference::steps_to_compute(value) <= static_cast<double>(most);
}

bool is_steady_input(Value value) { return value.as<Input>() != nullptr && value.as<Input>()->steady; }

/// Whether a node needs nothing but its operands to be computed before a call.
bool can_come_first(Value value) {
  if (value.as<Input>() != nullptr && !is_steady_input(value)) return false;
  return value->primitive->role() != Role::Control && !value->primitive->defined_size() &&
         reference::is_of_fixed_size(value);
}

}  // namespace

std::optional<Tensor> WeightPool::find_or_add(const Tensor& value, const Tensor& place) {
  if (value.count() < kSmallElements || !value.is_dense()) return std::nullopt;
  const auto bytes_of = [](const Tensor& tensor) {
    return std::string_view(reinterpret_cast<const char*>(tensor.data()), tensor.bytes());
  };
  const size_t hash = std::hash<std::string_view>()(bytes_of(value));
  for (auto [entry, end] = weights_.equal_range(hash); entry != end; ++entry) {
    const Tensor& known = entry->second;
    if (known.dtype() == value.dtype() && known.shape() == value.shape() &&
        bytes_of(known) == bytes_of(value))
      return known;
  }
  weights_.emplace(hash, place);
  return std::nullopt;
}

std::vector<bool> constant_nodes(const Graph& graph) {
  std::vector<bool> constant(graph.nodes().size());
  // Broadcasts of constants. One that is too large to store may still scale a weight of its own size.
  std::vector<bool> stretched(constant.size());
  // For each constant node, the size of the largest stored tensor behind it.
  std::vector<int64_t> source_elements(constant.size());
  int64_t stored_elements = 0;
  for (const Node& node : graph.nodes()) {
    const Value value(&node);
    const auto is_known = [&](Value operand) {
      if (constant[operand->id]) return operand.as<Pack>() == nullptr;
      // Folding a small part of a broadcast would write out all of it.
      return stretched[operand->id] && constant_shape(value.shape()) &&
             count_of(operand) / 2 <= count_of(value) &&
             (value.as<Elementwise>() != nullptr || is_plain_view(value));
    };
    if (!std::ranges::all_of(node.operands, is_known) || !can_come_first(value) || !is_quick(value)) continue;
    int64_t& source = source_elements[node.id];
    source = value.as<Constant>() != nullptr || is_steady_input(value) ? count_of(value) : 0;
    stored_elements += source;
    for (const Value& operand : node.operands) {
      source = value.as<Concat>() != nullptr ? source + source_elements[operand->id]
                                             : std::max(source, source_elements[operand->id]);
    }
    // Joining a constant to itself, again and again, makes no more of it.
    source = std::min(source, stored_elements);
    stretched[node.id] =
        value.as<Broadcast>() != nullptr || (is_plain_view(value) && !constant[node.operands[0]->id]);
    constant[node.id] =
        value.as<Pack>() != nullptr || count_of(value) <= std::max(kSmallElements, kMostGrowth * source);
  }
  return constant;
}

std::vector<Value> constant_roots(const Graph& graph) {
  const std::vector<bool> constant = constant_nodes(graph);
  std::vector<bool> needed(constant.size());
  for (const Output& output : graph.outputs()) needed[output.value->id] = true;
  std::vector<Value> roots;
  for (const Node& node : std::views::reverse(graph.nodes())) {
    const Value value(&node);
    if (!needed[node.id] && !node.primitive->defined_size()) continue;
    if (constant[node.id] && value.as<Broadcast>() == nullptr && value.as<Iota>() == nullptr) {
      roots.push_back(value);
    } else {
      for (const Value& operand : node.operands) needed[operand->id] = true;
    }
  }
  return roots;
}

std::unique_ptr<Graph> fold_constants(const Graph& graph, WeightPool* pool) {
  std::set<const Storage*> sources;
  for (const Node& node : graph.nodes()) {
    const auto* constant = Value(&node).as<Constant>();
    if (constant != nullptr && constant->value.owner()) sources.insert(constant->value.owner().get());
  }

  // Weights lie in the order of their use, so that prefetching past the end of one reaches the next.
  std::vector<Value> roots = constant_roots(graph);
  std::ranges::reverse(roots);
  std::map<int, size_t> offsets;
  size_t total = 0;
  for (const Value& root : roots) {
    offsets[root->id] = total;
    total += round_up(count_of(root) * size_of(root.dtype()), kAlignment);
  }
  const std::shared_ptr<Storage> weights = allocate_pages(total);

  // The largest go first, while there is most room for their temporary copies.
  std::ranges::stable_sort(roots, std::greater(), count_of);
  reference::Folded values;
  for (const Value& root : roots) {
    const Tensor value = reference::fold(root, values);
    const Tensor place(value.dtype(), value.shape(), weights->data() + offsets[root->id], weights);
    // The pages of a place that is never written take no memory.
    const std::optional<Tensor> earlier = pool != nullptr ? pool->find_or_add(value, place) : std::nullopt;
    if (!earlier) value.copy_to(place);
    values[root->id] = earlier.value_or(place);
    if (value.count() < kSmallElements) continue;
    for (const Storage* source : sources) source->evict();
  }
  const std::unique_ptr<Graph> folded =
      rewrite(graph, [&](Graph& into, Value old, const std::vector<Value>& /*operands*/) {
        const auto found = values.find(old->id);
        return found == values.end() ? Value() : ops::constant(into, found->second);
      });
  return rewrite(*folded);
}

}  // namespace supple::passes

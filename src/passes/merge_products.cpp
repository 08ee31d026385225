#include "passes/merge_products.h"

#include <algorithm>

#include "ops/math.h"
#include "ops/movement.h"
#include "passes/fold_constants.h"
#include "passes/narrow_weights.h"
#include "passes/quantized.h"

namespace supple::passes {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)

/// `result = (x * weight + bias) * scale`. Each of the last two has one element, or one for each column, or
/// is null.
struct Projection {
  Value weight;
  Value bias;
  Value scale;
  Value result;
};

using Users = std::vector<std::vector<Value>>;

/// If all that happens to `value` is `op` with a constant row, moves on to the result and returns that row.
Value take_step(Value& value, ScalarOp op, const Users& users, const std::vector<bool>& constant) {
  const Value next = users[value->id].size() == 1 ? users[value->id][0] : Value();
  if (!next || next.as<Elementwise>() == nullptr || next.as<Elementwise>()->op != op) return {};
  const Value other = next->operands[next->operands[0] == value ? 1 : 0];
  const Value row = other.as<Broadcast>() != nullptr ? other->operands[0] : other;
  if (!constant[row->id] || row->type.count() != row.size(-1)) return {};
  value = next;
  return row;
}

std::optional<Projection> as_projection(Value value, const Users& users, const std::vector<bool>& constant) {
  if (value.as<Dot>() == nullptr || !has_weight(value, constant) || value.dtype() != DType::F32 ||
      value->operands[1].rank() != 2 || narrow_bits(value->operands[1]) != 0)
    return std::nullopt;
  const Value weight = value->operands[1];
  const Value bias = take_step(value, ScalarOp::Add, users, constant);
  const Value scale = take_step(value, ScalarOp::Mul, users, constant);
  const std::vector<Value>& readers = users[value->id];
  if (readers.empty() ||
      !std::ranges::all_of(readers, [](Value user) { return user.as<Reshape>() != nullptr; }))
    return std::nullopt;
  return Projection{weight, bias, scale, value};
}

/// A copy, in `graph`, of a constant value and all that it is made of.
Value copied(Value value, Graph& graph, std::map<int, Value>& copies) {
  if (const auto found = copies.find(value->id); found != copies.end()) return found->second;
  std::vector<Value> operands;
  for (const Value& operand : value->operands) operands.push_back(copied(operand, graph, copies));
  return copies[value->id] = graph.add(*value->primitive, operands);
}

/// The results of the whole family, side by side.
Value merged(Value left, const std::vector<Projection>& family, std::map<int, Value>& copies) {
  Graph& graph = left.graph();
  const auto joined = [&](Value Projection::* part, double neutral) {
    std::vector<Value> rows;
    for (const Projection& each : family) {
      const Value row =
          each.*part ? copied(each.*part, graph, copies) : ops::scalar(graph, neutral, DType::F32);
      rows.push_back(ops::broadcast_to(ops::reshape(row, {row->type.count()}), {each.weight.size(1)}));
    }
    return ops::concat(rows, 0);
  };
  const auto has = [&](Value Projection::* part) {
    return std::ranges::any_of(family, [&](const Projection& each) { return static_cast<bool>(each.*part); });
  };
  std::vector<Value> weights;
  for (const Projection& each : family) weights.push_back(copied(each.weight, graph, copies));
  Value all = graph.add(Dot(), {left, ops::concat(weights, 1)});
  if (has(&Projection::bias)) all = all + joined(&Projection::bias, -0.0);
  return has(&Projection::scale) ? all * joined(&Projection::scale, 1) : all;
}

}  // namespace

std::unique_ptr<Graph> merge_products(const Graph& graph) {
  const std::vector<bool> constant = constant_nodes(graph);
  const Users users = users_of(graph);
  // By the id of the left operand.
  std::map<int, std::vector<Projection>> families;
  std::map<int, int> family_of;
  for (const Node& node : graph.nodes()) {
    if (const std::optional<Projection> projection = as_projection(Value(&node), users, constant))
      families[family_of[projection->result->id] = node.operands[0]->id].push_back(*projection);
  }

  std::map<int, Value> lefts;
  std::map<int, Value> copies;
  return rewrite(*rewrite(graph, [&](Graph& /*into*/, Value old, const std::vector<Value>& operands) {
    if (old.as<Dot>() != nullptr) lefts[old->operands[0]->id] = operands[0];
    const auto found = family_of.find(old->id);
    if (found == family_of.end() || families[found->second].size() < 2) return Value();
    const std::vector<Projection>& family = families[found->second];
    Dim start = 0;
    for (auto each = family.begin(); each->result != old; ++each) start = start + each->weight.size(1);
    return ops::narrow(merged(lefts.at(found->second), family, copies), old.rank() - 1, start, old.size(-1));
  }));
}

}  // namespace supple::passes

#include "training/batch_sums.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "gradient/backpropagate.h"
#include "gradient/recompute.h"
#include "graph/queries.h"
#include "ops/math.h"

namespace supple::training {
namespace {

/// For a weight with no gradient. One that the loss still depends on would silently never learn.
void expect_unused(Value weight, Value loss) {
  const Graph& graph = weight.graph();
  std::vector<bool> leads_to_loss(loss->id + 1);
  leads_to_loss.back() = true;
  const std::vector<bool> active = gradient::find_active(graph, {weight});
  const Node* barrier = nullptr;
  for (int id = loss->id; id >= 0; --id) {
    if (!leads_to_loss[id]) continue;
    for (const Value& operand : graph.nodes()[id].operands) {
      leads_to_loss[operand->id] = true;
      // What is only compared is a mask or a threshold.
      if (active[operand->id] && !active[id] && graph.nodes()[id].type.dtype != DType::Bool)
        barrier = &graph.nodes()[id];
    }
  }
  if (barrier == nullptr) return;
  throw UnsupportedError(
      fmt::format("weight {} reaches the loss only through {}, which passes no gradient: freeze it",
                  quote(label_of(weight)), barrier->source));
}

}  // namespace

std::unique_ptr<Graph> make_batch_sums(const Graph& model, const Loss& loss,
                                       const std::vector<onnx::Statistic>& statistics) {
  Graph graph(model.facts());
  std::vector<Output> outputs;
  for (const Value& value : copy_nodes(model, graph))
    outputs.push_back({model.outputs()[outputs.size()].name, value});
  const LossTotals totals = add_loss(loss, outputs);
  graph.add_output({"loss", totals.sum});
  graph.add_output({"count", totals.count});
  graph.add_output({"strays", totals.strays});
  for (const auto& [name, next] : statistics) {
    // That of an empty batch is NaN.
    const Value value = ops::widen(std::ranges::find(outputs, next, &Output::name)->value);
    graph.add_output(
        {name, ops::elementwise(ScalarOp::MulOrZero, {ops::cast(totals.count, value.dtype()), value})});
  }

  gradient::Values weights = graph.inputs();
  std::erase_if(weights, [&](Value input) {
    return !input.as<primitives::Input>()->parameter ||
           std::ranges::count(statistics, label_of(input), &onnx::Statistic::name) != 0;
  });
  const size_t boundary = graph.nodes().size();
  const gradient::Values gradients =
      gradient::backpropagate({totals.sum}, {ops::scalar_like(totals.sum, 1)}, weights);
  for (size_t i = 0; i < weights.size(); ++i)
    gradients[i] ? graph.add_output({label_of(weights[i]), gradients[i]})
                 : expect_unused(weights[i], totals.sum);
  if (std::ranges::count(gradients, Value()) == std::ssize(gradients))
    throw InputError("there is nothing to train: the loss depends on no weight that is not frozen");
  return gradient::recompute_cheap_values(graph, boundary);
}

}  // namespace supple::training

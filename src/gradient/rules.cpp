#include "gradient/rules.h"

#include <algorithm>

#include "base/error.h"
#include "gradient/contractions.h"
#include "gradient/control.h"
#include "gradient/kernels.h"
#include "gradient/scalar_rules.h"
#include "graph/collective.h"
#include "graph/control.h"
#include "graph/fft.h"
#include "graph/kernels.h"
#include "graph/lowering.h"
#include "graph/queries.h"
#include "graph/reshaping.h"
#include "ops/indexing.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace supple::gradient {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)

/// A formula as nodes. Each tensor that it reads is named by its position in `values`.
Value evaluate(const Expr& formula, const Values& values) {
  if (formula->kind == ExprKind::Read) return values.at(std::stoi(formula->name));
  if (const std::optional<Scalar> number = as_literal(formula))
    return ops::constant(values[0].graph(), Tensor::of(formula->dtype, {}, {*number}));
  Values operands;
  for (const Expr& operand : formula->operands) operands.push_back(evaluate(operand, values));
  return formula->op == ScalarOp::Cast ? ops::cast(operands[0], formula->dtype)
                                       : ops::elementwise(formula->op, operands);
}

Value of_elementwise(Value node, Value gradient, size_t operand) {
  Values values;
  const auto name = [&](Value value) {
    values.push_back(value);
    return read(std::to_string(values.size() - 1), value.dtype(), {});
  };
  std::vector<Expr> operands;
  for (const Value& each : node->operands) {
    const std::optional<double> number = uniform_number(each);
    operands.push_back(number ? literal(*number, each.dtype()) : name(each));
  }
  const Expr result = name(node);
  const Expr formula = chain(node.as<Elementwise>()->op, operands, result, operand, name(gradient));
  return formula ? evaluate(formula, values) : Value();
}

/// Sums along the axes that may be 1 at run time. Each result has a window: all the axis, or one element.
WindowReduce sums_to(const Shape& from, const Shape& to, const Facts& facts) {
  Shape window;
  for (size_t axis = 0; axis < from.size(); ++axis)
    window.push_back(from[axis] == to[axis] ? 1 : max(choose(is_equal(from[axis], 1), to[axis], 1), 0));
  const Integers ones(from.size(), 1);
  return {ScalarOp::Add, facts.simplify(window), ones, ones, Shape(from.size(), 0), from};
}

/// Whether `node` is such sums, whose gradient is a broadcast again.
bool undoes_broadcast(Value node) {
  return node.as<WindowReduce>() != nullptr &&
         same_primitive(*node->primitive,
                        sums_to(node.shape(), node->operands[0].shape(), node.graph().facts()));
}

Value zero_padded(Value x, const Shape& before, const Shape& after) {
  return x.graph().add(Pad(before, after), {x, ops::scalar_like(x, 0)});
}

Value of_slice(const Slice& slice, Value gradient, const Shape& whole) {
  Shape after;
  for (size_t axis = 0; axis < whole.size(); ++axis)
    after.push_back(whole[axis] - slice.starts[axis] - slice.shape[axis]);
  return zero_padded(gradient, slice.starts, after);
}

Value of_pad(Value node, Value gradient, size_t operand) {
  Pad pad = *node.as<Pad>();
  Graph& graph = node.graph();
  if (operand == 1) {
    const Value inside = ops::broadcast_to(ops::scalar(graph, 0, DType::Bool), node->operands[0].shape());
    const Value is_filled = graph.add(pad, {inside, ops::scalar(graph, 1, DType::Bool)});
    return ops::reshape(ops::reduce_sum(ops::where(is_filled, gradient, 0), ops::axis_range(0, node.rank())),
                        {});
  }
  const auto adds = [&](const Dim& amount) { return graph.facts().at_most(0, amount); };
  if (std::ranges::all_of(pad.before, adds) && std::ranges::all_of(pad.after, adds))
    return graph.add(Slice(pad.before, Integers(node.rank(), 1), node->operands[0].shape()), {gradient});
  for (Shape* amounts : {&pad.before, &pad.after}) {
    for (Dim& amount : *amounts) amount = -amount;
  }
  return zero_padded(gradient, pad.before, pad.after);
}

/// `first`, and then the indices of a gather or a scatter.
Values with_indices(Values first, Value node) {
  first.insert(first.end(), node->operands.begin() + (node.as<Gather>() != nullptr ? 1 : 2),
               node->operands.end());
  return first;
}

Value of_scatter(Value node, Value gradient, size_t operand) {
  const Scatter& scatter = *node.as<Scatter>();
  Graph& graph = node.graph();
  const Value updates = node->operands[1];
  if (operand == 0)
    return scatter.op ? gradient : graph.add(scatter, with_indices({gradient, or_zeros({}, updates)}, node));
  const Value picked = graph.add(Gather(scatter.axis), with_indices({gradient}, node));
  if (scatter.op) return picked;
  // Of the updates to one place, only the last has any effect.
  const Shape all = node.shape();
  const Shape places(all.begin() + scatter.axis, all.begin() + scatter.axis + std::ssize(node->operands) - 2);
  Shape shape = node->operands[2].shape();
  const Value numbers = ops::reshape(ops::iota(graph, product(shape)), shape);
  const Value blank = ops::broadcast_to(ops::scalar_like(numbers, 0), places);
  const Value last = graph.add(Scatter(0, std::nullopt), with_indices({blank, numbers}, node));
  const Value wins = ops::equal(graph.add(Gather(0), with_indices({last}, node)), numbers);
  shape.resize(updates.rank() - scatter.axis, 1);
  return ops::where(ops::reshape(wins, shape), picked, 0);
}

Value of_fft(Value node, Value gradient, size_t operand) {
  if (operand != 0) throw UnsupportedError("its roots of unity are not constant");
  const Value roots = node->operands[1];
  const Value is_real = ops::equal(ops::positions(node.graph(), roots.shape(), 0), 0);
  return node.graph().add(Fft(), {gradient, ops::where(is_real, roots, -roots)});
}

/// Nothing if the primitive has no rule of its own.
std::optional<Value> of_operand(Value node, Value gradient, size_t operand) {
  const Value x = node->operands[operand];
  const auto is_one = [](int64_t step) { return step == 1; };
  if (node.as<Elementwise>() != nullptr) return of_elementwise(node, gradient, operand);
  if (node.as<Broadcast>() != nullptr) return of_broadcast(gradient, x.shape());
  if (node.as<Reshape>() != nullptr) return ops::reshape(gradient, x.shape());
  if (const auto* transpose = node.as<Transpose>())
    return ops::transpose(gradient, inverse(transpose->order));
  if (const auto* slice = node.as<Slice>(); slice != nullptr && std::ranges::all_of(slice->steps, is_one))
    return of_slice(*slice, gradient, x.shape());
  if (node.as<Pad>() != nullptr) return of_pad(node, gradient, operand);
  if (const auto* reduce = node.as<Reduce>();
      (reduce != nullptr && reduce->op == ScalarOp::Add) || undoes_broadcast(node))
    return ops::broadcast_to(gradient, x.shape());
  if (const auto* scan = node.as<Scan>(); scan != nullptr && scan->op == ScalarOp::Add)
    return ops::cumulative(ScalarOp::Add, gradient, scan->axis, false, true);
  if (node.as<Dot>() != nullptr) return of_dot(node, gradient, operand);
  if (is_usual_conv(node)) return of_conv(node, gradient, operand);
  if (const auto* gather = node.as<Gather>())
    return node.graph().add(Scatter(gather->axis, ScalarOp::Add),
                            with_indices({or_zeros({}, x), gradient}, node));
  if (const auto* scatter = node.as<Scatter>();
      scatter != nullptr && scatter->op.value_or(ScalarOp::Add) == ScalarOp::Add)
    return of_scatter(node, gradient, operand);
  if (node.as<Fft>() != nullptr) return of_fft(node, gradient, operand);
  if (node.as<AllReduce>() != nullptr) return node.graph().add(AllReduce(), {gradient});
  return std::nullopt;
}

Kernel meaning_of(Value node) {
  if (const auto* formula = node.as<Formula>()) return bound_kernel(formula->kernel, formula->sizes);
  if (const auto* fold = node.as<Fold>()) return bound_kernel(fold->kernel, fold->sizes);
  if (const auto* loops = node.as<Loops>()) return bound_kernel(loops->kernel, loops->sizes);
  if (!node->primitive->routine().empty()) throw UnsupportedError("it has no derivative");
  return kernel_of(node);
}

}  // namespace

Value of_broadcast(Value gradient, const Shape& from) {
  Integers stretched = ops::axis_range(0, gradient.rank());
  std::erase_if(stretched, [&](int64_t axis) { return from[axis] != 1; });
  const Value sums = ops::reduce_sum(gradient, stretched);
  Graph& graph = sums.graph();
  return sums.shape() == from ? sums : graph.add(sums_to(from, sums.shape(), graph.facts()), {sums});
}

Value times(Value gradient, Value factor) {
  return ops::elementwise(ScalarOp::MulOrZero, {gradient, factor});
}

Values apply_rule(const Demand& demand) {
  const Value node = demand.node;
  if (node.as<If>() != nullptr) return of_branch(demand);
  if (node.as<While>() != nullptr) return of_loop(demand);
  Values gradients(node->operands.size());
  if (const auto* concat = node.as<Concat>()) {
    Dim start = 0;
    for (size_t i = 0; i < gradients.size(); ++i) {
      const Dim count = node->operands[i].size(concat->axis);
      if (demand.wanted[i]) gradients[i] = ops::narrow(demand.seeds[0], concat->axis, start, count);
      start = start + count;
    }
    return gradients;
  }
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!demand.wanted[i]) continue;
    const std::optional<Value> gradient = of_operand(node, demand.seeds[0], i);
    // Pooling follows PyTorch.
    if (!gradient)
      return of_kernel(meaning_of(node), demand,
                       node.as<WindowReduce>() != nullptr ? Ties::First : Ties::Share);
    gradients[i] = *gradient;
  }
  return gradients;
}

}  // namespace supple::gradient

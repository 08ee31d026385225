#include "graph/kernels.h"

#include <algorithm>

namespace supple::primitives {
namespace {

/// Checks the operands, and returns the types of the outputs.
std::vector<KernelTensor> outputs_of(const SharedKernel& kernel, const Shape& sizes,
                                     std::span<const TensorType> operands, Facts& facts) {
  expect(kernel && kernel->size_symbols().size() == sizes.size(), "a kernel needs a value for each size");
  Kernel bound = bound_kernel(kernel, sizes);
  expect(bound.inputs.size() == operands.size(), "a kernel needs an operand for each input");
  for (size_t i = 0; i < operands.size(); ++i) {
    expect(bound.inputs[i].type.dtype == operands[i].dtype, "an operand does not suit the kernel's input");
    require_same_shape(facts.simplify(bound.inputs[i].type.shape), operands[i].shape, facts);
  }
  return std::move(bound.outputs);
}

TensorType only_output(const SharedKernel& kernel, const Shape& sizes, std::span<const TensorType> operands,
                       Facts& facts) {
  const std::vector<KernelTensor> outputs = outputs_of(kernel, sizes, operands, facts);
  expect(outputs.size() == 1 && kernel->statements.size() == 1, "the kernel must have one statement");
  return outputs[0].type;
}

/// The value of the kernel's only statement at an element of its output. Adds the indices that it reduces to
/// `reduced`.
Expr value_at(const Kernel& kernel, Operands& operands, const std::vector<Dim>& at,
              std::vector<Symbol>& reduced) {
  const Statement& statement = kernel.statements[0];
  DimMap<Dim> point;
  for (size_t axis = 0; axis < at.size(); ++axis) {
    if (Symbol::from(statement.subscripts[axis]->dim))
      point.emplace(statement.subscripts[axis]->dim, at[axis]);
  }
  for (const Symbol& index : statement.reduced)
    point.emplace(index, make_indices({index.extent()}, reduced, "k")[0]);
  return transform(substitute(statement.value, point), [&](const Expr& part) {
    if (part->kind == ExprKind::Read) {
      const auto input = std::ranges::find(kernel.inputs, part->name, &KernelTensor::name);
      return operands.lookup(static_cast<int>(input - kernel.inputs.begin()), part->operands);
    }
    if (part->kind != ExprKind::Check) return part;
    ExprNode node = *part.get();
    node.number = operands.failure(kernel.failures[part->number]);
    return Expr(std::move(node));
  });
}

}  // namespace

Kernel bound_kernel(const SharedKernel& kernel, const Shape& sizes) {
  DimMap<Dim> values;
  for (const Symbol& size : kernel->size_symbols()) values.emplace(size, sizes.at(values.size()));
  return rebind(*kernel, values);
}

TensorType Formula::infer(std::span<const TensorType> operands, Facts& facts) const {
  return only_output(kernel, sizes, operands, facts);
}

Expr Formula::element(Operands& operands, const std::vector<Dim>& at) const {
  std::vector<Symbol> none;
  return value_at(bound_kernel(kernel, sizes), operands, at, none);
}

TensorType Fold::infer(std::span<const TensorType> operands, Facts& facts) const {
  return only_output(kernel, sizes, operands, facts);
}

std::vector<Statement> Fold::statements(Operands& operands, const std::string& target) const {
  auto [statement, at] = statement_over(target, operands.result().shape);
  statement.reduction = kernel->statements[0].reduction;
  statement.value = value_at(bound_kernel(kernel, sizes), operands, at, statement.reduced);
  return {statement};
}

TensorType Loops::infer(std::span<const TensorType> operands, Facts& facts) const {
  outputs_of(kernel, sizes, operands, facts);
  return {DType::Bool, {}};
}

}  // namespace supple::primitives

#include "graph/lowering.h"

namespace supple {
namespace {

class StoredOperands final : public Operands {
 public:
  StoredOperands(Value value, Kernel& kernel) : value_(value), kernel_(kernel) {}

  int count() const override { return static_cast<int>(kernel_.inputs.size()); }
  const TensorType& type(int operand) const override { return kernel_.inputs[operand].type; }
  const TensorType& result() const override { return kernel_.outputs[0].type; }
  Expr at(int operand, const std::vector<Dim>& subscripts) override {
    return lookup(operand, to_exprs(subscripts));
  }

  Expr lookup(int operand, const std::vector<Expr>& subscripts) override {
    return read(kernel_.inputs[operand].name, type(operand).dtype, subscripts);
  }

  int failure(FailureText text) override {
    kernel_.failures.push_back(blame(value_, std::move(text)));
    return static_cast<int>(kernel_.failures.size()) - 1;
  }

 private:
  Value value_;
  Kernel& kernel_;
};

}  // namespace

Kernel kernel_of(Value value) {
  Kernel kernel;
  kernel.name = value->primitive->name();
  for (const Value& operand : value->operands) {
    kernel.inputs.push_back({"x" + std::to_string(kernel.inputs.size()), {operand.dtype(), operand.shape()}});
  }
  kernel.outputs.push_back({"y", {value.dtype(), value.shape()}});
  kernel.routine = value->primitive->routine();
  if (!kernel.routine.empty()) return kernel;
  const std::unique_ptr<Primitive> primitive = value->primitive->clone();
  simplify_attributes(*primitive, value.graph().facts());
  StoredOperands operands(value, kernel);
  kernel.statements = primitive->statements(operands, "y");
  return kernel;
}

FailureText blame(Value value, FailureText text) {
  if (!value->source.empty()) text.front().insert(0, value->source + ": ");
  return text;
}

}  // namespace supple

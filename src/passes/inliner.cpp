#include "passes/inliner.h"

#include "graph/lowering.h"

namespace supple::passes {

std::string tensor_name(Value value) { return "v" + std::to_string(value->id); }
int node_id(const std::string& tensor) { return std::stoi(tensor.substr(1)); }

class Inliner::NodeOperands final : public Operands {
 public:
  NodeOperands(Inliner& inliner, Value value) : inliner_(inliner), value_(value) {
    inliner.used_.emplace(value->id, value);
  }

  int count() const override { return static_cast<int>(value_->operands.size()); }
  const TensorType& type(int operand) const override { return value_->operands[operand]->type; }
  const TensorType& result() const override { return value_->type; }
  Expr at(int operand, const std::vector<Dim>& subscripts) override {
    return inliner_.at(value_->operands[operand], subscripts);
  }

  Expr lookup(int operand, const std::vector<Expr>& subscripts) override {
    return read(tensor_name(value_->operands[operand]), type(operand).dtype, subscripts);
  }

  int failure(FailureText text) override {
    inliner_.failures_.push_back(blame(value_, std::move(text)));
    return static_cast<int>(inliner_.failures_.size()) - 1;
  }

 private:
  Inliner& inliner_;
  Value value_;
};

size_t Inliner::ElementHash::operator()(const Element& element) const {
  size_t hash = element.first;
  for (const Dim& subscript : element.second) hash = hash_combine(hash, subscript.hash());
  return hash;
}

Expr Inliner::at(Value value, const std::vector<Dim>& subscripts) {
  if (value == pinned_.first) return pinned_.second;
  const auto* constant = value.as<primitives::Constant>();
  if (constant != nullptr && constant->value.count() == 1)
    return literal(constant->value.at(0), value.dtype());
  Element key(value->id, subscripts);
  if (const auto known = known_.find(key); known != known_.end()) return known->second;
  Expr element = is_stored_(value) ? read(tensor_name(value), value.dtype(), to_exprs(subscripts))
                                   : compute(value, subscripts);
  known_.emplace(std::move(key), element);
  return element;
}

Expr Inliner::compute(Value value, const std::vector<Dim>& subscripts) {
  NodeOperands operands(*this, value);
  return value->primitive->element(operands, subscripts);
}

std::vector<Statement> Inliner::statements(Value value) {
  NodeOperands operands(*this, value);
  return value->primitive->statements(operands, tensor_name(value));
}

}  // namespace supple::passes

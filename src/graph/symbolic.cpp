#include "graph/symbolic.h"

#include <algorithm>

#include "base/error.h"
#include "graph/lowering.h"
#include "shape/bounds.h"

namespace supple {
namespace {

using Elements = std::vector<Dim>;

/// Thrown when an expression leaves the arithmetic that a Dim can state.
struct NotSymbolic {};

bool may_carry_shape(Value value) {
  const std::optional<int64_t> count = product(value.shape()).constant();
  return !is_float(value.dtype()) && !is_coded(value.dtype()) && value.dtype() != DType::U64 && count &&
         *count <= kMostSymbolicElements && constant_shape(value.shape());
}

/// Whether a size is multiplied by at least 2 to the power of `bits` in it.
bool has_coefficient(const Dim& dim, int64_t bits) {
  const int64_t limit = int64_t{1} << bits;
  return std::ranges::any_of(
      dim.terms(), [&](const Term& term) { return term.coefficient >= limit || term.coefficient <= -limit; });
}

/// A Dim does not wrap. Sizes are taken to fit in their type, but not the likes of a hash or a high power.
bool may_wrap(ScalarOp op, const Elements& operands, const Dim& result, DType dtype) {
  constexpr size_t kHighestDegree = 16;
  const int64_t bits = 8 * size_of(dtype);
  if (op == ScalarOp::Div || op == ScalarOp::Rem) {
    const bool is_exact = op == ScalarOp::Div ? result * operands[1] == operands[0] : result == 0;
    return !is_exact && has_coefficient(operands[0], bits / 2 - 1);
  }
  if (op != ScalarOp::Mul || dtype == DType::Bool) return false;
  const auto is_high = [](const Term& term) { return term.factors.size() > kHighestDegree; };
  return has_coefficient(result, bits - 4) || std::ranges::any_of(result.terms(), is_high);
}

/// Division that rounds toward zero, by a divisor that is known to be positive or negative.
Dim truncating_div(const Dim& a, const Dim& b, const Facts& facts) {
  if (facts.at_most(b, -1)) return -truncating_div(a, -b, facts);
  if (!facts.at_most(1, b)) throw NotSymbolic();
  return facts.at_most(0, a) ? floor_div(a, b) : floor_div(max(a, 0), b) - floor_div(max(-a, 0), b);
}

Dim apply_symbolic(ScalarOp op, const Elements& x, DType result, const Facts& facts) {
  const bool logical = result == DType::Bool;
  switch (op) {
    case ScalarOp::Add: return x[0] + x[1];
    case ScalarOp::Sub: return x[0] - x[1];
    case ScalarOp::Mul: return x[0] * x[1];
    case ScalarOp::Div: return truncating_div(x[0], x[1], facts);
    case ScalarOp::Rem: return x[0] - x[1] * truncating_div(x[0], x[1], facts);
    case ScalarOp::Min: return min(x[0], x[1]);
    case ScalarOp::Max: return max(x[0], x[1]);
    case ScalarOp::Neg: return -x[0];
    case ScalarOp::Abs: return max(x[0], -x[0]);
    case ScalarOp::Equal: return is_equal(x[0], x[1]);
    case ScalarOp::Less: return is_less(x[0], x[1]);
    case ScalarOp::LessEqual: return 1 - is_less(x[1], x[0]);
    case ScalarOp::Select: return choose(x[0], x[1], x[2]);
    case ScalarOp::Cast: return logical ? 1 - is_equal(x[0], 0) : x[0];
    default: break;
  }
  if (logical && op == ScalarOp::And) return min(x[0], x[1]);
  if (logical && op == ScalarOp::Or) return max(x[0], x[1]);
  if (logical && op == ScalarOp::Xor) return 1 - is_equal(x[0], x[1]);
  if (logical && op == ScalarOp::Not) return 1 - x[0];
  throw NotSymbolic();
}

/// Runs the kernel of one node with a Dim for each element.
class SymbolicKernel {
 public:
  SymbolicKernel(Value value, std::vector<Elements> operands)
      : kernel_(kernel_of(value)), facts_(value.graph().facts()) {
    for (size_t i = 0; i < operands.size(); ++i) tensors_[kernel_.inputs[i].name] = std::move(operands[i]);
    tensors_[kernel_.outputs[0].name].resize(kernel_.outputs[0].type.count().constant_term());
  }

  Elements run() {
    for (const Statement& statement : kernel_.statements) {
      std::vector<Symbol> outer = statement.ordered;
      outer.insert(outer.end(), statement.indices.begin(), statement.indices.end());
      for_each_point(outer, [&] { element(statement.target, statement.subscripts) = result_of(statement); });
    }
    return tensors_[kernel_.outputs[0].name];
  }

 private:
  void for_each_point(std::span<const Symbol> indices, const std::function<void()>& body) {
    if (indices.empty()) return body();
    const std::optional<int64_t> extent = indices[0].extent().constant();
    if (!extent || *extent > kMostSymbolicElements) throw NotSymbolic();
    for (int64_t i = 0; i < *extent; ++i) {
      point_[indices[0]] = i;
      for_each_point(indices.subspan(1), body);
    }
  }

  Dim result_of(const Statement& statement) {
    if (!statement.reduction) return value_of(statement.value);
    const DType dtype = statement.value->dtype;
    const ScalarOp op = *statement.reduction;
    std::optional<Dim> total;
    for_each_point(statement.reduced, [&] {
      const Dim next = value_of(statement.value);
      total = total ? combine(op, {*total, next}, dtype, dtype) : next;
    });
    return total.value_or(identity_of(op, dtype).integer);
  }

  Dim& element(const std::string& tensor, const std::vector<Expr>& subscripts) {
    const std::optional<int64_t> offset =
        value_of(flat_offset(subscripts, kernel_.type_of(tensor).shape)).constant();
    if (!offset) throw NotSymbolic();
    return tensors_[tensor].at(*offset);
  }

  Dim combine(ScalarOp op, const Elements& values, DType operand, DType result) const {
    if (const auto constants = constant_shape(values)) {
      std::vector<Scalar> scalars;
      for (const int64_t constant : *constants) scalars.push_back(Scalar::of_integer(constant));
      return evaluate(op, scalars, operand, result).integer;
    }
    // Sizes are taken to fit in 32 bits where the model says so, but in nothing less.
    if (result != DType::I64 && result != DType::I32 && result != DType::Bool) throw NotSymbolic();
    Dim found = facts_.simplify(apply_symbolic(op, values, result, facts_));
    if (may_wrap(op, values, found, result)) throw NotSymbolic();
    return found;
  }

  Dim value_of(const Expr& expr) {
    const std::vector<Expr>& operands = expr->operands;
    switch (expr->kind) {
      case ExprKind::Constant: return expr->value.integer;
      case ExprKind::Index: return substitute(expr->dim, point_);
      case ExprKind::Read: return element(expr->name, operands);
      case ExprKind::Guard:
      case ExprKind::Check: {
        const Dim condition = value_of(operands[0]);
        if (condition == 1) return value_of(operands[1]);
        if (condition == 0 && expr->kind == ExprKind::Guard) return value_of(operands[2]);
        throw NotSymbolic();
      }
      default: break;
    }
    Elements values;
    for (const Expr& operand : operands) values.push_back(value_of(operand));
    return combine(expr->op, values, operands.back()->dtype, expr->dtype);
  }

  Kernel kernel_;
  const Facts& facts_;
  std::map<std::string, Elements> tensors_;
  DimMap<Dim> point_;
};

}  // namespace

std::optional<Elements> SymbolicEvaluator::elements(Value value) {
  // An explicit stack: a chain of shape arithmetic may be as long as the model.
  std::vector<Value> pending = {value};
  while (!pending.empty()) {
    const Value next = pending.back();
    const size_t waiting = pending.size();
    if (!known_.contains(next->id) && may_carry_shape(next)) {
      for (const Value& operand : next->operands) {
        if (!known_.contains(operand->id)) pending.push_back(operand);
      }
    }
    if (pending.size() > waiting) continue;
    if (!known_.contains(next->id)) known_[next->id] = compute(next);
    pending.pop_back();
  }
  const std::optional<Elements>& found = known_[value->id];
  return found ? std::optional(value.graph().facts().simplify(*found)) : std::nullopt;
}

std::optional<Elements> SymbolicEvaluator::compute(Value value) {
  if (!may_carry_shape(value) || value.as<primitives::Input>() != nullptr ||
      value->primitive->role() == Role::Control || !value->primitive->routine().empty())
    return std::nullopt;
  if (const auto* readback = value.as<primitives::ReadSize>()) return Elements{readback->size};
  if (const auto* sizes = value.as<primitives::Sizes>()) return sizes->values;
  if (const auto* constant = value.as<primitives::Constant>()) {
    Elements elements;
    for (int64_t i = 0; i < constant->value.count(); ++i)
      elements.emplace_back(constant->value.at(i).integer);
    return elements;
  }
  if (!value->primitive->routine().empty()) return std::nullopt;
  std::vector<Elements> operands;
  for (const Value& operand : value->operands) {
    const std::optional<Elements>& elements = known_[operand->id];
    if (!elements) return std::nullopt;
    operands.push_back(value.graph().facts().simplify(*elements));
  }
  try {
    return SymbolicKernel(value, std::move(operands)).run();
  } catch (const NotSymbolic&) {
    return std::nullopt;
  } catch (const ModelError&) {
    return std::nullopt;  // The arithmetic overflowed, so a kernel must do it, and wrap.
  }
}

}  // namespace supple

#pragma once

#include "graph/graph.h"

// Small questions about nodes, for whatever looks for a pattern in a graph.
namespace supple {

inline bool is_op(Value value, ScalarOp op) {
  const auto* elementwise = value.as<primitives::Elementwise>();
  return elementwise != nullptr && elementwise->op == op;
}

inline const std::string& label_of(Value input) { return input.as<primitives::Input>()->label; }

/// Whether each of its elements is one of its only operand's.
inline bool is_plain_view(Value value) {
  return value->primitive->role() == Role::View && value->operands.size() == 1 &&
         value->operands[0].dtype() == value.dtype();
}

/// The first node behind `value` that is no plain view.
inline Value behind_views(Value value) {
  while (is_plain_view(value)) value = value->operands[0];
  return value;
}

/// The one-element constant that `value` merely repeats, or null.
inline Value uniform_source(Value value) {
  value = behind_views(value);
  const auto* constant = value.as<primitives::Constant>();
  return constant != nullptr && constant->value.count() == 1 ? value : Value();
}

/// The value of every element, if they are all one constant.
inline std::optional<Scalar> uniform_value(Value value) {
  const Value source = uniform_source(value);
  return source ? std::optional(source.as<primitives::Constant>()->value.at(0)) : std::nullopt;
}

/// The same as a double.
inline std::optional<double> uniform_number(Value value) {
  const std::optional<Scalar> scalar = uniform_value(value);
  return scalar ? std::optional(convert(*scalar, value.dtype(), DType::F64).real) : std::nullopt;
}

}  // namespace supple

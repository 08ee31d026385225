#pragma once

#include "passes/views.h"

namespace supple::passes {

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

}  // namespace supple::passes

#include "host/size_rules.h"

#include <algorithm>

#include "host/subscripts.h"
#include "shape/bounds.h"

namespace supple {
namespace {

using Op = SizeRules::Op;
using primitives::Input;

constexpr int64_t kUnknown = SizeRules::kUnknown;

Op op_of(Atom::Kind kind) {
  if (kind == Atom::Kind::FloorDiv) return Op::Divide;
  if (kind == Atom::Kind::Broadcast) return Op::Broadcast;
  return kind == Atom::Kind::Min ? Op::Minimum : Op::Maximum;
}

/// Writes each distinct size once, as a formula.
class Formulas {
 public:
  explicit Formulas(SizeRules& rules) : rules_(rules) {}

  void declare(const Symbol& symbol) {
    if (known_.contains(symbol)) return;
    known_.emplace(symbol, append({Op::Symbol, std::ssize(rules_.symbols)}));
    const Interval allowed = interval_of(symbol);
    rules_.symbols.push_back({symbol.name(), allowed.low, allowed.high});
  }

  /// kUnknown if the size involves a symbol that was not declared.
  int64_t of(const Dim& size) {
    if (const auto found = known_.find(size); found != known_.end()) return found->second;
    return known_[size] = write(size);
  }

  Integers of(const Shape& shape) {
    Integers formulas;
    for (const Dim& size : shape) formulas.push_back(of(size));
    return formulas;
  }

  int64_t combine(Op op, int64_t a, int64_t b) {
    return a == kUnknown || b == kUnknown ? kUnknown : append({op, a, b});
  }

 private:
  int64_t append(const SizeRules::Formula& formula) {
    rules_.formulas.push_back(formula);
    return std::ssize(rules_.formulas) - 1;
  }

  int64_t write(const Dim& size) {
    if (size.is_constant()) return append({Op::Constant, size.constant_term()});
    if (const Atom* atom = size.as_atom()) {
      if (atom->kind == Atom::Kind::Symbol) return kUnknown;
      int64_t result = of(atom->arguments[0]);
      for (const Dim& next : std::span(atom->arguments).subspan(1))
        result = combine(op_of(atom->kind), result, of(next));
      return result;
    }
    int64_t sum = of(Dim(size.constant_term()));
    for (const Term& term : size.terms()) {
      int64_t product = of(Dim(term.coefficient));
      for (const AtomPointer& factor : term.factors)
        product = combine(Op::Multiply, product, of(Dim(factor)));
      sum = combine(Op::Add, sum, product);
    }
    return sum;
  }

  SizeRules& rules_;
  DimMap<int64_t> known_;
};

int64_t index_limit(Value input, Formulas& formulas) {
  int64_t limit = kUnknown;
  for (const Dim& size : indexed_sizes(input)) {
    // Where data decides the size, 0 is the safest subscript.
    const int64_t own = formulas.of(formulas.of(size) == kUnknown ? Dim(1) : size);
    limit = limit == kUnknown ? own : formulas.combine(Op::Minimum, limit, own);
  }
  return limit;
}

}  // namespace

SizeRules size_rules(const Graph& graph) {
  SizeRules rules;
  Formulas formulas(rules);
  for (const Value& input : graph.inputs()) {
    for (const Dim& size : input.as<Input>()->shape) {
      if (const std::optional<Symbol> symbol = Symbol::from(size)) formulas.declare(*symbol);
    }
  }
  for (const Value& input : graph.inputs()) {
    rules.inputs.push_back(formulas.of(input.as<Input>()->shape));
    rules.index_limits.push_back(is_integer(input.dtype()) ? index_limit(input, formulas) : kUnknown);
  }
  for (const Output& output : graph.outputs()) rules.outputs.push_back(formulas.of(output.value.shape()));

  const auto add_conditions = [&](const std::vector<Requirement>& requirements, bool is_required) {
    for (const auto& [kind, value, message] : requirements) {
      if (formulas.of(value) == kUnknown) continue;
      Integers mentioned = formulas.of(message.sizes());
      std::erase(mentioned, kUnknown);
      rules.conditions.push_back(
          {formulas.of(value), kind == Requirement::Kind::Zero, is_required, mentioned});
    }
  };
  add_conditions(graph.facts().requirements(), true);
  add_conditions(subscript_requirements(graph), false);
  return rules;
}

}  // namespace supple

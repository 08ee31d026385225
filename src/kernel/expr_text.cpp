#include "kernel/expr_text.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "base/text.h"
#include "kernel/infix.h"

namespace supple {
namespace {

struct Phrase {
  std::string text;
  Precedence precedence = Precedence::Unary;
};

/// Whether repeating it is clearer than naming it.
bool is_trivial(const Expr& expr) {
  const auto is_leaf = [](const Expr& part) { return part->operands.empty(); };
  if (expr->kind == ExprKind::Read || expr->kind == ExprKind::Splat) {
    return std::ranges::all_of(expr->operands, is_leaf);
  }
  return is_leaf(expr);
}

/// The operator that spells `expr`, or null. Logical marks are kept for bools, and `/` for exact division.
const Infix* infix_of(const Expr& expr) {
  const bool logical = expr->op == ScalarOp::And || expr->op == ScalarOp::Or;
  if (logical && expr->dtype != DType::Bool) return nullptr;
  if (expr->op == ScalarOp::Rem || (expr->op == ScalarOp::Div && !is_float(expr->dtype))) return nullptr;
  const auto* found = std::ranges::find(kInfixes, expr->op, &Infix::op);
  return found == kInfixes.end() ? nullptr : found;
}

/// Whether, as text, it is made of literals and sizes alone, and so would take the type of a cast around it.
bool is_untyped(const Expr& expr) {
  if (expr->dtype != DType::I64 && expr->dtype != DType::F32) return false;
  if (expr->kind == ExprKind::Constant || expr->kind == ExprKind::Index) return true;
  const bool chooses = expr->kind == ExprKind::Guard || expr->op == ScalarOp::Select;
  if (!chooses && (expr->kind != ExprKind::Apply || info(expr->op).result != ScalarOpInfo::Result::Same))
    return false;
  return std::ranges::all_of(std::span(expr->operands).subspan(chooses ? 1 : 0), is_untyped);
}

std::string literal_text(const Expr& expr) {
  const std::string value = scalar_text(expr->value, expr->dtype);
  const bool plain = expr->dtype == DType::F32 || expr->dtype == DType::Bool;
  return plain ? value : fmt::format("{}({})", short_name(expr->dtype), value);
}

class ExprPrinter {
 public:
  explicit ExprPrinter(SymbolNames& names) : names_(names) {}

  ExprText print(const std::vector<Expr>& exprs) && {
    for (const Expr& expr : exprs) count_uses(expr);
    for (const Expr& expr : exprs) result_.values.push_back(phrase(expr).text);
    return std::move(result_);
  }

 private:
  void count_uses(const Expr& expr) {
    if (++uses_[expr.get()] > 1) return;
    for (const Expr& operand : expr->operands) count_uses(operand);
  }

  Phrase phrase(const Expr& expr) {
    if (uses_[expr.get()] == 1 || is_trivial(expr)) return spell(expr);
    if (const auto found = named_.find(expr.get()); found != named_.end()) return {found->second};
    const std::string definition = spell(expr).text;
    const std::string name = fmt::format("${}", named_.size());
    result_.definitions.push_back(name + " = " + definition);
    named_.emplace(expr.get(), name);
    return {name};
  }

  /// The text of `expr` where it must bind at least as tightly as `needed`.
  std::string operand(const Expr& expr, Precedence needed) {
    const Phrase inner = phrase(expr);
    return inner.precedence < needed ? "(" + inner.text + ")" : inner.text;
  }

  std::string list(std::span<const Expr> exprs) {
    return join(exprs, [&](const Expr& expr) { return phrase(expr).text; });
  }

  Phrase spell(const Expr& expr) {
    const std::span<const Expr> operands = expr->operands;
    switch (expr->kind) {
      case ExprKind::Constant: return {literal_text(expr)};
      case ExprKind::Index: return index(expr->dim);
      case ExprKind::Apply: return application(expr);
      case ExprKind::Guard: return {fmt::format("select({})", list(operands))};
      case ExprKind::Check: return check(expr);
      case ExprKind::Read: return {fmt::format("{}[{}]", name_text(expr->name), list(operands))};
      case ExprKind::Variable: return {expr->name};
      case ExprKind::Load: return load(expr);
      case ExprKind::Splat: return {fmt::format("splat<{}>({})", expr->lanes, list(operands))};
      case ExprKind::Ramp: return {fmt::format("ramp<{}>", expr->lanes)};
      case ExprKind::Across: return {fmt::format("across<{}>({})", info(expr->op).name, list(operands))};
      case ExprKind::Shuffle: return {fmt::format("shuffle<{}>({})", join(expr->picks), list(operands))};
    }
    SUPPLE_BUG("an expression of no known kind");
  }

  Phrase index(const Dim& dim) {
    const Atom* atom = dim.as_atom();
    Precedence precedence = Precedence::Sum;
    if (dim.terms().size() == 1 && dim.constant_term() == 0) precedence = Precedence::Product;
    if (dim.is_constant() || (atom != nullptr && atom->kind != Atom::Kind::FloorDiv)) {
      precedence = Precedence::Unary;
    }
    return {names_.text(dim), precedence};
  }

  Phrase application(const Expr& expr) {
    const std::vector<Expr>& operands = expr->operands;
    if (const Infix* infix = infix_of(expr)) {
      const std::string left = operand(operands[0], infix->precedence);
      const std::string right = operand(operands[1], tighter(infix->precedence));
      return {fmt::format("{} {} {}", left, infix->mark, right), infix->precedence};
    }
    if (expr->op == ScalarOp::Neg) return {"-" + operand(operands[0], Precedence::Unary)};
    if (expr->op == ScalarOp::Not && expr->dtype == DType::Bool) {
      return {"!" + operand(operands[0], Precedence::Unary)};
    }
    std::string_view function = info(expr->op).name;
    if (expr->op == ScalarOp::Select) function = "blend";
    if (expr->op == ScalarOp::Cast) function = short_name(expr->dtype);
    if (expr->op == ScalarOp::Cast && is_float(expr->dtype) && !Symbol::from(operands[0]->dim) &&
        is_untyped(operands[0]))
      return {fmt::format("{}({}({}))", function, short_name(operands[0]->dtype), list(operands))};
    if (expr->op != ScalarOp::Bitcast) return {fmt::format("{}({})", function, list(operands))};
    return {fmt::format("bitcast<{}>({})", short_name(expr->dtype), list(operands))};
  }

  Phrase check(const Expr& expr) {
    const std::span<const Expr> operands = expr->operands;
    std::string text = fmt::format("check({}, {}", list(operands.first(2)), expr->number);
    if (operands.size() > 2) text += ", " + list(operands.subspan(2));
    return {text + ")"};
  }

  /// "x[offset]", or for a vector "x[offset, 8 lanes, stride 2, mask m]".
  Phrase load(const Expr& expr) {
    std::string text = name_text(expr->name) + "[" + phrase(expr->operands[0]).text;
    if (expr->lanes > 1) text += fmt::format(", {} lanes", expr->lanes);
    if (expr->lanes > 1 && expr->dim != 1) text += ", stride " + names_.text(expr->dim);
    if (expr->operands.size() > 1) text += ", mask " + phrase(expr->operands[1]).text;
    return {text + "]"};
  }

  SymbolNames& names_;
  std::unordered_map<const ExprNode*, int> uses_;
  std::unordered_map<const ExprNode*, std::string> named_;
  ExprText result_;
};

}  // namespace

ExprText to_text(const std::vector<Expr>& exprs, SymbolNames& names) {
  return ExprPrinter(names).print(exprs);
}

std::string to_text(const Expr& expr, SymbolNames& names) {
  const ExprText text = to_text(std::vector{expr}, names);
  if (text.definitions.empty()) return text.values[0];
  return fmt::format("let {} in {}", join(text.definitions), text.values[0]);
}

std::string to_text(const Expr& expr) {
  SymbolNames names;
  return to_text(expr, names);
}

}  // namespace supple

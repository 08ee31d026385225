#include "kernel/expr_parser.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace supple {
namespace {

using Values = const std::vector<Expr>&;

/// More would make a statement's loops too many to schedule.
constexpr size_t kMostIndices = 24;

/// `op` on values, as a size if they and the result are sizes.
Expr compute(ScalarOp op, Values values) {
  const bool squares = op == ScalarOp::Pow && values.size() == 2 && values[0]->dtype == values[1]->dtype &&
                       is_float(values[0]->dtype) && as_literal(values[1]).value_or(Scalar{}).real == 2;
  if (squares) return values[0] * values[0];
  const std::optional<std::vector<Dim>> sizes = to_dims(values);
  if (!sizes || std::ssize(*sizes) != info(op).arity) return operation(op, values);
  const Dim& a = sizes->front();
  const Dim& b = sizes->back();
  switch (op) {
    case ScalarOp::Add: return a + b;
    case ScalarOp::Sub: return a - b;
    case ScalarOp::Mul: return a * b;
    case ScalarOp::Min: return min(a, b);
    case ScalarOp::Max: return max(a, b);
    case ScalarOp::Neg: return -a;
    case ScalarOp::Abs: return max(a, -a);
    default: return operation(op, values);
  }
}

/// Integer division of data, rounded down.
Expr floor_quotient(const Expr& a, const Expr& b) {
  const Expr zero = literal(0.0, a->dtype);
  const Expr rest = operation(ScalarOp::Rem, {a, b});
  const Expr signs_differ = operation(ScalarOp::Xor, {less(rest, zero), less(b, zero)});
  return a / b - cast(both(negation(equal(rest, zero)), signs_differ), a->dtype);
}

/// The functions that are made of several scalar ops, or null.
Expr (*composite_named(std::string_view name))(const Expr& x, const Expr& one) {
  using Operand = const Expr&;
  if (name == "rsqrt") return [](Operand x, Operand one) { return one / operation(ScalarOp::Sqrt, {x}); };
  if (name == "relu")
    return [](Operand x, Operand one) { return operation(ScalarOp::Max, {x, literal(0.0, one->dtype)}); };
  if (name != "sigmoid") return nullptr;
  return [](Operand x, Operand one) {
    return one / (one + operation(ScalarOp::Exp, {operation(ScalarOp::Neg, {x})}));
  };
}

/// Whether a read in `second` may be safe only if `first` has been tested, as in `i > 0 && x[i - 1] > 0`.
bool protects(const Expr& first, const Expr& second) {
  return contains(second, [&](const Expr& part) {
    return part->kind == ExprKind::Read && (tests_indices(first) || !to_dims(part->operands));
  });
}

bool is_i64(const Expr& expr) { return expr->dtype == DType::I64; }

}  // namespace

bool tests_indices(const Expr& condition) {
  return contains(condition, [](const Expr& part) {
    return part->kind == ExprKind::Apply && part->dtype == DType::Bool && to_dims(part->operands);
  });
}

Operand ExprParser::expression(Precedence loosest) {
  Operand left = unary();
  while (true) {
    const auto* row = std::ranges::find_if(kInfixes, [&](const Infix& each) { return lexer_.at(each.mark); });
    if (row == kInfixes.end() || row->precedence < loosest) return left;
    const Token& mark = lexer_.next();
    left = infix(mark, *row, left, expression(tighter(row->precedence)));
  }
}

Operand ExprParser::infix(const Token& mark, const Infix& row, const Operand& left, const Operand& right) {
  if (row.op == ScalarOp::Div || row.op == ScalarOp::Rem) return divide(mark.place, row.op, left, right);
  if (row.op == ScalarOp::And || row.op == ScalarOp::Or) {
    if (left.natural_type() != DType::Bool || right.natural_type() != DType::Bool)
      Lexer::fail(mark, mark.text + " takes two conditions");
    const auto make = [op = row.op](Values x) {
      if (!protects(x[0], x[1])) return operation(op, x);
      return op == ScalarOp::And ? guard(x[0], x[1], truth(false)) : guard(x[0], truth(true), x[1]);
    };
    return Operand::apply(mark.place, {make}, {left, right});
  }
  const Operand result = scalar_op(mark.place, row.op, {row.swaps ? right : left, row.swaps ? left : right});
  return row.negates ? scalar_op(mark.place, ScalarOp::Not, {result}) : result;
}

Operand ExprParser::scalar_op(const Place& place, ScalarOp op, const std::vector<Operand>& operands) {
  const ScalarOpInfo& row = info(op);
  if (std::ssize(operands) != row.arity) {
    throw TextError(place, fmt::format("{} takes {} argument{}, not {}", row.name, row.arity,
                                       row.arity == 1 ? "" : "s", operands.size()));
  }
  const auto make = [op](Values values) {
    if (std::ranges::any_of(values, [&](const Expr& value) { return value->dtype != values[0]->dtype; })) {
      throw ModelError(fmt::format("{} cannot mix {} and {}: cast one of them, as in f32(...)", info(op).name,
                                   short_name(values.front()->dtype), short_name(values.back()->dtype)));
    }
    return compute(op, values);
  };
  return Operand::apply(place,
                        {make, row.result == ScalarOpInfo::Result::Same,
                         row.domain == ScalarOpInfo::Domain::Floats, op != ScalarOp::Div},
                        operands);
}

Operand ExprParser::divide(const Place& place, ScalarOp op, const Operand& left, const Operand& right) {
  if (left.is_typed() && right.is_typed() && left.natural_type() != right.natural_type())
    return scalar_op(place, op, {left, right});
  const auto make = [this, place, op, floors = subscript_depth_ > 0](Values x) -> Expr {
    const std::optional<std::vector<Dim>> sizes = to_dims(x);
    if (!is_integer(x[0]->dtype)) return operation(op, x);
    if (is_false(x[1]) || (sizes && sizes->back().constant().value_or(1) < 1))
      throw ModelError("a divisor must be positive");
    DimSet symbols;
    collect_symbols(x[1], symbols);
    const bool varies =
        std::ranges::any_of(indices_, [&](const Index& i) { return symbols.contains(i.symbol); });
    if (sizes && !varies) {
      divisors_.push_back({sizes->back(), place});
      return op == ScalarOp::Div ? floor_div(x[0]->dim, x[1]->dim) : mod(x[0]->dim, x[1]->dim);
    }
    if (!floors && !sizes) return operation(op, x);
    return op == ScalarOp::Div ? floor_quotient(x[0], x[1]) : x[0] - floor_quotient(x[0], x[1]) * x[1];
  };
  return Operand::apply(place, {.make = make, .is_exact = op == ScalarOp::Rem}, {left, right});
}

std::vector<Expr> ExprParser::subscripts() {
  std::vector<Expr> result;
  if (!lexer_.at("[")) return result;
  ++subscript_depth_;
  lexer_.list("[", "]", [&] {
    const Token& start = lexer_.peek();
    const Operand subscript = expression();
    if (!is_integer(subscript.natural_type())) {
      Lexer::fail(
          start, fmt::format("a subscript must be an integer, not {}", short_name(subscript.natural_type())));
    }
    deepest_subscript_ = std::max(deepest_subscript_, subscript.depth());
    result.push_back(cast(subscript.natural(start.place), DType::I64));
  });
  --subscript_depth_;
  return result;
}

Dim ExprParser::bound() {
  const Token& start = lexer_.peek();
  const Expr value = expression(Precedence::Sum).natural(start.place);
  if (as_dim(value) == nullptr) Lexer::fail(start, "a range takes only whole numbers, sizes and indices");
  return value->dim;
}

void ExprParser::definition() {
  const Token& start = lexer_.peek();
  const std::string name = lexer_.name();
  lexer_.expect("=");
  if (!definitions_.emplace(name, expression()).second) Lexer::fail(start, quote(name) + " is defined twice");
}

Operand ExprParser::unary() {
  std::vector<const Token*> marks;
  while ((lexer_.at("-") && !lexer_.at(Token::Kind::Number, 1)) || lexer_.at("!"))
    marks.push_back(&lexer_.next());
  Operand value = primary();
  for (; !marks.empty(); marks.pop_back())
    value =
        scalar_op(marks.back()->place, marks.back()->text == "-" ? ScalarOp::Neg : ScalarOp::Not, {value});
  return value;
}

Operand ExprParser::primary() {
  const bool is_negative = lexer_.accept("-");
  if (lexer_.at(Token::Kind::Number)) return Operand::number(lexer_.next(), is_negative);
  if (lexer_.accept("(")) {
    Operand inner = expression();
    lexer_.expect(")");
    return inner;
  }
  if (!lexer_.at_name()) lexer_.expected("a value");
  if (lexer_.at("[", 1)) return element();
  if (lexer_.at("(", 1) || (lexer_.at("bitcast") && lexer_.at("<", 1) && lexer_.at(">", 3))) return call();
  if (lexer_.at("inf") || lexer_.at("nan")) return Operand::number(lexer_.next(), false);
  if (lexer_.at("true") || lexer_.at("false")) return Operand(truth(lexer_.next().text == "true"));
  return name();
}

Operand ExprParser::name() {
  const Token& name = lexer_.peek();
  const KernelTensor* tensor = definition_.kernel.find(name.text);
  const auto defined = definitions_.find(name.text);
  const auto value = values_.find(name.text);
  if (defined == definitions_.end() && value == values_.end() && tensor != nullptr &&
      tensor->type.rank() == 0)
    return element();
  lexer_.next();
  if (defined != definitions_.end()) return defined->second;
  if (value != values_.end()) return Operand::size(value->second);
  const auto known = std::ranges::find(indices_, name.text, [](const Index& i) { return i.symbol.name(); });
  if (known != indices_.end()) return Operand::size(known->symbol);
  if (indices_.size() == kMostIndices) Lexer::fail(name, "the statement has too many indices");
  return Operand::size(indices_.emplace_back(Index{Symbol::bounded(name.text, {}, {}), name.place}).symbol);
}

Operand ExprParser::element() {
  const Token& start = lexer_.next();
  const KernelTensor* tensor = definition_.kernel.find(start.text);
  if (tensor == nullptr)
    Lexer::fail(start, "unknown tensor " + quote(start.text) + ": it is read before anything writes it");
  const int outer_depth = std::exchange(deepest_subscript_, 0);
  std::vector<Expr> at = subscripts();
  const int depth = std::exchange(deepest_subscript_, outer_depth) + 1;
  if (std::ssize(at) != tensor->type.rank()) {
    Lexer::fail(start, fmt::format("{} has rank {}, so it cannot take {} subscripts", quote(start.text),
                                   tensor->type.rank(), at.size()));
  }
  definition_.places.push_back(start.place);
  const auto guess = guesses_.find(start.text);
  return Operand(Expr({.kind = ExprKind::Read,
                       .dtype = tensor->type.dtype,
                       .operands = std::move(at),
                       .name = start.text,
                       .number = static_cast<int>(definition_.places.size()) - 1}),
                 guess == guesses_.end() ? "" : guess->second, depth);
}

Operand ExprParser::call() {
  const Token& name = lexer_.next();
  std::optional<DType> stated;
  if (lexer_.accept("<")) {
    stated = lexer_.dtype();
    lexer_.expect(">");
  }
  std::vector<Operand> operands;
  lexer_.list("(", ")", [&] { operands.push_back(expression()); });
  if (name.text == "check") return check(name, operands);
  if (name.text == "select" || name.text == "blend") return choice(name, operands);
  if (name.text == "broadcast" && !operands.empty()) {
    const auto make = [](Values values) {
      if (const auto sizes = to_dims(values)) return Expr(apply_atom(Atom::Kind::Broadcast, *sizes));
      throw ModelError("broadcast takes sizes");
    };
    return Operand::apply(name.place, {make}, operands);
  }
  const std::optional<DType> dtype = parse_dtype(name.text);
  const auto composite = composite_named(name.text);
  if ((dtype || stated || composite != nullptr) && operands.size() != 1)
    Lexer::fail(name, fmt::format("{} takes 1 argument, not {}", name.text, operands.size()));
  if (dtype) return conversion(name, *dtype, operands);
  if (stated) {
    const auto make = [stated](Values x) { return operation(ScalarOp::Bitcast, x, *stated); };
    return Operand::apply(name.place, {make, false}, operands);
  }
  if (composite != nullptr) {
    const auto make = [composite](Values x) { return composite(x[0], literal(1.0, x[0]->dtype)); };
    return Operand::apply(name.place, {make, true, name.text != "relu"}, operands);
  }
  const std::optional<ScalarOp> op = find_scalar_op(name.text);
  if (!op || op == ScalarOp::Cast || op == ScalarOp::Bitcast)
    Lexer::fail(name, "unknown function " + quote(name.text));
  return scalar_op(name.place, *op, operands);
}

Operand ExprParser::conversion(const Token& name, DType dtype, const std::vector<Operand>& operands) {
  // Literals are read at the stated precision, not cast from f32 or i64.
  const Operand& given = operands[0];
  const auto divides = [](const Expr& part) {
    return part->kind == ExprKind::Apply && part->op == ScalarOp::Div;
  };
  if (is_float(dtype) && given.is_typed() && contains(given.natural(name.place), divides))
    given.expect(dtype);
  const bool takes_type = is_float(dtype) || (is_integer(dtype) && given.natural_type() == DType::I64);
  const Operand typed(takes_type ? given.as(dtype, name.place) : given.natural(name.place), "",
                      given.depth());
  return Operand::apply(name.place, {[dtype](Values x) { return cast(x[0], dtype); }, false}, {typed});
}

Operand ExprParser::choice(const Token& name, const std::vector<Operand>& operands) {
  const std::string usage = name.text + " takes a condition and two values of one type";
  if (operands.size() != 3 || operands[0].natural_type() != DType::Bool) Lexer::fail(name, usage);
  const auto make = [usage, condition = operands[0].natural(name.place),
                     blends = name.text == "blend"](Values x) {
    if (x[0]->dtype != x[1]->dtype) throw ModelError(usage);
    return blends ? select(condition, x[0], x[1]) : guard(condition, x[0], x[1]);
  };
  return Operand::apply(name.place, {.make = make, .is_exact = false, .depth = operands[0].depth()},
                        {operands[1], operands[2]});
}

Operand ExprParser::check(const Token& name, const std::vector<Operand>& operands) const {
  std::vector<Expr> values;
  int depth = 0;
  for (const Operand& operand : operands) {
    values.push_back(operand.natural(name.place));
    depth = std::max(depth, operand.depth());
  }
  if (values.size() < 3 || values[0]->dtype != DType::Bool ||
      !std::ranges::all_of(std::span(values).subspan(2), is_i64)) {
    Lexer::fail(name, "check takes a condition, a value, the number of a failure, and its sizes");
  }
  const std::vector<FailureText>& failures = definition_.kernel.failures;
  const int64_t failure = as_literal(values[2]).value_or(Scalar::of_integer(-1)).integer;
  const std::vector<Expr> sizes(values.begin() + 3, values.end());
  if (failure < 0 || failure >= std::ssize(failures) || failures[failure].size() != sizes.size() + 1 ||
      sizes.size() > kFailureSizes) {
    Lexer::fail(name, fmt::format("there is no such failure with {} sizes", sizes.size()));
  }
  const auto make = [&](Values x) { return checked(values[0], x[0], static_cast<int>(failure), sizes); };
  return Operand::apply(name.place, {make, false}, {Operand(values[1], "", depth)});
}

}  // namespace supple

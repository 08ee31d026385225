#include "kernel/expr_parser.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace supple {
namespace {

using enum Token::Kind;

/// `op` on sizes, if its result is again a size.
Expr apply_to_sizes(ScalarOp op, const std::vector<Dim>& sizes) {
  if (std::ssize(sizes) != info(op).arity) return {};
  switch (op) {
    case ScalarOp::Add: return sizes[0] + sizes[1];
    case ScalarOp::Sub: return sizes[0] - sizes[1];
    case ScalarOp::Mul: return sizes[0] * sizes[1];
    case ScalarOp::Min: return min(sizes[0], sizes[1]);
    case ScalarOp::Max: return max(sizes[0], sizes[1]);
    case ScalarOp::Neg: return -sizes[0];
    default: return {};
  }
}

Expr apply_at(const Token& where, ScalarOp op, const std::vector<Expr>& operands,
              DType stated = DType::Bool) {
  try {
    const std::optional<std::vector<Dim>> sizes = to_dims(operands);
    if (sizes && where.text == "/") {
      if (sizes->back().constant().value_or(1) < 1) throw ModelError("a divisor must be positive");
      return floor_div(sizes->front(), sizes->back());
    }
    const Expr size = sizes ? apply_to_sizes(op, *sizes) : Expr();
    return size ? size : operation(op, operands, stated);
  } catch (const ModelError& error) {
    Lexer::fail(where, error.what());
  }
}

/// The type of the literal that starts `ahead` tokens on, if one does.
std::optional<DType> literal_type(const Lexer& lexer, size_t ahead) {
  if (lexer.at("-", ahead)) ++ahead;
  if (lexer.at(Number, ahead)) {
    return lexer.peek(ahead).text.find_first_of(".e") == std::string::npos ? DType::I64 : DType::F32;
  }
  if (lexer.at("[", ahead + 1)) return std::nullopt;
  if (lexer.at("inf", ahead) || lexer.at("nan", ahead)) return DType::F32;
  if (lexer.at("true", ahead) || lexer.at("false", ahead)) return DType::Bool;
  return std::nullopt;
}

bool is_i64(const Expr& expr) { return expr->dtype == DType::I64; }

}  // namespace

Expr ExprParser::expression(Precedence loosest) {
  Expr left = unary();
  while (true) {
    const auto* infix = std::ranges::find_if(kInfixes, [&](const Infix& row) { return lexer_.at(row.mark); });
    if (infix == kInfixes.end() || infix->precedence < loosest) return left;
    const Token& mark = lexer_.next();
    left = apply_at(mark, infix->op, {left, expression(tighter(infix->precedence))});
  }
}

Expr ExprParser::element() {
  const Token& start = lexer_.peek();
  const KernelTensor* tensor = find_tensor(kernel_, lexer_.name());
  if (tensor == nullptr) Lexer::fail(start, "unknown tensor " + quote(start.text));
  std::vector<Expr> subscripts;
  lexer_.list("[", "]", [&] { subscripts.push_back(expression()); });
  if (std::ssize(subscripts) != tensor->type.rank() || !std::ranges::all_of(subscripts, is_i64)) {
    Lexer::fail(start,
                fmt::format("{} takes {} subscripts of type i64", quote(start.text), tensor->type.rank()));
  }
  return read(tensor->name, tensor->type.dtype, std::move(subscripts));
}

void ExprParser::definition() {
  const Token& start = lexer_.peek();
  const std::string name = lexer_.name();
  lexer_.expect("=");
  if (!definitions_.emplace(name, expression()).second) Lexer::fail(start, quote(name) + " is defined twice");
}

Expr ExprParser::unary() {
  if (const std::optional<DType> dtype = literal_type(lexer_, 0))
    return literal(lexer_.scalar(*dtype), *dtype);
  if (!lexer_.at("-") && !lexer_.at("!")) return primary();
  const Token& mark = lexer_.next();
  return apply_at(mark, mark.text == "-" ? ScalarOp::Neg : ScalarOp::Not, {unary()});
}

Expr ExprParser::primary() {
  if (lexer_.accept("(")) {
    Expr inner = expression();
    lexer_.expect(")");
    return inner;
  }
  if (!lexer_.at_name()) lexer_.expected("a value");
  if (lexer_.at("[", 1)) return element();
  if (lexer_.at("(", 1)) return parse_dtype(lexer_.peek().text) ? conversion() : call();
  if (lexer_.at("bitcast") && lexer_.at("<", 1) && lexer_.at(">", 3)) return call();
  const Token& name = lexer_.next();
  const auto definition = definitions_.find(name.text);
  if (name.kind == Word && definition != definitions_.end()) return definition->second;
  const auto symbol = symbols_.find(name.text);
  if (symbol == symbols_.end()) Lexer::fail(name, "unknown name " + quote(name.text));
  return symbol->second;
}

Expr ExprParser::call() {
  const Token& name = lexer_.next();
  DType stated = DType::Bool;
  if (lexer_.accept("<")) {
    stated = lexer_.dtype();
    lexer_.expect(">");
  }
  const std::vector<Expr> operands = arguments();
  if (name.text == "check") return check(name, operands);
  if (name.text == "select") {
    if (operands.size() != 3 || operands[0]->dtype != DType::Bool ||
        operands[1]->dtype != operands[2]->dtype) {
      Lexer::fail(name, "select takes a condition and two values of one type");
    }
    return guard(operands[0], operands[1], operands[2]);
  }
  if (const auto sizes = to_dims(operands); sizes && name.text == "broadcast") {
    return apply_atom(Atom::Kind::Broadcast, *sizes);
  }
  const std::optional<ScalarOp> op = name.text == "blend" ? ScalarOp::Select : find_scalar_op(name.text);
  if (!op || op == ScalarOp::Cast) Lexer::fail(name, "unknown function " + quote(name.text));
  return apply_at(name, *op, operands, stated);
}

Expr ExprParser::conversion() {
  const Token& name = lexer_.peek();
  const DType dtype = lexer_.dtype();
  // A lone number is read at the stated precision, not cast from f32 or i64.
  if (!literal_type(lexer_, 1) || !lexer_.at(")", lexer_.at("-", 1) ? 3 : 2)) {
    return apply_at(name, ScalarOp::Cast, arguments(), dtype);
  }
  lexer_.expect("(");
  const Scalar value = lexer_.scalar(dtype);
  lexer_.expect(")");
  return literal(value, dtype);
}

Expr ExprParser::check(const Token& where, const std::vector<Expr>& operands) const {
  if (operands.size() < 3 || operands[0]->dtype != DType::Bool ||
      !std::ranges::all_of(std::span(operands).subspan(2), is_i64)) {
    Lexer::fail(where, "check takes a condition, a value, the number of a failure, and its sizes");
  }
  const int64_t failure = as_literal(operands[2]).value_or(Scalar::of_integer(-1)).integer;
  const std::vector<Expr> sizes(operands.begin() + 3, operands.end());
  if (failure < 0 || failure >= std::ssize(kernel_.failures) ||
      kernel_.failures[failure].size() != sizes.size() + 1 || sizes.size() > kFailureSizes) {
    Lexer::fail(where, fmt::format("there is no such failure with {} sizes", sizes.size()));
  }
  return checked(operands[0], operands[1], static_cast<int>(failure), sizes);
}

std::vector<Expr> ExprParser::arguments() {
  std::vector<Expr> values;
  lexer_.list("(", ")", [&] { values.push_back(expression()); });
  return values;
}

const KernelTensor* find_tensor(const Kernel& kernel, const std::string& name) {
  for (const auto* list : {&kernel.inputs, &kernel.outputs, &kernel.temporaries}) {
    const auto found = std::ranges::find(*list, name, &KernelTensor::name);
    if (found != list->end()) return &*found;
  }
  return nullptr;
}

}  // namespace supple

#include <algorithm>

#include "base/text.h"
#include "kernel/expr_parser.h"
#include "kernel/text.h"

namespace supple {
namespace {

using enum Token::Kind;

class KernelParser {
 public:
  explicit KernelParser(std::string_view text) : lexer_(text) {}

  Kernel parse() && {
    while (lexer_.at("size")) parse_declaration(lexer_, sizes_);
    lexer_.expect("def");
    kernel_.name = lexer_.name();
    lexer_.list("(", ")", [&] { declare(kernel_.inputs, NewNames::AreSizes); });
    lexer_.expect("->");
    lexer_.list("(", ")", [&] { declare(kernel_.outputs, NewNames::AreSizes); });
    line_with("{");
    while (!lexer_.at("}")) body_line();
    line_with("}");
    if (!lexer_.at(End)) lexer_.expected("the end of the text");
    return std::move(kernel_);
  }

 private:
  void line_with(std::string_view mark) {
    lexer_.expect(mark);
    lexer_.expect_line_end();
  }

  /// A keyword may also name a tensor, and then subscripts follow it.
  bool accept_keyword(std::string_view word) { return !lexer_.at("[", 1) && lexer_.accept(word); }

  void declare(std::vector<KernelTensor>& tensors, NewNames new_names) {
    const Token& start = lexer_.peek();
    const std::string name = lexer_.name();
    if (find_tensor(kernel_, name) != nullptr) Lexer::fail(start, quote(name) + " is declared twice");
    lexer_.expect(":");
    tensors.push_back({name, {lexer_.dtype(), parse_shape(lexer_, sizes_, new_names)}});
  }

  void body_line() {
    if (accept_keyword("temporary")) {
      declare(kernel_.temporaries, NewNames::AreErrors);
      lexer_.expect_line_end();
    } else if (accept_keyword("routine")) {
      kernel_.routine = lexer_.string();
      lexer_.expect_line_end();
    } else if (accept_keyword("failure")) {
      lexer_.expect(std::to_string(kernel_.failures.size()));
      lexer_.expect(":");
      FailureText& text = kernel_.failures.emplace_back();
      do text.push_back(lexer_.string());
      while (lexer_.accept(","));
      lexer_.expect_line_end();
    } else {
      kernel_.statements.push_back(statement());
    }
  }

  Statement statement() {
    SymbolScope scope = sizes_;
    Statement result;
    while (accept_keyword("for")) {
      result.ordered.push_back(range(scope));
      line_with("{");
    }
    // The ranges are written last, but everything before them uses their indices.
    const size_t start = lexer_.position();
    const std::vector<Symbol> indices = skip_to_ranges(scope);
    const size_t end = lexer_.position();
    lexer_.rewind(start);
    assignment(scope, result);
    if (!lexer_.at("where")) lexer_.expect_line_end();
    lexer_.rewind(end);

    for (const Symbol& index : indices) {
      const bool written =
          std::ranges::any_of(result.subscripts, [&](const Expr& at) { return depends_on(at, index); });
      (written || !result.reduction ? result.indices : result.reduced).push_back(index);
    }
    for (size_t i = 0; i < result.ordered.size(); ++i) line_with("}");
    return result;
  }

  /// Moves to the line after the statement, reading only its `where` clause.
  std::vector<Symbol> skip_to_ranges(SymbolScope& scope) {
    const auto at_line_end = [&] { return lexer_.at(LineEnd) || lexer_.at(End); };
    while (accept_keyword("let")) {
      while (!at_line_end()) lexer_.next();
      lexer_.next();
    }
    while (!at_line_end() && !accept_keyword("where")) lexer_.next();
    std::vector<Symbol> indices;
    if (!at_line_end()) {
      do indices.push_back(range(scope));
      while (lexer_.accept(","));
    }
    lexer_.expect_line_end();
    return indices;
  }

  Symbol range(SymbolScope& scope) {
    const Token& start = lexer_.peek();
    const std::string name = lexer_.name();
    for (const std::string_view mark : {"in", "0", ".."}) lexer_.expect(mark);
    const Dim extent = parse_dim(lexer_, scope);
    auto known = indices_.find(name);
    if (known == indices_.end() || known->second.extent() != extent) {
      known = indices_.insert_or_assign(name, Symbol::index(name, extent)).first;
    }
    if (!scope.insert(*known).second) Lexer::fail(start, quote(name) + " is declared twice");
    return known->second;
  }

  void assignment(SymbolScope& scope, Statement& result) {
    ExprParser parser(lexer_, scope, kernel_);
    while (accept_keyword("let")) {
      parser.definition();
      lexer_.expect_line_end();
    }
    const Token& start = lexer_.peek();
    const Expr target = parser.element();
    result.target = target->name;
    result.subscripts = target->operands;
    result.reduction = reduction();
    result.value = parser.expression();
    if (std::ranges::count(kernel_.inputs, result.target, &KernelTensor::name) > 0) {
      Lexer::fail(start, "cannot write to the input " + quote(result.target));
    }
    if (result.value->dtype != target->dtype) {
      Lexer::fail(start, fmt::format("{} holds {}, not {}", quote(result.target), short_name(target->dtype),
                                     short_name(result.value->dtype)));
    }
  }

  std::optional<ScalarOp> reduction() {
    if (lexer_.accept("+=")) return ScalarOp::Add;
    if (lexer_.accept("*=")) return ScalarOp::Mul;
    std::optional<ScalarOp> op;
    if (lexer_.at("min") || lexer_.at("max")) op = find_scalar_op(lexer_.next().text);
    lexer_.expect("=");
    return op;
  }

  Lexer lexer_;
  Kernel kernel_;
  SymbolScope sizes_;
  /// The latest index of each name.
  SymbolScope indices_;
};

}  // namespace

Kernel parse_kernel(std::string_view text) { return KernelParser(text).parse(); }

}  // namespace supple

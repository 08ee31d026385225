#include "shape/dim_text.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace supple {
namespace {

/// Words that mean something else wherever a symbol may stand.
constexpr auto kReserved = std::to_array<std::string_view>({"inf", "nan", "true", "false", "where"});

std::optional<Atom::Kind> function_named(std::string_view name) {
  if (name == "min") return Atom::Kind::Min;
  if (name == "max") return Atom::Kind::Max;
  if (name == "broadcast") return Atom::Kind::Broadcast;
  return std::nullopt;
}

class DimParser {
 public:
  DimParser(Lexer& lexer, SymbolScope& scope, NewNames new_names)
      : lexer_(lexer), scope_(scope), new_names_(new_names) {}

  Dim sum() {
    Dim value = product();
    while (lexer_.at("+") || lexer_.at("-")) {
      const bool adds = lexer_.next().text == "+";
      value = adds ? value + product() : value - product();
    }
    return value;
  }

 private:
  Dim product() {
    Dim value = factor();
    while (lexer_.at("*") || lexer_.at("/")) {
      const Token& operation = lexer_.next();
      const Dim right = factor();
      if (operation.text == "/" && right.constant().value_or(1) < 1) {
        Lexer::fail(operation, "a divisor must be positive");
      }
      value = operation.text == "*" ? value * right : floor_div(value, right);
    }
    return value;
  }

  Dim factor() {
    while (lexer_.at("-") && lexer_.at("-", 1)) lexer_.rewind(lexer_.position() + 2);
    if (lexer_.at(Token::Kind::Number, lexer_.at("-") ? 1 : 0)) return lexer_.integer();
    if (lexer_.accept("-")) return -factor();
    if (lexer_.accept("(")) {
      Dim value = sum();
      lexer_.expect(")");
      return value;
    }
    if (!lexer_.at_name()) lexer_.expected("a size");
    const Token& name = lexer_.next();
    return lexer_.at("(") ? call(name) : symbol(name);
  }

  Dim call(const Token& name) {
    const std::optional<Atom::Kind> kind = function_named(name.text);
    if (!kind) Lexer::fail(name, "sizes have no function " + quote(name.text));
    std::vector<Dim> arguments;
    lexer_.list("(", ")", [&] { arguments.push_back(sum()); });
    if (kind != Atom::Kind::Broadcast && arguments.size() != 2)
      Lexer::fail(name, name.text + " takes two sizes");
    return apply_atom(*kind, arguments);
  }

  Dim symbol(const Token& name) {
    if (const auto found = scope_.find(name.text); found != scope_.end()) return found->second;
    if (new_names_ == NewNames::AreErrors) Lexer::fail(name, "unknown size " + quote(name.text));
    return scope_.emplace(name.text, Symbol::size(name.text)).first->second;
  }

  Lexer& lexer_;
  SymbolScope& scope_;
  NewNames new_names_;
};

}  // namespace

std::string SymbolNames::text(const Dim& dim) { return renamed(dim).str(); }

std::string SymbolNames::text(const Shape& shape) {
  return "[" + join(shape, [&](const Dim& size) { return text(size); }) + "]";
}

std::string SymbolNames::declaration(DimSet symbols) {
  if (symbols.empty()) return "";
  // Bounds mention only older symbols, which this walk has yet to reach.
  for (auto symbol = symbols.end(); symbol != symbols.begin();) {
    const Atom& atom = *(--symbol)->as_atom();
    for (const std::optional<Dim>& bound : {atom.lower, atom.upper})
      collect_symbols(bound.value_or(0), symbols);
  }
  const auto declare = [&](const Dim& symbol) {
    const Atom& atom = *symbol.as_atom();
    const bool is_size = atom.lower == Dim(0);
    std::string result = text(symbol);
    if (!is_size) result += " >= " + (atom.lower ? text(*atom.lower) : "-inf");
    if (atom.upper) result += (is_size ? " <= " : " and <= ") + text(*atom.upper);
    return result;
  };
  return "size " + join(symbols, declare) + "\n";
}

Dim SymbolNames::renamed(const Dim& dim) {
  // An atom's name plays no part in its identity, so the copy has the same canonical form.
  return map_atoms(dim, [&](const AtomPointer& original) {
    Atom atom = *original;
    for (Dim& argument : atom.arguments) argument = renamed(argument);
    if (atom.kind == Atom::Kind::Symbol) {
      const auto [entry, is_new] = names_.try_emplace(Dim(original));
      if (is_new) entry->second = unused_name(atom.name);
      atom.name = entry->second;
    }
    return Dim(std::make_shared<const Atom>(std::move(atom)));
  });
}

std::string SymbolNames::unused_name(const std::string& wanted) {
  const auto [entry, is_new] = taken_.try_emplace(wanted, 1);
  if (is_new && std::ranges::find(kReserved, wanted) == kReserved.end()) return wanted;
  std::string name;
  do name = fmt::format("{}_{}", wanted, ++entry->second);
  while (!taken_.try_emplace(name, 1).second);
  return name;
}

Dim parse_dim(Lexer& lexer, SymbolScope& scope, NewNames new_names) {
  return DimParser(lexer, scope, new_names).sum();
}

Shape parse_shape(Lexer& lexer, SymbolScope& scope, NewNames new_names) {
  Shape shape;
  lexer.list("[", "]", [&] { shape.push_back(parse_dim(lexer, scope, new_names)); });
  return shape;
}

void parse_declaration(Lexer& lexer, SymbolScope& scope) {
  lexer.expect("size");
  do {
    const Token& start = lexer.peek();
    const std::string name = lexer.name();
    std::optional<Dim> lower = Dim(0);
    std::optional<Dim> upper;
    if (lexer.accept(">=")) {
      const bool unbounded = lexer.at("inf", 1) && lexer.accept("-") && lexer.accept("inf");
      lower = unbounded ? std::nullopt : std::optional(parse_dim(lexer, scope));
      lexer.accept("and");
    }
    if (lexer.accept("<=")) upper = parse_dim(lexer, scope);
    if (!scope.emplace(name, Symbol::bounded(name, lower, upper)).second) {
      Lexer::fail(start, quote(name) + " is declared twice");
    }
  } while (lexer.accept(","));
  lexer.expect_line_end();
}

}  // namespace supple

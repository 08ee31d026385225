#include "shape/lexer.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "base/error.h"
#include "base/text.h"

namespace supple {
namespace {

using enum Token::Kind;

/// Longer ones come before their prefixes.
constexpr auto kPunctuation = std::to_array<std::string_view>(
    {"...", "..", "->", "==", "<=", ">=", "+=", "*=", "!=", "&&", "||", "(", ")", "[",
     "]",   "{",  "}",  ",",  ":",  "=",  "<",  ">",  "+",  "-",  "*",  "/", "%", "!"});
/// Bounds the recursion of the parsers.
constexpr int kDeepestBracket = 200;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

/// The whole of `text` as a `T`, if it is one.
template <typename T, typename... Format>
std::optional<T> read_number(std::string_view text, Format... format) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, format...);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

bool is_continuation(char c) { return (static_cast<unsigned char>(c) & 0xC0) == 0x80; }

std::string_view without_byte_order_mark(std::string_view text) {
  return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text;
}

/// Where the line that holds `position` ends, and where the next starts. A line ends with LF, CRLF or CR.
std::pair<size_t, size_t> line_end(std::string_view text, size_t position) {
  const size_t end = std::min(text.find_first_of("\r\n", position), text.size());
  return {end, std::min(end + (text.substr(end).starts_with("\r\n") ? 2 : 1), text.size())};
}

class Scanner {
 public:
  Scanner(std::string_view text, char sigil) : text_(without_byte_order_mark(text)), sigil_(sigil) {}

  std::vector<Token> tokens() && {
    while (at_ < text_.size()) {
      const char c = peek();
      if (c == '#') {
        at_ = line_end(text_, at_).first;
      } else if (c == '\n' || c == '\r') {
        if (open_.empty()) end_line();
        line_start_ = at_ = line_end(text_, at_).second;
        ++line_;
      } else if (c == ' ' || c == '\t') {
        ++at_;
      } else {
        tokens_.push_back(token());
      }
    }
    if (!open_.empty()) throw TextError(open_.back(), "this bracket is never closed");
    end_line();
    tokens_.push_back(here(End));
    return std::move(tokens_);
  }

 private:
  char peek(size_t ahead = 0) const { return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\0'; }
  Token here(Token::Kind kind) const { return {kind, "", {line_, static_cast<int>(at_ - line_start_) + 1}}; }

  void end_line() {
    if (!tokens_.empty() && tokens_.back().kind != LineEnd) tokens_.push_back(here(LineEnd));
  }

  Token token() {
    if (peek() == '"') return string();
    Token token = here(Punctuation);
    const size_t start = at_;
    if (is_digit(peek()) || (peek() == '.' && is_digit(peek(1)))) {
      token.kind = Number;
      skip_number();
    } else if (is_letter(peek()) || peek() == sigil_) {
      token.kind = Word;
      for (++at_; is_letter(peek()) || is_digit(peek());) ++at_;
    } else {
      skip_punctuation();
    }
    token.text = text_.substr(start, at_ - start);
    return token;
  }

  void skip_number() {
    const auto skip_digits = [&](size_t prefix) {
      for (at_ += prefix; is_digit(peek());) ++at_;
    };
    skip_digits(0);
    // `0..n` is a range.
    if (peek() == '.' && peek(1) != '.') skip_digits(1);
    const size_t exponent = peek(1) == '-' || peek(1) == '+' ? 2 : 1;
    if ((peek() == 'e' || peek() == 'E') && is_digit(peek(exponent))) skip_digits(exponent);
  }

  void skip_punctuation() {
    const auto* found = std::ranges::find_if(
        kPunctuation, [&](std::string_view mark) { return text_.substr(at_).starts_with(mark); });
    if (found == kPunctuation.end()) {
      size_t length = 1;
      while (length < 4 && is_continuation(peek(length))) ++length;
      Lexer::fail(here(Punctuation), "unexpected character " + quote(text_.substr(at_, length)));
    }
    if (*found == "(" || *found == "[") open_.push_back(here(Punctuation).place);
    if ((*found == ")" || *found == "]") && !open_.empty()) open_.pop_back();
    if (open_.size() > kDeepestBracket) throw TextError(open_.back(), "brackets nest too deeply");
    at_ += found->size();
  }

  Token string() {
    Token token = here(String);
    for (++at_; peek() != '"';) {
      if (at_ >= text_.size() || peek() == '\n') Lexer::fail(token, "the string does not end");
      token.text += peek() == '\\' ? escape() : text_[at_++];
    }
    ++at_;
    return token;
  }

  char escape() {
    const char kind = peek(1);
    if (kind == '"' || kind == '\\') {
      at_ += 2;
      return kind;
    }
    const auto byte = kind == 'x' ? read_number<std::uint8_t>(text_.substr(at_ + 2, 2), 16) : std::nullopt;
    if (!byte) Lexer::fail(here(String), "unknown escape");
    at_ += 4;
    return static_cast<char>(*byte);
  }

  std::string_view text_;
  char sigil_;
  std::vector<Token> tokens_;
  size_t at_ = 0;
  size_t line_start_ = 0;
  int line_ = 1;
  /// The brackets that are open.
  std::vector<Place> open_;
};

}  // namespace

std::string Place::str() const { return fmt::format("line {}, column {}: ", line, column); }

ModelError TextError::shown_in(std::string_view text) const {
  constexpr size_t kContext = 80;
  text = without_byte_order_mark(text);
  for (int line = 1; line < place_.line; ++line) text.remove_prefix(line_end(text, 0).second);
  text = text.substr(0, line_end(text, 0).first);
  const size_t column = std::min<size_t>(std::max(place_.column, 1) - 1, text.size());
  std::string shown;
  size_t caret = 0;
  for (size_t i = column - std::min(column, kContext); i < std::min(text.size(), column + kContext); ++i) {
    if (is_continuation(text[i])) continue;
    const char stand_in = text[i] == '\t' ? ' ' : '?';
    shown += text[i] >= ' ' && text[i] <= '~' ? text[i] : stand_in;
    caret += i < column ? 1 : 0;
  }
  return ModelError(fmt::format("{}\n  {}\n  {}^", what(), shown, std::string(caret, ' ')));
}

Lexer::Lexer(std::string_view text, char sigil) : tokens_(Scanner(text, sigil).tokens()) {}

const Token& Lexer::peek(size_t ahead) const {
  return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
}

const Token& Lexer::next() {
  const Token& token = peek();
  ++position_;
  return token;
}

bool Lexer::at(std::string_view text, size_t ahead) const {
  return !at(String, ahead) && peek(ahead).text == text;
}

bool Lexer::accept(std::string_view text) {
  if (!at(text)) return false;
  ++position_;
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!accept(text)) expected(quote(text));
}

void Lexer::expect_line_end() {
  if (!at(LineEnd)) expected("the end of the line");
  ++position_;
}

std::string Lexer::name() {
  if (!at_name()) expected("a name");
  return next().text;
}

std::string Lexer::string() {
  if (!at(String)) expected("a string");
  return next().text;
}

std::int64_t Lexer::integer() { return scalar(DType::I64).integer; }

DType Lexer::dtype() {
  const std::optional<DType> dtype = parse_dtype(peek().text);
  if (!dtype) expected("a type");
  ++position_;
  return *dtype;
}

Scalar Lexer::scalar(DType dtype) {
  const std::string sign = accept("-") ? "-" : "";
  const std::optional<Scalar> value = read_scalar(sign + peek().text, dtype);
  if (!value || at(String)) expected(fmt::format("a value of type {}", short_name(dtype)));
  ++position_;
  return *value;
}

void Lexer::fail(const Token& where, std::string_view message) { throw TextError(where.place, message); }

void Lexer::expected(std::string_view what) const {
  std::string found = quote(peek().text);
  if (at(LineEnd)) found = "the end of the line";
  if (at(End)) found = "the end of the text";
  fail(peek(), fmt::format("expected {}, not {}", what, found));
}

std::string name_text(std::string_view name) { return is_identifier(name) ? std::string(name) : quote(name); }

std::optional<Scalar> read_scalar(std::string_view text, DType dtype) {
  if (dtype == DType::Bool) {
    if (text != "true" && text != "false") return std::nullopt;
    return Scalar::of_integer(text == "true" ? 1 : 0);
  }
  if (is_float(dtype)) {
    // Reading a float32 by way of a double could round twice.
    const std::optional<double> real =
        dtype == DType::F64 ? read_number<double>(text) : std::optional<double>(read_number<float>(text));
    return real ? std::optional(narrow(Scalar::of_real(*real), dtype)) : std::nullopt;
  }
  const std::optional<std::int64_t> integer =
      dtype == DType::U64 ? std::optional<std::int64_t>(read_number<std::uint64_t>(text))
                          : read_number<std::int64_t>(text);
  if (!integer || narrow(Scalar::of_integer(*integer), dtype).integer != *integer) return std::nullopt;
  return Scalar::of_integer(*integer);
}

std::string scalar_text(Scalar value, DType dtype) {
  if (dtype == DType::Bool) return value.integer != 0 ? "true" : "false";
  if (is_float(dtype)) return float_text(value.real, dtype != DType::F64);
  if (dtype == DType::U64) return std::to_string(static_cast<std::uint64_t>(value.integer));
  return std::to_string(value.integer);
}

}  // namespace supple

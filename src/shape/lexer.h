#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/dtype.h"
#include "base/error.h"

namespace supple {

/// A place in a text. Both count from 1.
struct Place {
  int line = 0;
  int column = 0;

  /// "line 2, column 8: ", to start a message.
  std::string str() const;
};

/// A mistake at a place in a text. Its message starts with that place.
class TextError : public ModelError {
 public:
  TextError(const Place& place, std::string_view message)
      : ModelError(place.str() + std::string(message)), place_(place) {}

  /// The same error, followed by its line of `text` and a caret under its column.
  ModelError shown_in(std::string_view text) const;

 private:
  Place place_;
};

struct Token {
  enum class Kind : std::uint8_t { Word, Number, String, Punctuation, LineEnd, End };

  Kind kind;
  /// As written; for a string, its contents with the escapes undone.
  std::string text;
  Place place;
};

/// The tokens of a text form, and a position among them. Every error is a TextError.
///
/// `#` starts a comment. A word may start with `sigil`. A byte-order mark, blank lines, and line ends inside
/// parentheses or square brackets give no token.
class Lexer {
 public:
  explicit Lexer(std::string_view text, char sigil = '%');

  const Token& peek(size_t ahead = 0) const;
  const Token& next();
  bool at(Token::Kind kind, size_t ahead = 0) const { return peek(ahead).kind == kind; }
  /// Whether that token is this word or punctuation.
  bool at(std::string_view text, size_t ahead = 0) const;
  /// Whether the next token is a word or a string.
  bool at_name() const { return at(Token::Kind::Word) || at(Token::Kind::String); }

  /// Steps over `text` if it is next.
  bool accept(std::string_view text);
  void expect(std::string_view text);
  void expect_line_end();

  /// A word or a string.
  std::string name();
  std::string string();
  std::int64_t integer();
  DType dtype();
  /// A value as `scalar_text` prints it.
  Scalar scalar(DType dtype);

  /// Reads `open item, item... close`, calling `read_item` for each.
  template <typename ReadItem>
  void list(std::string_view open, std::string_view close, ReadItem read_item) {
    expect(open);
    if (accept(close)) return;
    do read_item();
    while (accept(","));
    expect(close);
  }

  size_t position() const { return position_; }
  void rewind(size_t position) { position_ = position; }

  [[noreturn]] static void fail(const Token& where, std::string_view message);
  /// Fails with "expected `what`", and says what is there instead.
  [[noreturn]] void expected(std::string_view what) const;

 private:
  std::vector<Token> tokens_;
  size_t position_ = 0;
};

/// Text that `Lexer::name` reads back: bare if it is an identifier, else quoted.
std::string name_text(std::string_view name);

/// The whole of `text` as a value of `dtype`, if it is one.
std::optional<Scalar> read_scalar(std::string_view text, DType dtype);

/// "1.5", "-inf", "7" or "true".
std::string scalar_text(Scalar value, DType dtype);

}  // namespace supple

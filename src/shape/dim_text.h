#pragma once

#include "shape/dim.h"
#include "shape/lexer.h"

// Symbolic sizes in the text forms. A line such as
//
//     size batch, length <= 512, rows >= 1 and <= length, offset >= -inf
//
// declares symbols, oldest first. A symbol is at least 0 unless the line says otherwise.
namespace supple {

/// Prints Dims so that distinct symbols have distinct names: a second "n" becomes "n_2".
class SymbolNames {
 public:
  std::string text(const Dim& dim);
  /// "[batch, 3]".
  std::string text(const Shape& shape);
  /// The `size` line for `symbols` and for those that their bounds mention; empty if there are none.
  std::string declaration(DimSet symbols);

 private:
  Dim renamed(const Dim& dim);
  std::string unused_name(const std::string& wanted);

  DimMap<std::string> names_;
  /// Each name in use, and the last suffix that was tried for it.
  std::map<std::string, int> taken_;
};

/// The symbols that a text has declared so far.
using SymbolScope = std::map<std::string, Symbol>;

/// What a name that is not in scope means.
enum class NewNames : std::uint8_t { AreErrors, AreSizes };

/// Reads the text of `Dim::str`.
Dim parse_dim(Lexer& lexer, SymbolScope& scope, NewNames new_names = NewNames::AreErrors);
/// Reads "[batch, 3]".
Shape parse_shape(Lexer& lexer, SymbolScope& scope, NewNames new_names = NewNames::AreErrors);
/// Reads one `size` line.
void parse_declaration(Lexer& lexer, SymbolScope& scope);

}  // namespace supple

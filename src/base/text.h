#pragma once

// A namespace of our own, so that a program may link the static runtime beside its own fmt.
#define FMT_BEGIN_NAMESPACE \
  namespace fmt {           \
  inline namespace for_supple {
#define FMT_END_NAMESPACE \
  }                       \
  }
#include <fmt/core.h>

#include <string>
#include <string_view>

namespace supple {

/// The text of each item, separated by `separator`.
template <typename Items, typename ToText>
std::string join(const Items& items, ToText to_text, std::string_view separator = ", ") {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!first) text += separator;
    text += to_text(item);
    first = false;
  }
  return text;
}

template <typename Items>
std::string join(const Items& items) {
  return join(items, [](const auto& item) { return fmt::format("{}", item); });
}

/// A user's text in double quotes. Quotes, backslashes, control characters and bytes that are not UTF-8 are
/// escaped, the last two as `\xNN`.
std::string quote(std::string_view text);

/// "1.5 MiB".
std::string bytes_text(double bytes);

/// The two sides of the `=` at `position`. If there is none, throws InputError with the `usage` expected.
std::pair<std::string, std::string> split_at(const std::string& text, size_t position,
                                             std::string_view usage);

/// Whether `text` is letters, digits and underscores, and starts with no digit.
bool is_identifier(std::string_view text);

/// The shortest text that reads back as `value`. It always has a point or an exponent, or is `inf` or `nan`.
std::string float_text(double value, bool single_precision);

}  // namespace supple

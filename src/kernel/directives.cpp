#include "kernel/directives.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace supple {
namespace {

using enum Directive::Kind;

/// In the order of `Directive::Kind`.
constexpr auto kWords =
    std::to_array<std::string_view>({"tile", "reorder", "parallel", "vectorize", "unroll", "cache"});
constexpr int64_t kLargestTile = int64_t{1} << 30;

}  // namespace

Directive parse_directive(Lexer& lexer, const std::string& target) {
  const auto* word = std::ranges::find_if(kWords, [&](std::string_view each) { return lexer.at(each); });
  if (word == kWords.end()) lexer.expected("one of " + join(kWords));
  Directive directive{.kind = static_cast<Directive::Kind>(word - kWords.begin()),
                      .target = target,
                      .place = lexer.next().place};
  const auto loop = [&] {
    const Token& name = lexer.peek();
    if (std::ranges::count(directive.loops, lexer.name()) > 0)
      Lexer::fail(name, quote(name.text) + " is named twice");
    directive.loops.push_back(name.text);
  };
  if (directive.kind == Cache) {
    directive.tensor = lexer.name();
    lexer.expect("at");
  }
  loop();
  if (directive.kind == Tile) {
    lexer.expect("by");
    const Token& size = lexer.peek();
    directive.size = lexer.integer();
    if (directive.size < 1 || directive.size > kLargestTile)
      Lexer::fail(size, fmt::format("a tile's size must be from 1 to {}", kLargestTile));
    lexer.expect("into");
    loop();
    lexer.expect(",");
    loop();
  }
  const bool takes_list = directive.kind == Reorder || directive.kind == Parallel || directive.kind == Unroll;
  while (takes_list && lexer.accept(",")) loop();
  return directive;
}

std::string to_text(const Directive& directive) {
  const std::span<const std::string> loops = directive.loops;
  if (directive.kind == Tile) {
    return fmt::format("tile {} by {} into {}", name_text(loops[0]), directive.size,
                       join(loops.subspan(1), name_text));
  }
  if (directive.kind == Cache)
    return fmt::format("cache {} at {}", name_text(directive.tensor), name_text(loops[0]));
  return fmt::format("{} {}", kWords[static_cast<size_t>(directive.kind)], join(loops, name_text));
}

}  // namespace supple

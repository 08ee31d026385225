#include "support/random_kernel.h"

#include <algorithm>
#include <map>
#include <random>
#include <set>
#include <vector>

#include "base/text.h"

namespace supple::test {
namespace {

/// Every axis has room for any sum of two indices. Integers wrap, so every order of a sum is exact.
constexpr std::string_view kHead =
    R"(def random(x: i32[N, M], w: i32[T]) -> (a: i32[N + M + T + 8, N + M + T + 8], b: i32[N + M + T + 8]) {
  a[p, q] = select(p < N && q < M, x[p, q], i32(p * 3 - q))
  b[p] = select(p < T, w[p], i32(p * p))
  c[p, q] = a[q, p] + 1
)";

constexpr std::string_view kSmoothHead =
    R"(def random(x: f64[N, M], w: f64[T]) -> (a: f64[N + M + T + 8, N + M + T + 8], b: f64[N + M + T + 8]) {
  a[p, q] = select(p < N && q < M, x[p, q], sin(f64(p * 31 - q * 7)))
  b[p] = select(p < T, w[p], cos(f64(p * p)))
  c[p, q] = a[q, p] * 0.7 + 0.1
)";

class Generator {
 public:
  Generator(uint64_t seed, bool is_smooth) : random_(seed), is_smooth_(is_smooth) {}

  std::string program(bool has_schedule) {
    text_ = is_smooth_ ? kSmoothHead : kHead;
    for (int64_t nests = 1 + pick(2); nests > 0; --nests) block(1 + pick(3), pick(2) == 0);
    text_ += "  a[p, q] = a[p, q] + c[p, q]\n}\n";
    return has_schedule ? text_ + schedule() : text_;
  }

 private:
  int64_t pick(int64_t count) { return static_cast<int64_t>(random_() % count); }
  std::string one_of(const std::vector<std::string>& choices) { return choices[pick(std::ssize(choices))]; }
  bool is_open(const std::string& index) const { return std::ranges::count(loops_, index) > 0; }
  static std::string size_of(const std::string& index) {
    return std::map<std::string, std::string>{{"t", "T"}, {"i", "N"}, {"j", "M"}}.at(index);
  }

  std::string range(const std::string& index, bool is_loop) {
    const std::string size = size_of(index);
    const int64_t kind = pick(12);
    if (kind == 0 && !loops_.empty()) return fmt::format("0..min({} + 1, {})", one_of(loops_), size);
    if (kind == 1 && !loops_.empty()) return fmt::format("{}..{}", one_of(loops_), size);
    if (kind == 2) return "0.." + size + " step 2";
    if (kind <= 4 && is_loop) return size + " - 1..-1 step -1";
    return kind == 5 ? "1.." + size + " - 1" : "0.." + size;
  }

  void block(int64_t depth, bool starts_with_time) {
    std::vector<std::string> closed;
    for (const char* index : {"t", "i", "j"}) {
      if (!is_open(index)) closed.emplace_back(index);
    }
    if (depth == 0 || closed.empty()) return statement();
    const std::string index = starts_with_time ? closed[0] : one_of(closed);
    text_ += fmt::format("for {} in {} {{\n", index, range(index, true));
    loops_.push_back(index);
    for (int64_t count = 1 + (pick(3) / 2); count > 0; --count)
      block(pick(4) == 0 ? 0 : depth - 1, starts_with_time);
    loops_.pop_back();
    text_ += "}\n";
  }

  /// Mostly `usual` plus a constant, so that the dependences are short.
  std::string subscript(const std::string& usual, const std::vector<std::string>& indices) {
    const int64_t kind = pick(24);
    if (kind == 0) return fmt::format("{} + {}", one_of(indices), pick(3));
    if (kind == 1) return fmt::format("{} + {}", usual, usual != "t" && is_open("t") ? "t" : "0");
    if (kind == 2) return fmt::format("{} - {}", size_of(usual), usual);
    if (kind == 3) return std::to_string(pick(4));
    return fmt::format("{} + {}", usual, 1 + pick(3));
  }

  void statement() {
    // The indices that play the parts of the row and the column.
    std::vector<std::string> axes = {"i", "j"};
    if (pick(3) == 0 && is_open("t")) axes[pick(2)] = "t";
    if (pick(6) == 0) std::swap(axes[0], axes[1]);
    const bool is_vector = pick(4) == 0;
    const bool is_flat = is_vector && pick(2) == 0;
    if (is_flat) axes[0] = axes[1];
    const auto element = [&](const std::string& tensor) {
      if (tensor == "b") return fmt::format("b[{}]", subscript(axes[1], axes));
      return fmt::format("{}[{}, {}]", tensor, subscript(axes[0], axes), subscript(axes[1], axes));
    };
    const std::string target = is_vector ? "b" : one_of({"a", "a", "c"});
    std::string value = element(target);
    value = is_smooth_ ? fmt::format("sin({}) * tanh({})", value, element("c")) : value + " * 3";
    for (int64_t terms = pick(3); terms >= 0; --terms)
      value += one_of({" + ", " - "}) + element(one_of({target, target, "a", "b", "c"}));
    if (pick(8) == 0) value = fmt::format("select({} > 1, {}, {})", axes[1], value, element("a"));
    if (is_open("t") && pick(2) == 0) value += " + w[t]";
    std::vector<std::string> ranges;
    for (const std::string& index : std::set(axes.begin(), axes.end())) {
      if (!is_open(index)) ranges.push_back(index + " in " + range(index, false));
    }
    const bool reduces = (is_vector && !is_flat && !is_open(axes[0])) || pick(12) == 0;
    const std::string plain = is_vector ? fmt::format("b[{} + 2]", axes[1])
                                        : fmt::format("{}[{} + 2, {} + 2]", target, axes[0], axes[1]);
    const std::string left = reduces ? element(target) : plain;
    if (!reduces && pick(6) == 0) value = left + " + " + element("c");
    text_ += fmt::format("  {} {} {}{}\n", left, reduces ? one_of({"+=", "max="}) : "=", value,
                         ranges.empty() ? "" : "  where " + join(ranges));
  }

  std::string schedule() {
    std::vector<std::string> loops = {"i", "j"};
    std::string text = "schedule {\n";
    for (const std::string index : {"i", "j"}) {
      if (pick(2) == 0) continue;
      text += fmt::format("tile {0} by {1} into {0}o, {0}i\n", index, one_of({"2", "3", "16"}));
      std::erase(loops, index);
      loops.insert(loops.end(), {index + "o", index + "i"});
    }
    std::ranges::shuffle(loops, random_);
    if (pick(3) > 0) text += "reorder " + join(loops) + "\n";
    if (pick(3) == 0) text += "parallel " + loops[0] + "\n";
    if (pick(3) == 0)
      text += fmt::format("cache {} at {}\n", one_of({"a", "b", "c"}), loops[pick(std::ssize(loops) - 1)]);
    if (pick(2) == 0) text += one_of({"vectorize ", "unroll "}) + loops.back() + "\n";
    return text + "}\n";
  }

  std::mt19937_64 random_;
  bool is_smooth_;
  std::string text_;
  std::vector<std::string> loops_;
};

}  // namespace

std::string random_kernel(std::uint64_t seed, bool has_schedule) {
  return Generator(seed, false).program(has_schedule);
}

std::string random_smooth_kernel(std::uint64_t seed) { return Generator(seed, true).program(false); }

}  // namespace supple::test

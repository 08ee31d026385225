#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "tools/calls/inputs.h"

namespace supple::tools {
namespace {

using Condition = SizeRules::Condition;
/// Values, by the positions of their symbols.
using Fixed = std::map<size_t, int64_t>;

constexpr int64_t kDefaultSize = 16;
/// Networks for images halve them about five times.
constexpr int64_t kDefaultImageSize = 64;
/// A state makes the room that a call needs, so any capacity will do that holds nothing back.
constexpr int64_t kAmpleCapacity = int64_t{1} << 30;
constexpr int64_t kFarthestStep = 4096;
constexpr int kMostRepairs = 64;

/// The first axis is taken for the batch, and any other in a 4-D input with few channels for an image's side.
int64_t default_size(const std::vector<SizeSpec>& shape, size_t axis) {
  const auto is_colour = [](const SizeSpec& size) { return size == SizeSpec(1) || size == SizeSpec(3); };
  const bool image = shape.size() == 4 && (is_colour(shape[1]) || is_colour(shape[3]));
  if (axis == 0 && shape.size() > 1) return 1;
  return image ? kDefaultImageSize : kDefaultSize;
}

/// Gives the sizes of one input to those of its symbols that have none yet.
void bind(const SizeRules& rules, size_t input, const Integers& shape, Fixed& values) {
  for (size_t axis = 0; axis < std::min(shape.size(), rules.inputs[input].size()); ++axis) {
    if (const std::optional<size_t> symbol = rules.symbol_of(rules.inputs[input][axis]))
      values.emplace(*symbol, shape[axis]);
  }
}

/// Those of the symbols in the caller's inputs.
Fixed default_sizes(const Artifact& artifact, const std::map<std::string, int64_t>& wishes) {
  Fixed sizes;
  for (size_t input = 0; input < artifact.caller_inputs().size(); ++input) {
    const std::vector<SizeSpec>& declared = artifact.inputs[input].shape;
    Integers shape;
    for (size_t axis = 0; axis < declared.size(); ++axis) shape.push_back(default_size(declared, axis));
    bind(artifact.sizes, input, shape, sizes);
  }
  for (auto& [position, size] : sizes) {
    const SizeRules::Symbol& symbol = artifact.sizes.symbols[position];
    const auto wish = wishes.find(symbol.name);
    size = std::clamp(wish != wishes.end() ? wish->second : size, symbol.least, symbol.most);
  }
  return sizes;
}

/// Those of the symbols in the other inputs, when the state is new.
Fixed state_sizes(const Artifact& artifact) {
  Fixed sizes;
  size_t input = artifact.caller_inputs().size();
  for (const StateTensor& tensor : artifact.state.tensors) {
    Integers shape;
    for (const StartSize& size : tensor.start) shape.push_back(size.input ? 1 : size.fixed);
    if (tensor.growing_axis) shape[*tensor.growing_axis] = kAmpleCapacity;
    bind(artifact.sizes, input++, shape, sizes);
  }
  for (; input < artifact.inputs.size(); ++input) bind(artifact.sizes, input, {0}, sizes);
  return sizes;
}

/// The sizes of the given tensors. The runtime reports those that do not suit the signature.
Fixed sizes_of_tensors(const Artifact& artifact, const std::map<std::string, Tensor>& tensors) {
  const std::span<const TensorSpec> inputs = artifact.caller_inputs();
  Fixed sizes;
  for (const auto& [name, tensor] : tensors) {
    const auto input = std::ranges::find(inputs, name, &TensorSpec::name);
    if (input == inputs.end()) {
      throw InputError(fmt::format("unknown input {}; the model's inputs are {}", quote(name),
                                   join(inputs, [](const TensorSpec& spec) { return quote(spec.name); })));
    }
    bind(artifact.sizes, input - inputs.begin(), tensor.shape(), sizes);
  }
  return sizes;
}

void fix_by_name(const SizeRules& rules, const std::string& name, int64_t size, const Fixed& all,
                 Fixed& fixed) {
  if (size < 0) throw InputError(fmt::format("the size {} cannot be negative", quote(name)));
  bool found = false;
  for (const auto& [symbol, unused] : all) {
    if (rules.symbols[symbol].name != name) continue;
    found = true;
    const int64_t known = fixed.emplace(symbol, size).first->second;
    if (known != size)
      throw InputError(fmt::format("{} is {} in a given input, not {}", quote(name), known, size));
  }
  if (found) return;
  const std::string names =
      join(all, [&](const auto& entry) { return quote(rules.symbols[entry.first].name); });
  throw InputError(
      fmt::format("unknown size {}; {}", quote(name),
                  all.empty() ? "the model's shapes are fixed" : "the model's sizes are " + names));
}

/// Changes one open size at a time, each time to meet the first condition that fails.
class SizeSearch {
 public:
  SizeSearch(const SizeRules& rules, bool only_required, Integers& sizes, const Fixed& fixed)
      : rules_(rules), conditions_(rules.conditions), sizes_(sizes), fixed_(fixed) {
    if (only_required)
      std::erase_if(conditions_, [](const Condition& condition) { return !condition.is_required; });
  }

  /// Whether it met them all.
  bool run() {
    for (int repair = 0; repair < kMostRepairs; ++repair) {
      const size_t failing = first_failure(rules_.evaluate(sizes_));
      if (failing == conditions_.size()) return true;
      // A change that breaks an earlier condition is a last resort, and the next round must mend that one.
      if (!meet(failing, /*keep_earlier=*/true) && !meet(failing, /*keep_earlier=*/false)) break;
    }
    return false;
  }

 private:
  static bool holds(const Condition& condition, const Integers& values) {
    return condition.is_zero ? values[condition.formula] == 0 : values[condition.formula] >= 0;
  }

  size_t first_failure(const Integers& values) const {
    return std::ranges::find_if_not(conditions_, [&](const Condition& next) { return holds(next, values); }) -
           conditions_.begin();
  }

  /// The symbols of a formula that may change, the last first.
  std::vector<size_t> open_symbols(int64_t formula) const {
    std::vector<bool> is_part(formula + 1);
    is_part.back() = true;
    std::vector<size_t> open;
    for (int64_t i = formula; i >= 0; --i) {
      const auto& [op, a, b] = rules_.formulas[i];
      if (!is_part[i] || op == SizeRules::Op::Constant) continue;
      if (op != SizeRules::Op::Symbol) is_part[a] = is_part[b] = true;
      if (op == SizeRules::Op::Symbol && !fixed_.contains(a)) open.push_back(a);
    }
    return open;
  }

  bool meet(size_t failing, bool keep_earlier) {
    const std::vector<size_t> open = open_symbols(conditions_[failing].formula);
    const auto works = [&](size_t symbol, int64_t size) {
      const SizeRules::Symbol& allowed = rules_.symbols[symbol];
      if (size < allowed.least || size > allowed.most || tried_[symbol].contains(size)) return false;
      const int64_t before = std::exchange(sizes_[symbol], size);
      const Integers values = rules_.evaluate(sizes_);
      if (holds(conditions_[failing], values) && (!keep_earlier || first_failure(values) > failing)) {
        if (!keep_earlier) tried_[symbol].insert(before);
        return true;
      }
      sizes_[symbol] = before;
      return false;
    };
    // Sizes of 1 and 0 meet most conditions by broadcasting or by doing nothing, so they come last.
    for (const int64_t step : steps(conditions_[failing])) {
      for (const size_t symbol : open) {
        int64_t size = 0;
        if (!__builtin_add_overflow(sizes_[symbol], step, &size) && size > 1 && works(symbol, size))
          return true;
      }
    }
    return std::ranges::any_of(std::views::reverse(open),
                               [&](size_t symbol) { return works(symbol, 1) || works(symbol, 0); });
  }

  /// Small steps first; then those that would close the gap between two sizes in the failure's message.
  Integers steps(const Condition& condition) const {
    Integers result;
    for (int64_t step = 1; step <= kFarthestStep; ++step) result.insert(result.end(), {step, -step});
    const Integers values = rules_.evaluate(sizes_);
    for (const int64_t a : condition.mentioned) {
      for (const int64_t b : condition.mentioned) {
        if (int64_t gap = 0; !__builtin_sub_overflow(values[a], values[b], &gap)) result.push_back(gap);
      }
    }
    return result;
  }

  const SizeRules& rules_;
  std::vector<Condition> conditions_;
  Integers& sizes_;
  const Fixed& fixed_;
  /// Values that a symbol was moved away from, so that two conditions cannot undo each other for ever.
  std::map<size_t, std::set<int64_t>> tried_;
};

}  // namespace

Integers choose_sizes(const Artifact& artifact, const InputRequest& request) {
  const SizeRules& rules = artifact.sizes;
  const Fixed defaults = default_sizes(artifact, request.wishes);
  Fixed fixed = sizes_of_tensors(artifact, request.tensors);
  for (const auto& [name, size] : request.sizes) fix_by_name(rules, name, size, defaults, fixed);
  for (const auto& [symbol, size] : state_sizes(artifact)) {
    if (!defaults.contains(symbol)) fixed.emplace(symbol, size);
  }
  Integers sizes(rules.symbols.size());
  for (const auto& [symbol, size] : defaults) sizes[symbol] = size;
  for (const auto& [symbol, size] : fixed) sizes[symbol] = size;

  if (Integers found = sizes; SizeSearch(rules, /*only_required=*/false, found, fixed).run()) return found;
  SizeSearch(rules, /*only_required=*/true, sizes, fixed).run();
  return sizes;
}

}  // namespace supple::tools

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "shape/bounds.h"
#include "tools/inputs.h"
#include "tools/subscripts.h"

namespace supple::tools {
namespace {

using primitives::Input;
using Sizes = DimMap<Dim>;

constexpr int64_t kDefaultSize = 16;
/// Networks for images halve them about five times.
constexpr int64_t kDefaultImageSize = 64;
constexpr int64_t kFarthestStep = 4096;
constexpr int kMostRepairs = 64;

const std::string& label_of(Value input) { return input.as<Input>()->label; }
const Shape& declared_shape(Value input) { return input.as<Input>()->shape; }
const std::string& name_of(const Dim& symbol) { return symbol.as_atom()->name; }

/// The first axis is taken for the batch, and any other in a 4-D input with few channels for an image's side.
int64_t default_size(const Shape& shape, size_t axis) {
  const auto is_colour = [](const Dim& size) { return size == 1 || size == 3; };
  const bool image = shape.size() == 4 && (is_colour(shape[1]) || is_colour(shape[3]));
  int64_t size = image ? kDefaultImageSize : kDefaultSize;
  if (axis == 0 && shape.size() > 1) size = 1;
  const Interval allowed = interval_of(shape[axis]);
  return std::clamp(size, allowed.low, allowed.high);
}

Sizes default_sizes(const Graph& graph) {
  Sizes sizes;
  for (const Value& input : graph.inputs()) {
    const Shape& shape = declared_shape(input);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (Symbol::from(shape[axis])) sizes.emplace(shape[axis], default_size(shape, axis));
    }
  }
  return sizes;
}

/// The sizes of the given tensors. The runtime reports those that do not suit the signature.
Sizes sizes_of_tensors(const Graph& graph, const std::map<std::string, Tensor>& tensors) {
  Sizes sizes;
  for (const auto& [name, tensor] : tensors) {
    const auto input = std::ranges::find(graph.inputs(), name, label_of);
    if (input == graph.inputs().end()) {
      throw InputError(fmt::format("unknown input {}; the model's inputs are {}", quote(name),
                                   join(graph.inputs(), [](Value value) { return quote(label_of(value)); })));
    }
    const Shape& shape = declared_shape(*input);
    for (size_t axis = 0; axis < std::min(shape.size(), tensor.shape().size()); ++axis) {
      if (Symbol::from(shape[axis])) sizes.emplace(shape[axis], tensor.shape()[axis]);
    }
  }
  return sizes;
}

void fix_by_name(const std::string& name, int64_t size, const Sizes& all, Sizes& fixed) {
  if (size < 0) throw InputError(fmt::format("the size {} cannot be negative", quote(name)));
  bool found = false;
  for (const auto& [symbol, unused] : all) {
    if (name_of(symbol) != name) continue;
    found = true;
    const Dim& known = fixed.emplace(symbol, size).first->second;
    if (known != size) {
      throw InputError(fmt::format("{} is {} in a given input, not {}", quote(name), known.str(), size));
    }
  }
  if (found) return;
  const std::string names = join(all, [](const auto& entry) { return quote(name_of(entry.first)); });
  throw InputError(
      fmt::format("unknown size {}; {}", quote(name),
                  all.empty() ? "the model's shapes are fixed" : "the model's sizes are " + names));
}

/// Changes one open size at a time, each time to meet the first requirement that fails.
class SizeSearch {
 public:
  SizeSearch(const std::vector<Requirement>& requirements, Sizes& sizes, const Sizes& fixed)
      : sizes_(sizes), fixed_(fixed) {
    for (const Requirement& requirement : requirements) {
      DimSet used;
      collect_symbols(requirement.value, used);
      // The others involve sizes that depend on data.
      if (std::ranges::all_of(used, [&](const Dim& symbol) { return sizes.contains(symbol); })) {
        requirements_.push_back(&requirement);
      }
    }
  }

  /// Whether it met them all.
  bool run() {
    for (int repair = 0; repair < kMostRepairs; ++repair) {
      const size_t failing = first_failure();
      if (failing == requirements_.size()) return true;
      // A change that breaks an earlier requirement is a last resort, and the next round must mend that one.
      if (!meet(failing, /*keep_earlier=*/true) && !meet(failing, /*keep_earlier=*/false)) break;
    }
    return false;
  }

 private:
  bool holds(const Requirement* requirement) const {
    const int64_t value = substitute(requirement->value, sizes_).constant_term();
    return requirement->kind == Requirement::Kind::Zero ? value == 0 : value >= 0;
  }

  size_t first_failure() const {
    return std::ranges::find_if_not(requirements_, [&](const auto* next) { return holds(next); }) -
           requirements_.begin();
  }

  bool meet(size_t failing, bool keep_earlier) {
    DimSet open;
    collect_symbols(requirements_[failing]->value, open);
    std::erase_if(open, [&](const Dim& symbol) { return fixed_.contains(symbol); });
    const auto works = [&](const Dim& symbol, int64_t size) {
      const Interval allowed = interval_of(symbol);
      if (size < allowed.low || size > allowed.high || tried_[symbol].contains(size)) return false;
      const Dim before = std::exchange(sizes_[symbol], size);
      if (holds(requirements_[failing]) && (!keep_earlier || first_failure() > failing)) {
        if (!keep_earlier) tried_[symbol].insert(before.constant_term());
        return true;
      }
      sizes_[symbol] = before;
      return false;
    };
    // Sizes of 1 and 0 meet most requirements by broadcasting or by doing nothing, so they come last.
    for (const int64_t step : steps(requirements_[failing]->message)) {
      for (const Dim& symbol : std::views::reverse(open)) {
        const int64_t size = sizes_[symbol].constant_term() + step;
        if (size > 1 && works(symbol, size)) return true;
      }
    }
    return std::ranges::any_of(open, [&](const Dim& symbol) { return works(symbol, 1) || works(symbol, 0); });
  }

  /// Small steps first; then those that would close the gap between two sizes in the failure's message.
  Integers steps(const Message& message) const {
    Integers result;
    for (int64_t step = 1; step <= kFarthestStep; ++step) result.insert(result.end(), {step, -step});
    for (const Dim& a : message.sizes()) {
      for (const Dim& b : message.sizes()) result.push_back(substitute(a - b, sizes_).constant_term());
    }
    return result;
  }

  Sizes& sizes_;
  const Sizes& fixed_;
  std::vector<const Requirement*> requirements_;
  /// Values that a symbol was moved away from, so that two requirements cannot undo each other for ever.
  DimMap<std::set<int64_t>> tried_;
};

}  // namespace

DimMap<Dim> choose_sizes(const Graph& graph, const InputRequest& request) {
  Sizes sizes = default_sizes(graph);
  Sizes fixed = sizes_of_tensors(graph, request.tensors);
  for (const auto& [name, size] : request.sizes) fix_by_name(name, size, sizes, fixed);
  for (const auto& [symbol, size] : fixed) sizes[symbol] = size;

  std::vector<Requirement> wanted = graph.facts().requirements();
  std::ranges::move(subscript_requirements(graph), std::back_inserter(wanted));
  if (Sizes found = sizes; SizeSearch(wanted, found, fixed).run()) return found;
  SizeSearch(graph.facts().requirements(), sizes, fixed).run();
  return sizes;
}

}  // namespace supple::tools

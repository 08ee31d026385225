#include "onnx/input_shapes.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "shape/bounds.h"

namespace supple::onnx {
namespace {

/// A dimension as the model or the user states it: a size, or else a name that may be empty.
struct Stated {
  std::optional<int64_t> size;
  std::string name;
  std::optional<int64_t> at_most;
};

using StatedShape = std::optional<std::vector<Stated>>;

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

std::optional<int64_t> parse_integer(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

/// Exporters mark a dimension that has no name with "?" or a negative number.
std::string dimension_name(std::string_view text) {
  return std::string(text == "?" || parse_integer(text).value_or(0) < 0 ? "" : text);
}

/// Reads "3", "batch", "?" or "length<=512". A name that is no identifier must be one of the model's own.
std::optional<Stated> parse_dimension(std::string_view text, const std::set<std::string_view>& model_names) {
  const size_t bound = text.find("<=");
  const std::string_view head = trim(text.substr(0, bound));
  if (const std::optional<int64_t> size = parse_integer(head); size && *size >= 0)
    return bound == std::string_view::npos ? std::optional(Stated{size, "", {}}) : std::nullopt;
  Stated stated{{}, dimension_name(head), {}};
  if (head.empty() || !(stated.name.empty() || is_identifier(head) || model_names.contains(head)))
    return std::nullopt;
  if (bound == std::string_view::npos) return stated;
  stated.at_most = parse_integer(trim(text.substr(bound + 2)));
  return stated.at_most.value_or(-1) >= 0 ? std::optional(stated) : std::nullopt;
}

std::vector<Stated> restate(const proto::ValueInfo& input, std::string_view text,
                            const std::set<std::string_view>& model_names) {
  const std::string where = fmt::format("the shape {} for input {}", quote(text), quote(input.name));
  text = trim(text);
  if (text.starts_with('[') && text.ends_with(']')) text = trim(text.substr(1, text.size() - 2));
  std::vector<Stated> shape;
  for (size_t start = 0; !text.empty() && start <= text.size();) {
    const std::string_view item = text.substr(start, text.find(',', start) - start);
    const std::optional<Stated> stated = parse_dimension(item, model_names);
    if (!stated) {
      throw InputError(fmt::format(R"({}: {} is not a size, a name, "?" or a bound such as "length<=512")",
                                   where, quote(trim(item))));
    }
    shape.push_back(*stated);
    start += item.size() + 1;
  }
  if (input.shape && input.shape->size() != shape.size()) {
    throw InputError(
        fmt::format("{} has rank {}, but the input has rank {}", where, shape.size(), input.shape->size()));
  }
  return shape;
}

StatedShape declared_shape(const proto::ValueInfo& input) {
  if (!input.shape) return std::nullopt;
  std::vector<Stated> shape;
  for (const proto::Dimension& dimension : *input.shape) {
    shape.push_back({dimension.size >= 0 ? std::optional(dimension.size) : std::nullopt,
                     dimension_name(dimension.name),
                     {}});
  }
  return shape;
}

std::vector<StatedShape> stated_shapes(const std::vector<proto::ValueInfo>& inputs,
                                       const std::map<std::string, std::string>& restated) {
  std::vector<StatedShape> shapes;
  std::set<std::string_view> model_names;
  for (const proto::ValueInfo& input : inputs) {
    shapes.push_back(declared_shape(input));
    if (!input.shape) continue;
    for (const proto::Dimension& dimension : *input.shape) model_names.insert(dimension.name);
  }
  for (const auto& [name, text] : restated) {
    const auto input = std::ranges::find(inputs, std::string_view(name), &proto::ValueInfo::name);
    if (input == inputs.end()) {
      throw InputError(
          fmt::format("shapes: the model has no input {}; its inputs are {}", quote(name),
                      join(inputs, [](const proto::ValueInfo& known) { return quote(known.name); })));
    }
    shapes[input - inputs.begin()] = restate(*input, text, model_names);
  }
  return shapes;
}

/// Makes one symbol for each name. A bound on a name holds wherever that name stands, so all are read first.
class Symbols {
 public:
  explicit Symbols(const std::vector<StatedShape>& shapes) {
    for (const StatedShape& shape : shapes) {
      if (!shape) continue;
      for (const Stated& stated : *shape) {
        std::optional<int64_t>& bound = bounds_[stated.name];
        if (stated.at_most) bound = std::min(*stated.at_most, bound.value_or(INT64_MAX));
      }
    }
  }

  /// `fallback` names a dimension that has no name.
  Dim dimension(const Stated& stated, std::string fallback) {
    if (stated.size) return *stated.size;
    if (stated.name.empty()) {
      while (!bounds_.try_emplace(fallback).second) fallback += '_';
      return Symbol::size(fallback, stated.at_most);
    }
    if (!named_.contains(stated.name)) named_[stated.name] = Symbol::size(stated.name, bounds_[stated.name]);
    return named_[stated.name];
  }

 private:
  std::map<std::string, std::optional<int64_t>> bounds_;
  std::map<std::string, Dim> named_;
};

}  // namespace

std::vector<std::optional<Shape>> input_shapes(const std::vector<proto::ValueInfo>& inputs,
                                               const std::map<std::string, std::string>& restated) {
  const std::vector<StatedShape> stated = stated_shapes(inputs, restated);
  Symbols symbols(stated);
  std::vector<std::optional<Shape>> shapes(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!stated[i]) continue;
    Shape& shape = shapes[i].emplace();
    for (const Stated& dimension : *stated[i])
      shape.push_back(symbols.dimension(dimension, fmt::format("{}_{}", inputs[i].name, shape.size())));
  }
  return shapes;
}

Dim within(const Dim& size, const Interval& range) {
  const Interval own = interval_of(size);
  if (range.low <= own.low && own.high <= range.high) return size;
  const int64_t low = std::max(own.low, range.low);
  const int64_t high = std::min(own.high, range.high);
  if (low == high) return low;
  return Symbol::bounded(size.as_atom()->name, low,
                         high == INT64_MAX ? std::nullopt : std::optional<Dim>(high));
}

}  // namespace supple::onnx

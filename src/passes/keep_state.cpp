#include "passes/keep_state.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "graph/reshaping.h"
#include "ops/basic.h"

namespace supple::passes {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)

/// How an output extends an input: `output = view(concat(inverse view(input), more...))`, perhaps with no
/// view.
struct Growth {
  Value concat;
  /// The input's axis.
  int axis;
};

struct Pair {
  Value input;
  const Output* output;
  std::optional<Growth> growth;
};

const Input& declared(Value input) { return *input.as<Input>(); }

/// The axis of `whole` that a reshape to `part` leaves as its axis `axis`.
std::optional<int> kept_axis(const Shape& whole, const Shape& part, int64_t axis, const Facts& facts) {
  for (int kept = 0; kept < std::ssize(whole); ++kept) {
    if (facts.equal(whole[kept], part[axis]) &&
        facts.equal(product(std::span(whole).first(kept)), product(std::span(part).first(axis))))
      return kept;
  }
  return std::nullopt;
}

/// The axis along which `output` extends `input`, given the concatenation that it is a view of.
std::optional<int> extended_axis(Value input, Value concat, Value output) {
  const Value old = concat->operands[0];
  const int64_t axis = concat.as<Concat>()->axis;
  if (output == concat) return old == input ? std::optional<int>(axis) : std::nullopt;
  if (old->operands.size() != 1 || old->operands[0] != input) return std::nullopt;
  if (const auto* back = output.as<Transpose>()) {
    const auto* there = old.as<Transpose>();
    if (there == nullptr || there->order != inverse(back->order)) return std::nullopt;
    return there->order[axis];
  }
  if (old.as<Reshape>() == nullptr) return std::nullopt;
  const std::optional<int> kept = kept_axis(input.shape(), old.shape(), axis, input.graph().facts());
  if (!kept) return std::nullopt;
  Shape extended = input.shape();
  extended[*kept] = concat.size(axis);
  return extended == output.shape() ? kept : std::nullopt;
}

std::optional<Growth> find_growth(Value input, Value output) {
  const bool is_view = output.as<Transpose>() != nullptr || output.as<Reshape>() != nullptr;
  const Value concat = is_view ? output->operands[0] : output;
  if (concat.as<Concat>() == nullptr) return std::nullopt;
  const std::optional<int> axis = extended_axis(input, concat, output);
  if (!axis || declared(input).shape[*axis].is_constant()) return std::nullopt;
  return Growth{concat, *axis};
}

/// Whether the names follow the convention of exporters: "past_key_values.0.key" and "present.0.key".
bool is_named_as_pair(const std::string& input, const std::string& output) {
  return std::ranges::any_of(std::array<std::string_view, 2>{"past", "past_key_values"}, [&](auto prefix) {
    return input.starts_with(prefix) && output == "present" + input.substr(prefix.size());
  });
}

/// The output that `input` is to be taken from, or null.
const Output* find_output(const Graph& graph, Value input, const StateRequest& request) {
  const std::string& name = declared(input).label;
  const auto first = [&](const std::function<bool(const Output&)>& suits) {
    const auto found = std::ranges::find_if(graph.outputs(), suits);
    return found == graph.outputs().end() ? nullptr : &*found;
  };
  if (const auto pair = request.pairs.find(name); pair != request.pairs.end()) {
    const Output* named = first([&](const Output& output) { return output.name == pair->second; });
    if (named == nullptr) throw InputError("state: the model has no output " + quote(pair->second));
    return named;
  }
  if (!request.automatic) return nullptr;
  if (const Output* named = first([&](const Output& output) { return is_named_as_pair(name, output.name); }))
    return named;
  return first([&](const Output& output) { return find_growth(input, output.value).has_value(); });
}

void check_types(Value input, const Output& output) {
  const auto may_match = [](const Dim& a, const Dim& b) {
    return !a.is_constant() || !b.is_constant() || a == b;
  };
  if (input.dtype() == output.value.dtype() &&
      std::ranges::equal(input.shape(), output.value.shape(), may_match))
    return;
  throw InputError(fmt::format("state: input {} is {}, so it cannot take output {}, which is {}",
                               quote(declared(input).label), input->type.str(), quote(output.name),
                               output.value->type.str()));
}

std::vector<Pair> find_pairs(const Graph& graph, const StateRequest& request) {
  for (const auto& pair : request.pairs) {
    if (std::ranges::none_of(graph.inputs(),
                             [&](Value input) { return declared(input).label == pair.first; }))
      throw InputError("state: the model has no input " + quote(pair.first));
  }
  std::vector<Pair> pairs;
  for (const Value& input : graph.inputs()) {
    const Output* output = find_output(graph, input, request);
    if (output == nullptr) continue;
    if (std::ranges::count(pairs, output, &Pair::output) != 0)
      throw InputError(fmt::format("state: output {} is given to two inputs", quote(output->name)));
    check_types(input, *output);
    pairs.push_back({input, output, find_growth(input, output->value)});
  }
  if (pairs.empty()) {
    throw InputError(
        R"(state: no output extends an input, or is named "present..." after a "past..."; name the pairs)");
  }
  return pairs;
}

/// The axis among `inputs` that has this size, or that was broadcast to it.
std::optional<StartSize> find_source(const Dim& size, const std::vector<Value>& inputs) {
  for (int input = 0; input < std::ssize(inputs); ++input) {
    for (int axis = 0; axis < inputs[input].rank(); ++axis) {
      if (inputs[input].size(axis) == size) return StartSize{.input = input, .axis = axis};
    }
  }
  const Atom* atom = size.as_atom();
  if (atom == nullptr || atom->kind != Atom::Kind::Broadcast) return std::nullopt;
  for (const Dim& side : atom->arguments) {
    if (const std::optional<StartSize> source = find_source(side, inputs)) return source;
  }
  return std::nullopt;
}

StateTensor describe(const Pair& pair, const std::vector<Value>& caller_inputs) {
  StateTensor tensor;
  if (pair.growth) tensor.growing_axis = pair.growth->axis;
  for (int axis = 0; axis < pair.input.rank(); ++axis) {
    StartSize& start = tensor.start.emplace_back();
    if (axis == tensor.growing_axis) continue;
    // A size that only meets the others in a broadcast shows its source in the output.
    const Dim after = pair.output->value.size(axis);
    const bool is_broadcast = after.as_atom() != nullptr && after.as_atom()->kind == Atom::Kind::Broadcast;
    const Dim size = pair.input.size(axis);
    // A cache with no rows is of no use, so where nothing ties its batch, convention is the better guess.
    if (pair.growth && axis == 0 && !caller_inputs.empty() && caller_inputs[0].rank() > 0) start.input = 0;
    start = size.is_constant() ? StartSize{.fixed = size.constant_term()}
                               : find_source(is_broadcast ? after : size, caller_inputs).value_or(start);
  }
  return tensor;
}

class Rewriter {
 public:
  Rewriter(const Graph& graph, std::vector<Pair> pairs)
      : graph_(graph), pairs_(std::move(pairs)), replacements_(graph.nodes().size()) {}

  std::unique_ptr<Graph> run(StateLayout& layout) {
    add_inputs(layout);
    for (const Node& node : graph_.nodes()) {
      if (replacements_[node.id]) continue;
      std::vector<Value> operands;
      for (const Value& operand : node.operands) operands.push_back(replacements_[operand->id]);
      into_->set_source(node.source);
      const auto pair = std::ranges::find_if(
          pairs_, [&](const Pair& other) { return other.growth && other.growth->concat->id == node.id; });
      replacements_[node.id] =
          pair == pairs_.end() ? into_->add(*node.primitive, operands) : append(*pair, operands);
    }
    into_->set_source("");
    add_outputs(layout);
    return std::move(into_);
  }

 private:
  Value add_input(Value old, const Input& input) {
    into_->set_source(old->source);
    return into_->add(input);
  }

  void add_inputs(StateLayout& layout) {
    for (const Value& input : graph_.inputs()) {
      if (std::ranges::count(pairs_, input, &Pair::input) == 0)
        replacements_[input->id] = add_input(input, declared(input));
    }
    layout.caller_inputs = static_cast<int>(into_->inputs().size());
    for (const Pair& pair : pairs_) layout.tensors.push_back(describe(pair, into_->inputs()));
    for (const Pair& pair : pairs_) {
      Input buffer = declared(pair.input);
      if (pair.growth) buffer.shape[pair.growth->axis] = capacity_;
      replacements_[pair.input->id] = buffers_[pair.input->id] = add_input(pair.input, buffer);
    }
    for (const Pair& pair : pairs_) {
      if (!pair.growth) continue;
      const Input& input = declared(pair.input);
      const Dim& length = input.shape[pair.growth->axis];
      add_input(pair.input, Input("length of " + input.label, DType::Bool, {length, 0}, false));
      replacements_[pair.input->id] = ops::narrow(buffers_[pair.input->id], pair.growth->axis, 0, length);
    }
  }

  /// Writes all but the first of a concatenation's `parts` into the pair's buffer. Returns the whole.
  Value append(const Pair& pair, const std::vector<Value>& parts) {
    const Value concat = pair.growth->concat;
    const int64_t joined_axis = concat.as<Concat>()->axis;
    const int axis = pair.growth->axis;
    const auto* transpose = pair.output->value.as<Transpose>();
    Value& buffer = buffers_[pair.input->id];
    Dim length = pair.input.size(axis);
    for (const Value& part : std::span(parts).subspan(1)) {
      Shape shape = pair.input.shape();
      const Dim count = shape[axis] = part.size(joined_axis);
      const Value added =
          transpose != nullptr ? ops::transpose(part, transpose->order) : ops::reshape(part, shape);
      const Value positions = ops::narrow(ops::iota(*into_, length + count), 0, length, count);
      buffer = into_->add(Scatter(axis, std::nullopt), {buffer, added, positions});
      length = length + count;
    }
    // Later readers of the old part must not keep the old buffer alive, or it could not be overwritten.
    replacements_[pair.input->id] = ops::narrow(buffer, axis, 0, pair.input.size(axis));
    const Value whole = ops::narrow(buffer, axis, 0, length);
    const auto as_joined = [&](Value value, const Shape& shape) {
      return transpose != nullptr ? ops::transpose(value, inverse(transpose->order))
                                  : ops::reshape(value, shape);
    };
    replacements_[concat->operands[0]->id] = as_joined(replacements_[pair.input->id], parts[0].shape());
    return as_joined(whole, concat.shape());
  }

  void add_outputs(StateLayout& layout) {
    for (const Output& output : graph_.outputs()) {
      if (std::ranges::count(pairs_, &output, &Pair::output) == 0)
        into_->add_output({output.name, replacements_[output.value->id]});
    }
    layout.caller_outputs = static_cast<int>(into_->outputs().size());
    Shape lengths;
    int position = layout.caller_inputs;
    for (const Pair& pair : pairs_) {
      // Any other tensor gets a new buffer: overwriting it would leave nothing to go back to if the call
      // fails.
      const bool stays = pair.growth || pair.output->value == pair.input;
      into_->add_output({pair.output->name,
                         stays ? buffers_[pair.input->id] : replacements_[pair.output->value->id],
                         stays ? std::optional(position) : std::nullopt});
      ++position;
      if (!pair.growth) continue;
      lengths.push_back(pair.output->value.size(pair.growth->axis));
      into_->facts().require_at_most(lengths.back(), capacity_,
                                     Message(std::string(kStateNeedsCapacity)) << lengths.back());
    }
    if (!lengths.empty()) into_->add_output({"lengths", ops::sizes(*into_, {std::ssize(lengths)}, lengths)});
  }

  const Graph& graph_;
  std::vector<Pair> pairs_;
  std::unique_ptr<Graph> into_ = std::make_unique<Graph>(graph_.facts());
  std::vector<Value> replacements_;
  /// The latest contents of each pair's buffer, by the id of its old input.
  std::map<int, Value> buffers_;
  Symbol capacity_ = Symbol::size("capacity");
};

}  // namespace

std::unique_ptr<Graph> keep_state(const Graph& graph, const StateRequest& request, StateLayout& layout) {
  if (request.automatic || !request.pairs.empty())
    return Rewriter(graph, find_pairs(graph, request)).run(layout);
  layout = {static_cast<int>(graph.inputs().size()), static_cast<int>(graph.outputs().size()), {}};
  return rewrite(graph);
}

}  // namespace supple::passes

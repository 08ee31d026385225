#include "onnx/import.h"

#include <unordered_set>

#include "base/text.h"
#include "onnx/input_shapes.h"
#include "onnx/needs.h"
#include "onnx/source.h"
#include "ops/basic.h"
#include "shape/bounds.h"

namespace supple::onnx {
namespace {

using Kind = Form::Kind;

[[noreturn]] void refuse(const std::vector<std::string>& lines) {
  throw UnsupportedError("the model uses what Supple cannot compile:\n  " +
                         join(lines, std::identity(), "\n  "));
}

void apply_options(proto::ValueInfo& input, const ImportOptions& options) {
  // Exporters declare the first item's shape for a whole sequence, and no runtime checks it.
  if (input.is_sequence || (options.is_lenient && input.shape && input.shape->empty())) input.shape.reset();
  if (!input.shape) return;
  for (proto::Dimension& dimension : *input.shape) {
    if (const auto fixed = options.sizes.find(std::string(dimension.name)); fixed != options.sizes.end())
      dimension.size = fixed->second;
    if (options.is_lenient) dimension.name = {};
  }
}

/// One tensor that a graph takes.
struct Slot {
  std::string name;
  DType dtype;
  Shape shape;
};

/// The tensors that an input takes up. `ranks` has one for each, and counts only where none is declared.
std::vector<Slot> slots_of(const CallerInput& input, std::span<const Assumption> ranks) {
  std::vector<Slot> slots;
  for (const Assumption& assumed : ranks) {
    const std::string_view own = input.declared.name;
    const std::string name =
        input.declared.is_sequence ? item_name(own, std::ssize(slots)) : std::string(own);
    Shape shape = input.shape.value_or(Shape());
    while (!input.shape && shape.size() < assumed.sizes.size())
      shape.push_back(Symbol::size(fmt::format("{}_{}", name, shape.size())));
    slots.push_back({name, dtype_of(input.declared.data_type), shape});
  }
  return slots;
}

/// Throws InputError where the tensor would mislead an import. The compiled model checks the rest.
void expect_suits(const Tensor& tensor, const Slot& slot) {
  const auto fail = [&](const std::string& cause) {
    throw InputError(fmt::format("input {}: {}", quote(slot.name), cause));
  };
  if (tensor.dtype() != slot.dtype)
    fail(fmt::format("the dtype is {}, but the model takes {}", long_name(tensor.dtype()),
                     long_name(slot.dtype)));
  const auto fits = [](int64_t size, const Dim& declared) { return may_equal(size, declared); };
  if (!std::ranges::equal(tensor.shape(), slot.shape, fits))
    fail(fmt::format("the shape is [{}], but the model takes {}", join(tensor.shape()),
                     to_string(slot.shape)));
}

/// One pass over a model's nodes.
class Attempt {
 public:
  explicit Attempt(const Source& source) : source_(source), tensors_(source.loader()) {
    if (source.model().graph.outputs.empty()) throw ModelError("the model has no outputs");
  }

  /// Adds an input for any call, or else notes what only a call can tell.
  void declare(const CallerInput& input) {
    const proto::ValueInfo& declared = input.declared;
    if (input.has_default) {
      boundary_.inputs.push_back({Kind::None, 0});
      return;
    }
    const std::string source = "input " + quote(declared.name);
    try {
      if (declared.is_exotic)
        throw UnsupportedError("maps, sparse tensors and nested sequences are not supported");
      dtype_of(declared.data_type);
      if (input.shape && !declared.is_optional && !declared.is_sequence) {
        add(input, Form(), std::vector{Assumption{std::vector<Interval>(input.shape->size())}});
        return;
      }
      const char* cause = declared.is_sequence ? "the length of a sequence is known only in a call"
                                               : "its rank is not declared; state its shape with shapes=";
      open_inputs_.push_back(source + ": " + (declared.is_optional ? "an optional may be empty" : cause));
    } catch (const UnsupportedError& error) {
      obstacles_.unsupported.push_back(source + ": " + error.what());
    } catch (const ModelError& error) {
      throw ModelError(source + ": " + error.what());
    }
    bindings_.emplace_back(declared.name, Binding{{}, true});
  }

  /// Adds an input of this form, with an assumption for each of its tensors.
  void add(const CallerInput& input, const Form& form, std::span<const Assumption> assumptions) {
    graph_.set_source("input " + quote(input.declared.name));
    boundary_.inputs.push_back(form);
    std::vector<Value> values;
    for (const Slot& slot : slots_of(input, assumptions))
      values.push_back(add(slot, assumptions[values.size()]));
    if (form.kind == Kind::None && input.has_default) return;
    Binding& binding = bindings_.emplace_back(input.declared.name, Binding()).second;
    if (form.kind == Kind::Tensor) binding.value = values[0];
    if (form.kind == Kind::Sequence) binding.sequence = Sequence{dtype_of(input.declared.data_type), values};
    binding.is_none = form.kind == Kind::None;
  }

  void add_parameter(const proto::Tensor& initializer) {
    graph_.set_source("weight " + quote(initializer.name));
    const primitives::Input input(std::string(initializer.name), dtype_of(initializer.data_type),
                                  {initializer.dims.begin(), initializer.dims.end()}, true);
    bindings_.emplace_back(initializer.name, Binding{graph_.add(input)});
  }

  /// Imports the nodes, once every input is there.
  Imported run(const std::vector<std::string>& exposed = {}) {
    proto::Model extended;
    if (!exposed.empty()) extended = source_.model();
    extended.graph.outputs.insert(extended.graph.outputs.end(), exposed.begin(), exposed.end());
    const proto::Model& model = exposed.empty() ? source_.model() : extended;
    const std::vector<Binding> results = import_nodes(model, workspace_, bindings_, obstacles_);
    if (!obstacles_.unsupported.empty()) give_up();
    if (!obstacles_.undecided.empty() || !open_inputs_.empty()) {
      std::vector<std::string> lines = open_inputs_;
      lines.insert(lines.end(), obstacles_.undecided.begin(), obstacles_.undecided.end());
      return {nullptr, {}, {}, lines};
    }
    graph_.set_source("");
    std::unordered_set<std::string_view> seen;
    for (size_t i = 0; i < results.size(); ++i) {
      const std::string_view name = model.graph.outputs[i];
      if (seen.insert(name).second)
        results_.push_back({std::string(name), add_output(std::string(name), results[i])});
    }
    // Rebuilding drops the shape arithmetic, which is dead by now.
    return {rewrite(graph_), std::move(boundary_), std::move(results_), {}};
  }

  bool has_undecided_nodes() const { return !obstacles_.undecided.empty(); }
  Needs needs() { return {obstacles_, workspace_}; }

  [[noreturn]] void give_up() const {
    std::vector<std::string> lines = obstacles_.unsupported;
    lines.insert(lines.end(), obstacles_.undecided.begin(), obstacles_.undecided.end());
    refuse(lines);
  }

 private:
  Value add(const Slot& slot, const Assumption& assumed) {
    Shape shape;
    for (const Dim& size : slot.shape) {
      // A symbol's range is that of the first axis that has it.
      const Interval& range = assumed.sizes[shape.size()];
      if (!narrowed_.contains(size)) narrowed_[size] = size.is_constant() ? size : within(size, range);
      shape.push_back(narrowed_[size]);
    }
    boundary_.assumptions.push_back(assumed);
    // An input whose value is assumed stays in the signature, and nothing reads it.
    const Value input = graph_.add(primitives::Input(slot.name, slot.dtype, shape, false));
    return assumed.value ? ops::constant(graph_, *assumed.value) : input;
  }

  Form add_output(const std::string& name, const Binding& result) {
    if (result.is_none) return {Kind::None, 0};
    if (!result.sequence) {
      expect(static_cast<bool>(result.value), fmt::format("output {} has no value", quote(name)));
      graph_.add_output({name, result.value});
      return {};
    }
    const Sequence& sequence = *result.sequence;
    if (sequence.stacked) {
      graph_.add_output({name, sequence.stacked});
      graph_.add_output({name + ".shapes", sequence.shapes});
      return {Kind::Stacked, 2};
    }
    int count = 0;
    for (const Value& item : sequence.items) graph_.add_output({item_name(name, count++), item});
    return {Kind::Sequence, count};
  }

  const Source& source_;
  TensorLoader tensors_;
  Graph graph_;
  Workspace workspace_{graph_, tensors_};
  Obstacles obstacles_;
  Boundary boundary_;
  std::vector<Result> results_;
  std::vector<std::pair<std::string_view, Binding>> bindings_;
  std::vector<std::string> open_inputs_;
  DimMap<Dim> narrowed_;
};

/// Calls `visit` with each input, its form, and the position of its first tensor.
template <typename Visit>
void for_each_input(const std::vector<CallerInput>& inputs, const std::vector<Form>& forms, Visit visit) {
  size_t first = 0;
  for (size_t i = 0; i < inputs.size(); first += forms[i++].count) visit(inputs[i], forms[i], first);
}

std::unique_ptr<Graph> only_graph(const Source& source, const ImportOptions& options) {
  Imported imported = import_model(source, options);
  if (!imported.graph) refuse(imported.undecided);
  return std::move(imported.graph);
}

}  // namespace

std::vector<CallerInput> caller_inputs(const Source& source, const ImportOptions& options) {
  const proto::Graph& body = source.model().graph;
  std::unordered_set<std::string_view> initialized;
  for (const proto::Tensor& initializer : body.initializers) initialized.insert(initializer.name);
  std::vector<proto::ValueInfo> declared = body.inputs;
  if (!options.overrides_defaults || !source.has_defaults())
    std::erase_if(declared, [&](const proto::ValueInfo& input) { return initialized.contains(input.name); });
  for (proto::ValueInfo& input : declared) apply_options(input, options);
  const std::vector<std::optional<Shape>> shapes = input_shapes(declared, options.shapes);
  std::vector<CallerInput> inputs;
  for (size_t i = 0; i < declared.size(); ++i)
    inputs.push_back({declared[i], shapes[i], initialized.contains(declared[i].name)});
  return inputs;
}

std::vector<proto::ValueInfo> caller_outputs(const Source& source) {
  std::vector<proto::ValueInfo> outputs;
  std::unordered_set<std::string_view> seen;
  for (const proto::ValueInfo& output : source.model().graph.output_types) {
    if (seen.insert(output.name).second) outputs.push_back(output);
  }
  return outputs;
}

Imported import_model(const Source& source, const ImportOptions& options) {
  Attempt attempt(source);
  for (const CallerInput& input : caller_inputs(source, options)) attempt.declare(input);
  for (const std::string& name : options.parameters) {
    const proto::Tensor* initializer = source.initializer(name);
    SUPPLE_CHECK(initializer != nullptr, "a parameter must be an initializer");
    attempt.add_parameter(*initializer);
  }
  Imported imported = attempt.run(options.exposed);
  if (attempt.has_undecided_nodes() && !attempt.needs().can_be_met()) attempt.give_up();
  return imported;
}

Imported specialize(const Source& source, const ImportOptions& options, const Arguments& arguments) {
  const std::vector<CallerInput> inputs = caller_inputs(source, options);
  SUPPLE_CHECK(arguments.forms.size() == inputs.size(), "a call needs a form for each input");
  std::vector<Assumption> assumptions;
  for (const Tensor& tensor : arguments.tensors)
    assumptions.push_back({std::vector<Interval>(tensor.rank())});
  for_each_input(inputs, arguments.forms, [&](const CallerInput& input, const Form& form, size_t first) {
    for (const Slot& slot : slots_of(input, std::span(assumptions).subspan(first, form.count)))
      expect_suits(arguments.tensors[first++], slot);
  });
  try {
    // Each round assumes more, and in the end there is no more to assume.
    for (;;) {
      Attempt attempt(source);
      for_each_input(inputs, arguments.forms, [&](const CallerInput& input, const Form& form, size_t first) {
        attempt.add(input, form, std::span(assumptions).subspan(first, form.count));
      });
      if (Imported imported = attempt.run(); imported.graph) return imported;
      if (!attempt.needs().assume_more(arguments.tensors, assumptions)) attempt.give_up();
    }
  } catch (const ModelError& error) {
    throw InputError(fmt::format("the model cannot run on these inputs: {}", error.what()));
  }
}

std::unique_ptr<Graph> import_file(const std::filesystem::path& path, const ImportOptions& options) {
  return only_graph(Source(path), options);
}

std::unique_ptr<Graph> import_bytes(const std::shared_ptr<Storage>& bytes, const ImportOptions& options) {
  return only_graph(Source(bytes), options);
}

}  // namespace supple::onnx

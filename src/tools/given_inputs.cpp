#include "tools/given_inputs.h"

#include "base/error.h"
#include "base/text.h"
#include "host/host_program.h"
#include "host/size_rules.h"
#include "onnx/tensors.h"

namespace supple::tools {
namespace {

using Kind = Form::Kind;
using primitives::Input;

/// Adds an Input to `signature` for each tensor that the call passes for `input`.
Form declare(const onnx::CallerInput& input, const InputRequest& request, Graph& signature) {
  const auto add = [&](const std::string& name) {
    const auto given = request.tensors.find(name);
    if (given == request.tensors.end() && !input.shape) {
      throw InputError(fmt::format(
          "input {} has no declared rank: give it with --input, or state it with --shape", quote(name)));
    }
    const Shape shape =
        input.shape ? *input.shape : Shape(given->second.shape().begin(), given->second.shape().end());
    signature.add(Input(name, onnx::dtype_of(input.declared.data_type), shape, false));
  };
  const std::string name(input.declared.name);
  if (input.declared.is_sequence) {
    int count = 0;
    while (request.tensors.contains(item_name(name, count))) add(item_name(name, count++));
    return {count == 0 && input.declared.is_optional ? Kind::None : Kind::Sequence, count};
  }
  if (input.declared.is_optional && !request.tensors.contains(name)) return {Kind::None, 0};
  add(name);
  return {};
}

/// 0, 1, 2... are valid axes wherever any are, which random numbers seldom are.
void count_up(const Tensor& tensor) {
  for (int64_t i = 0; i < tensor.count(); ++i) tensor.set(i, Scalar::of_integer(i));
}

std::set<std::string> size_names(const Graph& graph) {
  std::set<std::string> names;
  for (const Value& input : graph.inputs()) {
    for (const Dim& size : input.as<Input>()->shape) {
      if (const std::optional<Symbol> symbol = Symbol::from(size)) names.insert(symbol->name());
    }
  }
  return names;
}

}  // namespace

Artifact signature_of(const Graph& graph) {
  Artifact artifact;
  for (const Value& input : graph.inputs())
    artifact.inputs.push_back(spec_of(input.as<Input>()->label, {input.dtype(), input.as<Input>()->shape}));
  artifact.sizes = size_rules(graph);
  return artifact;
}

DimMap<Dim> sizes_for(const Graph& graph, const InputRequest& request) {
  const Artifact signature = signature_of(graph);
  const Integers values = choose_sizes(signature, request);
  DimMap<Dim> sizes;
  for (size_t input = 0; input < graph.inputs().size(); ++input) {
    const Shape& shape = graph.inputs()[input].as<Input>()->shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (const std::optional<size_t> symbol = signature.sizes.symbol_of(signature.sizes.inputs[input][axis]))
        sizes.emplace(shape[axis], values[*symbol]);
    }
  }
  return sizes;
}

onnx::Imported specialize(const onnx::Source& source, const onnx::ImportOptions& options,
                          InputRequest& request) {
  Graph signature;
  onnx::Arguments arguments;
  for (const onnx::CallerInput& input : onnx::caller_inputs(source, options))
    arguments.forms.push_back(declare(input, request, signature));
  arguments.tensors = make_inputs(signature_of(signature), request);
  const auto name_of = [&](size_t position) { return signature.inputs()[position].as<Input>()->label; };
  for (size_t i = 0; i < arguments.tensors.size(); ++i) {
    if (is_integer(arguments.tensors[i].dtype()) && !request.tensors.contains(name_of(i)))
      count_up(arguments.tensors[i]);
  }

  onnx::Imported imported = onnx::specialize(source, options, arguments);
  for (size_t i = 0; i < arguments.tensors.size(); ++i) {
    if (imported.boundary.assumptions[i].value) request.tensors[name_of(i)] = arguments.tensors[i];
  }
  const std::set<std::string> still_free = size_names(*imported.graph);
  std::erase_if(request.sizes, [&](const auto& entry) { return !still_free.contains(entry.first); });
  return imported;
}

}  // namespace supple::tools

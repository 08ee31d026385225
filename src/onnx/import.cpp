#include "onnx/import.h"

#include <unordered_set>

#include "base/text.h"
#include "onnx/input_shapes.h"
#include "onnx/node_importer.h"
#include "onnx/tensors.h"

namespace supple::onnx {
namespace {

using NamedBindings = std::vector<std::pair<std::string_view, Binding>>;

NamedBindings add_inputs(const proto::Graph& body, Graph& graph, const ImportOptions& options,
                         Obstacles& obstacles) {
  std::unordered_set<std::string_view> constants;
  for (const proto::Tensor& initializer : body.initializers) constants.insert(initializer.name);
  std::vector<proto::ValueInfo> inputs = body.inputs;
  std::erase_if(inputs, [&](const proto::ValueInfo& input) { return constants.contains(input.name); });
  const std::vector<std::optional<Shape>> shapes = input_shapes(inputs, options.shapes);
  NamedBindings bindings;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const proto::ValueInfo& input = inputs[i];
    const std::string source = "input " + quote(input.name);
    graph.set_source(source);
    Binding& binding = bindings.emplace_back(input.name, Binding{{}, true}).second;
    try {
      if (input.is_exotic || input.is_optional || input.is_sequence)
        throw UnsupportedError("sequences, maps and optionals are not supported");
      const DType dtype = dtype_of(input.data_type);
      if (!shapes[i]) throw UnsupportedError("its rank is not declared; state its shape with shapes=");
      binding = {graph.add(primitives::Input(std::string(input.name), dtype, *shapes[i], false))};
    } catch (const UnsupportedError& error) {
      obstacles.unsupported.push_back(source + ": " + error.what());
    } catch (const ModelError& error) {
      throw ModelError(source + ": " + error.what());
    }
  }
  return bindings;
}

void add_outputs(const proto::Graph& body, const std::vector<Binding>& results, Graph& graph) {
  graph.set_source("");
  std::unordered_set<std::string_view> seen;
  for (size_t i = 0; i < results.size(); ++i) {
    expect(static_cast<bool>(results[i].value),
           fmt::format("output {} has no value", quote(body.outputs[i])));
    if (seen.insert(body.outputs[i]).second)
      graph.add_output({std::string(body.outputs[i]), results[i].value});
  }
}

std::unique_ptr<Graph> import_model(const std::shared_ptr<Storage>& bytes,
                                    std::optional<std::filesystem::path> path, const ImportOptions& options) {
  const proto::Model model =
      proto::parse_model({reinterpret_cast<const char*>(bytes->data()), bytes->size()});
  TensorLoader tensors(bytes, std::move(path));
  Graph graph;
  Workspace workspace{graph, tensors};
  if (model.graph.outputs.empty()) throw ModelError("the model has no outputs");
  Obstacles obstacles;
  const std::vector<Binding> results =
      import_nodes(model, workspace, add_inputs(model.graph, graph, options, obstacles), obstacles);
  std::vector<std::string>& lines = obstacles.unsupported;
  lines.insert(lines.end(), obstacles.undecided.begin(), obstacles.undecided.end());
  if (!lines.empty())
    throw UnsupportedError("the model uses what Supple cannot compile:\n  " +
                           join(lines, std::identity(), "\n  "));
  add_outputs(model.graph, results, graph);
  // Rebuilding drops the shape arithmetic, which is dead by now.
  return rewrite(graph);
}

}  // namespace

std::unique_ptr<Graph> import_file(const std::filesystem::path& path, const ImportOptions& options) {
  return import_model(map_file(path), path, options);
}

std::unique_ptr<Graph> import_bytes(const std::shared_ptr<Storage>& bytes, const ImportOptions& options) {
  return import_model(bytes, std::nullopt, options);
}

}  // namespace supple::onnx

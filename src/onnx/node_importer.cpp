#include "onnx/node_importer.h"

#include <algorithm>

#include "base/text.h"
#include "onnx/node_order.h"
#include "onnx/operators.h"
#include "onnx/tensors.h"
#include "ops/basic.h"

namespace supple::onnx {
namespace {

/// Calls and branches nest no deeper than this, unless a function calls itself.
constexpr int kDeepestInlining = 100;
const Binding kBlocked = {{}, true};

/// The names of one graph, branch or function body.
struct Scope {
  /// The scope whose names a branch also sees.
  Scope* outer = nullptr;
  /// The version of the standard operators.
  std::optional<int64_t> opset;
  /// The attributes of the call whose body this is or lies in.
  std::vector<NamedAttribute> arguments = {};
  /// Follows the description of each node: ` in node "block" (Block)`.
  std::string place = {};
  int depth = 0;
  std::unordered_map<std::string_view, Binding> names = {};
  /// Initializers become constants when they are first read.
  std::unordered_map<std::string_view, const proto::Tensor*> initializers = {};

  void define(std::string_view name, const Binding& binding) {
    if (initializers.contains(name) || !names.emplace(name, binding).second)
      throw ModelError(fmt::format("the name {} is defined twice", quote(name)));
  }

  /// The node's attributes, with references to the call's resolved. One that the call leaves out is absent.
  std::vector<NamedAttribute> attributes_of(const proto::Node& node) const {
    std::vector<NamedAttribute> attributes;
    for (const proto::Attribute& attribute : node.attributes) {
      const auto argument = std::ranges::find(arguments, attribute.reference, &NamedAttribute::name);
      if (attribute.reference.empty()) {
        attributes.push_back({attribute.name, &attribute});
      } else if (argument != arguments.end()) {
        attributes.push_back({attribute.name, argument->value});
      }
    }
    return attributes;
  }
};

/// A ModelError whose message already names the node.
class PlacedError : public ModelError {
 public:
  using ModelError::ModelError;
};

class Importer {
 public:
  Importer(const proto::Model& model, Workspace& workspace, Obstacles& obstacles)
      : model_(model), workspace_(workspace), obstacles_(obstacles) {}

  std::vector<Binding> run(const std::vector<std::pair<std::string_view, Binding>>& inputs) {
    Scope scope{nullptr, model_.opset};
    for (const auto& [name, binding] : inputs) scope.define(name, binding);
    return import_body(model_.graph, scope);
  }

 private:
  /// Runs a step on behalf of `source`, whose name then starts any error. Says whether the step finished.
  template <typename Step>
  bool attempt(const std::string& source, Step step) {
    workspace_.graph.set_source(source);
    try {
      step();
      return true;
    } catch (const Blocked&) {
      return false;
    } catch (const Undecided& error) {
      obstacles_.undecided.push_back(source + ": " + error.what());
      if (error.value) obstacles_.values.push_back(error.value);
      obstacles_.sizes.insert(obstacles_.sizes.end(), error.sizes.begin(), error.sizes.end());
      return false;
    } catch (const UnsupportedError& error) {
      obstacles_.unsupported.push_back(source + ": " + error.what());
      return false;
    } catch (const PlacedError&) {
      throw;
    } catch (const ModelError& error) {
      throw PlacedError(source + ": " + error.what());
    }
  }

  /// Imports the nodes of a graph whose inputs `scope` already defines, and returns its outputs.
  std::vector<Binding> import_body(const proto::Graph& body, Scope& scope) {
    expect(scope.depth <= kDeepestInlining,
           "functions and branches nest too deeply, or a function calls itself");
    for (const proto::Tensor& initializer : body.initializers)
      scope.initializers[initializer.name] = &initializer;
    for (const proto::Node* node : sorted_nodes(body)) {
      const std::string source = describe(*node) + scope.place;
      const auto define_outputs = [&](const std::vector<Binding>& results) {
        for (size_t i = 0; i < node->outputs.size(); ++i) {
          if (node->outputs[i].empty()) continue;
          if (i >= results.size() || results[i].is_left_out())
            throw ModelError(fmt::format("the operator has no output {}", i));
          scope.define(node->outputs[i], results[i]);
        }
      };
      if (!attempt(source, [&] { define_outputs(import_node(*node, scope, source)); }))
        attempt(source, [&] { define_outputs(std::vector(node->outputs.size(), kBlocked)); });
    }
    std::vector<Binding> results;
    for (const std::string_view name : body.outputs) {
      Binding& result = results.emplace_back(kBlocked);
      attempt("output " + quote(name) + scope.place, [&] { result = look_up(name, scope); });
    }
    return results;
  }

  Binding look_up(std::string_view name, Scope& innermost) {
    if (name.empty()) return {};
    for (Scope* scope = &innermost; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->names.find(name); found != scope->names.end()) return found->second;
      if (const auto found = scope->initializers.find(name); found != scope->initializers.end())
        return scope->names[name] = {
                   ops::constant(workspace_.graph, workspace_.tensors.load(*found->second))};
    }
    throw ModelError(fmt::format("nothing defines {}", quote(name)));
  }

  std::vector<Binding> import_node(const proto::Node& node, Scope& scope, const std::string& source) {
    const bool is_if = node.domain.empty() && node.op_type == "If";
    const Operator* row = find_operator(node.domain, node.op_type);
    const auto function = std::ranges::find_if(model_.functions, [&](const proto::Function& candidate) {
      return candidate.name == node.op_type && candidate.domain == node.domain &&
             candidate.overload == node.overload;
    });
    if (!is_if && row == nullptr && function == model_.functions.end())
      throw UnsupportedError("the operator is not supported");
    std::vector<Binding> inputs;
    for (const std::string_view name : node.inputs) inputs.push_back(look_up(name, scope));
    if (!is_if && row == nullptr)
      return inline_call(*function, inputs, scope.attributes_of(node), scope, source);

    if (!scope.opset) throw ModelError("the model imports no version of the standard operators");
    const int64_t oldest = is_if ? 1 : row->since;
    if (*scope.opset < oldest || *scope.opset > kNewestOpset) {
      throw UnsupportedError(fmt::format("the operator is supported in opsets {} to {}, not in opset {}",
                                         oldest, kNewestOpset, *scope.opset));
    }
    NodeReader reader(workspace_, node, *scope.opset, std::move(inputs), scope.attributes_of(node));
    if (is_if) return inline_branch(reader, scope);
    if (const Value first = row->import(reader)) reader.set_output(0, first);
    reader.expect_all_read();
    std::vector<Binding> results = reader.outputs();
    for (Binding& result : results) {
      if (result.value) result.value = workspace_.known.collapse(result.value);
    }
    return results;
  }

  std::vector<Binding> inline_call(const proto::Function& function, const std::vector<Binding>& inputs,
                                   std::vector<NamedAttribute> arguments, const Scope& caller,
                                   const std::string& source) {
    const std::vector<proto::ValueInfo>& parameters = function.body.inputs;
    expect(inputs.size() <= parameters.size(),
           fmt::format("the function takes {} inputs, not {}", parameters.size(), inputs.size()));
    // The first attribute of a name is the one that counts, so defaults go last.
    for (const proto::Attribute& fallback : function.defaults)
      arguments.push_back({fallback.name, &fallback});
    Scope scope{nullptr, function.opset ? function.opset : model_.opset, std::move(arguments),
                " in " + source, caller.depth + 1};
    for (size_t i = 0; i < parameters.size(); ++i)
      scope.define(parameters[i].name, i < inputs.size() ? inputs[i] : Binding());
    return import_body(function.body, scope);
  }

  std::vector<Binding> inline_branch(NodeReader& node, Scope& outer) {
    const proto::Graph& if_true = node.subgraph("then_branch");
    const proto::Graph& if_false = node.subgraph("else_branch");
    const Value condition = node.input(0);
    node.expect_all_read();
    expect(condition.dtype() == DType::Bool, "the condition must be a bool");
    const std::optional<std::vector<Dim>> truth = workspace_.known.elements(condition);
    expect(!truth || truth->size() == 1, "the condition must have one element");
    if (!truth || !truth->front().is_constant()) {
      throw UnsupportedError(truth ? "the condition depends on a dimension; fix that with shapes="
                                   : "a condition that depends on data is not supported");
    }
    Scope scope{&outer, outer.opset, outer.arguments, outer.place, outer.depth + 1};
    return import_body(truth->front() != 0 ? if_true : if_false, scope);
  }

  const proto::Model& model_;
  Workspace& workspace_;
  Obstacles& obstacles_;
};

}  // namespace

std::vector<Binding> import_nodes(const proto::Model& model, Workspace& workspace,
                                  const std::vector<std::pair<std::string_view, Binding>>& inputs,
                                  Obstacles& obstacles) {
  return Importer(model, workspace, obstacles).run(inputs);
}

}  // namespace supple::onnx

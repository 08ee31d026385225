#include "onnx/node_importer.h"

#include <algorithm>
#include <unordered_set>

#include "base/interrupt.h"
#include "base/text.h"
#include "onnx/functions.h"
#include "onnx/node_order.h"
#include "onnx/operators.h"
#include "onnx/regions.h"
#include "onnx/tensors.h"

namespace supple::onnx {
namespace {

// The model's own size and depth are checked when it is read. These bound what only import can find out:
// unrolled loops, bodies that are built again, and graphs that are passed to functions.
constexpr int kDeepestInlining = 100;
constexpr int64_t kMostInlinedNodes = 2'000'000;
/// A loop's body is built a few times, so loops within loops multiply. A region counts once for each level
/// that it lies in, since what it captures passes through them all.
constexpr int64_t kMostRegions = 100'000;
/// Messages name this many of the innermost calls, and then the outermost.
constexpr int kMostNamedCalls = 3;
const Binding kBlocked = {{}, true};

/// A graph that is being built: the model's, or that of a region.
struct Frame {
  Workspace& workspace;
  Obstacles& obstacles;
  ops::Region* region = nullptr;
  /// How many regions it lies in, itself included.
  int level = 0;
  bool is_loop = false;
};

/// One call of a function, or the model itself.
struct Call {
  /// The version of the standard operators.
  std::optional<int64_t> opset;
  std::vector<NamedAttribute> arguments = {};
  /// The node that makes the call, as messages name it, and the call that it lies in.
  std::string node = {};
  const Call* caller = nullptr;

  /// Follows the description of each node: ` in node "block" (Block)`.
  std::string place() const {
    std::string text;
    int count = 0;
    for (const Call* call = this; call->caller != nullptr; call = call->caller, ++count) {
      if (count < kMostNamedCalls || call->caller->caller == nullptr) {
        text += " in " + call->node;
      } else if (count == kMostNamedCalls) {
        text += " in ...";
      }
    }
    return text;
  }
};

/// The names of one graph, subgraph or function body.
struct Scope {
  Frame& frame;
  /// The call whose body this is or lies in.
  const Call& call;
  /// The scope whose names a subgraph also sees.
  Scope* outer = nullptr;
  int depth = 0;
  std::unordered_map<std::string_view, Binding> names = {};
  /// Initializers become constants when they are first read.
  std::unordered_map<std::string_view, const proto::Tensor*> initializers = {};

  void define(std::string_view name, const Binding& binding) {
    if (initializers.contains(name) || !names.emplace(name, binding).second)
      throw StructureError(fmt::format("the name {} is defined twice", quote(name)));
  }

  Binding look_up(std::string_view name) {
    if (name.empty()) return {};
    if (const auto found = names.find(name); found != names.end()) return found->second;
    Workspace& workspace = frame.workspace;
    if (const auto found = initializers.find(name); found != initializers.end())
      return names[name] = {ops::constant(workspace.graph, workspace.tensors.load(*found->second))};
    if (outer == nullptr) throw StructureError(fmt::format("nothing defines {}", quote(name)));
    if (&outer->frame == &frame) return outer->look_up(name);
    return names[name] = capture(outer->look_up(name), *frame.region, frame.is_loop);
  }

  /// The node's attributes, with references to the call's resolved. One that the call leaves out is absent.
  std::vector<NamedAttribute> attributes_of(const proto::Node& node) const {
    std::vector<NamedAttribute> attributes;
    for (const proto::Attribute& attribute : node.attributes) {
      const auto argument = std::ranges::find(call.arguments, attribute.reference, &NamedAttribute::name);
      if (attribute.reference.empty()) {
        attributes.push_back({attribute.name, &attribute});
      } else if (argument != call.arguments.end()) {
        attributes.push_back({attribute.name, argument->value});
      }
    }
    return attributes;
  }
};

/// An error whose message already names the node.
template <typename Base>
class Placed : public Base {
 public:
  using Base::Base;
};

/// Thrown past a limit on the whole import, which then ends at once.
struct TooLarge {
  std::string cause;
};

/// Runs a step on behalf of `source`, whose name then starts any error. Says whether the step finished.
template <typename Step>
bool attempt(Frame& frame, const std::string& source, Step step) {
  frame.workspace.graph.set_source(source);
  Obstacles& obstacles = frame.obstacles;
  try {
    step();
    return true;
  } catch (const Blocked&) {
    return false;
  } catch (const Obstructed& inner) {
    append(obstacles, inner.obstacles);
  } catch (const Undecided& error) {
    obstacles.undecided.push_back(source + ": " + error.what());
    if (error.value) obstacles.values.push_back(error.value);
    obstacles.sizes.insert(obstacles.sizes.end(), error.sizes.begin(), error.sizes.end());
  } catch (const UnsupportedError& error) {
    obstacles.unsupported.push_back(source + ": " + error.what());
  } catch (const Placed<StructureError>&) {
    throw;
  } catch (const Placed<ModelError>&) {
    throw;
  } catch (const StructureError& error) {
    throw Placed<StructureError>(source + ": " + error.what());
  } catch (const ModelError& error) {
    throw Placed<ModelError>(source + ": " + error.what());
  }
  return false;
}

size_t line_count(const Obstacles& obstacles) {
  return obstacles.unsupported.size() + obstacles.undecided.size();
}

void remove_repeats(std::vector<std::string>& lines) {
  std::unordered_set<std::string> seen;
  std::erase_if(lines, [&](const std::string& line) { return !seen.insert(line).second; });
}

class Importer {
 public:
  explicit Importer(const proto::Model& model) : model_(model), functions_(model) {}

  std::vector<Binding> run(Frame& frame, const std::vector<std::pair<std::string_view, Binding>>& inputs) {
    const Call call{model_.opset};
    Scope scope{frame, call};
    for (const auto& [name, binding] : inputs) scope.define(name, binding);
    return import_body(model_.graph, scope);
  }

 private:
  /// The graphs that one node holds.
  class NodeSubgraphs final : public Subgraphs {
   public:
    NodeSubgraphs(Importer& importer, Scope& scope) : importer_(importer), scope_(scope) {}

    std::vector<Binding> call(const proto::Graph& body, const std::vector<Binding>& inputs) override {
      const size_t lines = line_count(scope_.frame.obstacles);
      std::vector<Binding> results = import_in(scope_.frame, body, inputs);
      if (line_count(scope_.frame.obstacles) > lines) throw Blocked();
      return unblocked(std::move(results));
    }

    std::vector<Binding> call(const proto::Graph& body, const std::vector<Binding>& inputs,
                              ops::Region& region) override {
      const int level = scope_.frame.level + 1;
      importer_.regions_ += level;
      if (importer_.regions_ > kMostRegions) {
        throw TooLarge{"the model has too many loops and branches, or nests its loops too deeply"};
      }
      Workspace workspace{region.graph(), scope_.frame.workspace.tensors};
      Obstacles obstacles;
      // A branch takes no inputs, and the body of a loop always does.
      Frame frame{workspace, obstacles, &region, level, !inputs.empty()};
      std::vector<Binding> results = import_in(frame, body, inputs);
      if (line_count(obstacles) > 0) throw lift(obstacles, region);
      return unblocked(std::move(results));
    }

   private:
    static std::vector<Binding> unblocked(std::vector<Binding> results) {
      if (std::ranges::any_of(results, &Binding::blocked)) throw Blocked();
      expect(std::ranges::none_of(results, &Binding::is_left_out), "an output of the subgraph has no value");
      return results;
    }

    std::vector<Binding> import_in(Frame& frame, const proto::Graph& body,
                                   const std::vector<Binding>& inputs) {
      // Old files list the initializers too, after the true inputs.
      if (inputs.size() > body.inputs.size() ||
          inputs.size() + body.initializers.size() < body.inputs.size()) {
        throw StructureError(
            fmt::format("the subgraph must take {} inputs, not {}", inputs.size(), body.inputs.size()));
      }
      Scope scope{frame, scope_.call, &scope_, scope_.depth + 1};
      for (size_t i = 0; i < inputs.size(); ++i) scope.define(body.inputs[i].name, inputs[i]);
      const std::string source = frame.workspace.graph.source();
      std::vector<Binding> results = importer_.import_body(body, scope);
      frame.workspace.graph.set_source(source);
      return results;
    }

    Importer& importer_;
    Scope& scope_;
  };

  /// Imports the nodes of a graph whose inputs `scope` already defines, and returns its outputs.
  std::vector<Binding> import_body(const proto::Graph& body, Scope& scope) {
    if (scope.depth > kDeepestInlining) throw StructureError("functions and subgraphs nest too deeply");
    nodes_ += std::ssize(body.nodes);
    if (nodes_ > kMostInlinedNodes)
      throw TooLarge{
          fmt::format("the model has more than {} nodes, with its loops unrolled", kMostInlinedNodes)};
    for (const proto::Tensor& initializer : body.initializers)
      scope.initializers[initializer.name] = &initializer;
    if (!orders_.contains(&body)) orders_[&body] = sorted_nodes(body);
    const std::string place = scope.call.place();
    for (const proto::Node* node : orders_[&body]) {
      poll_interrupt();
      const std::string source = describe(*node) + place;
      const auto define_outputs = [&](const std::vector<Binding>& results) {
        for (size_t i = 0; i < node->outputs.size(); ++i) {
          if (node->outputs[i].empty()) continue;
          if (i >= results.size() || results[i].is_left_out())
            throw StructureError(fmt::format("the operator has no output {}", i));
          scope.define(node->outputs[i], results[i]);
        }
      };
      if (!attempt(scope.frame, source, [&] { define_outputs(import_node(*node, scope)); }))
        attempt(scope.frame, source, [&] { define_outputs(std::vector(node->outputs.size(), kBlocked)); });
    }
    std::vector<Binding> results;
    for (const std::string_view name : body.outputs) {
      Binding& result = results.emplace_back(kBlocked);
      attempt(scope.frame, "output " + quote(name) + place, [&] { result = scope.look_up(name); });
    }
    return results;
  }

  std::vector<Binding> import_node(const proto::Node& node, Scope& scope) {
    const proto::Function* function = functions_.called_by(node);
    const Operator* row = find_operator(node.domain, node.op_type);
    if (row == nullptr && function == nullptr) throw UnsupportedError("the operator is not supported");
    std::vector<Binding> inputs;
    for (const std::string_view name : node.inputs) inputs.push_back(scope.look_up(name));
    if (function != nullptr) return inline_call(*function, node, inputs, scope);

    if (!scope.call.opset && node.domain.empty())
      throw StructureError("the model imports no version of the standard operators");
    const int64_t opset = scope.call.opset.value_or(kNewestOpset);
    if (opset < row->since || opset > kNewestOpset) {
      throw UnsupportedError(fmt::format("the operator is supported in opsets {} to {}, not in opset {}",
                                         row->since, kNewestOpset, opset));
    }
    if (row->name == "Identity" && inputs.size() == 1 && (inputs[0].sequence || inputs[0].is_none))
      return inputs;
    Workspace& workspace = scope.frame.workspace;
    NodeSubgraphs subgraphs(*this, scope);
    NodeReader reader(workspace, node, opset, std::move(inputs), scope.attributes_of(node), &subgraphs);
    if (const Value first = row->import(reader)) reader.set_output(0, first);
    reader.expect_all_read();
    std::vector<Binding> results = reader.outputs();
    for (Binding& result : results) {
      if (result.value) result.value = workspace.known.collapse(result.value);
    }
    return results;
  }

  std::vector<Binding> inline_call(const proto::Function& function, const proto::Node& node,
                                   const std::vector<Binding>& inputs, const Scope& caller) {
    const std::vector<proto::ValueInfo>& parameters = function.body.inputs;
    if (inputs.size() > parameters.size()) {
      throw StructureError(
          fmt::format("the function takes {} inputs, not {}", parameters.size(), inputs.size()));
    }
    Call call{function.opset ? function.opset : model_.opset, caller.attributes_of(node), describe(node),
              &caller.call};
    // The first attribute of a name is the one that counts, so defaults go last.
    for (const proto::Attribute& fallback : function.defaults)
      call.arguments.push_back({fallback.name, &fallback});
    Scope scope{caller.frame, call, nullptr, caller.depth + 1};
    for (size_t i = 0; i < parameters.size(); ++i)
      scope.define(parameters[i].name, i < inputs.size() ? inputs[i] : Binding());
    return import_body(function.body, scope);
  }

  const proto::Model& model_;
  Functions functions_;
  std::unordered_map<const proto::Graph*, std::vector<const proto::Node*>> orders_;
  int64_t nodes_ = 0;
  int64_t regions_ = 0;
};

}  // namespace

std::vector<Binding> import_nodes(const proto::Model& model, Workspace& workspace,
                                  const std::vector<std::pair<std::string_view, Binding>>& inputs,
                                  Obstacles& obstacles) {
  Frame frame{workspace, obstacles};
  std::vector<Binding> results;
  try {
    results = Importer(model).run(frame, inputs);
  } catch (const TooLarge& limit) {
    throw UnsupportedError(limit.cause);
  }
  remove_repeats(obstacles.unsupported);
  remove_repeats(obstacles.undecided);
  return results;
}

}  // namespace supple::onnx

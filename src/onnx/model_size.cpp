#include "onnx/model_size.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"

namespace supple::onnx {
namespace {

struct Size {
  int64_t nodes = 0;
  /// The levels of graphs and calls within.
  int depth = 0;

  void include(const Size& inner) {
    nodes += inner.nodes;
    depth = std::max(depth, inner.depth + 1);
  }
};

class Measurer {
 public:
  explicit Measurer(const proto::Model& model) {
    for (const proto::Function& function : model.functions)
      callees_.emplace(std::tuple(function.domain, function.name, function.overload), Callee{&function});
  }

  Size measure(const proto::Graph& graph, int level) {
    check_depth(level);
    Size size;
    for (const proto::Node& node : graph.nodes) {
      ++size.nodes;
      include_graphs(node.attributes, level, size);
      if (const auto found = callees_.find({node.domain, node.op_type, node.overload});
          found != callees_.end())
        size.include(measure(found->second, level + 1));
      if (size.nodes > limits::kNodes) {
        throw UnsupportedError(
            fmt::format("the model has more than {} nodes, with its functions inlined", limits::kNodes));
      }
    }
    check_depth(level + size.depth);
    return size;
  }

 private:
  struct Callee {
    const proto::Function* function;
    bool is_entered = false;
    std::optional<Size> size = {};
  };

  static void check_depth(int depth) {
    if (depth <= limits::kNesting) return;
    throw UnsupportedError(fmt::format("graphs and functions nest more than {} deep", limits::kNesting));
  }

  void include_graphs(const std::vector<proto::Attribute>& attributes, int level, Size& size) {
    for (const proto::Attribute& attribute : attributes) {
      if (attribute.graph) size.include(measure(*attribute.graph, level + 1));
    }
  }

  Size measure(Callee& callee, int level) {
    if (callee.size) return *callee.size;
    if (std::exchange(callee.is_entered, true))
      throw ModelError(fmt::format("the function {} calls itself", quote(callee.function->name)));
    Size size = measure(callee.function->body, level);
    include_graphs(callee.function->defaults, level, size);
    callee.size = size;
    return size;
  }

  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, Callee> callees_;
};

}  // namespace

void check_inlined_size(const proto::Model& model) { Measurer(model).measure(model.graph, 0); }

}  // namespace supple::onnx

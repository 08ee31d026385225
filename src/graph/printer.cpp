#include "base/text.h"
#include "graph/control.h"
#include "graph/text.h"
#include "kernel/text.h"
#include "shape/dim_text.h"

namespace supple {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)

void collect_symbols(const Graph& graph, DimSet& symbols) {
  const auto collect = [&](const Shape& sizes) {
    for (const Dim& size : sizes) supple::collect_symbols(size, symbols);
  };
  for (const Node& node : graph.nodes()) {
    for (const Attribute& attribute : node.primitive->read_attributes()) {
      if (auto* const* shape = std::get_if<Shape*>(&attribute.field)) collect(**shape);
      if (auto* const* size = std::get_if<Dim*>(&attribute.field)) collect({**size});
    }
    for (const Body& body : bodies_of(*node.primitive)) collect_symbols(*body, symbols);
  }
  for (const Requirement& requirement : graph.facts().requirements()) {
    collect({requirement.value});
    collect(requirement.message.sizes());
  }
}

/// Whether its value says what it is, so that an only attribute needs no name.
bool speaks_for_itself(const Attribute& attribute) {
  return std::holds_alternative<Shape*>(attribute.field) ||
         std::holds_alternative<Integers*>(attribute.field) ||
         std::holds_alternative<Tensor*>(attribute.field);
}

class GraphPrinter {
 public:
  GraphPrinter(const Graph& graph, int64_t most_elements, SymbolNames& symbols)
      : graph_(graph), most_elements_(most_elements), symbols_(symbols) {
    for (const Node& node : graph.nodes()) values_.push_back(fmt::format("%{}", node.id));
    std::set<std::string> labels;
    for (const Value& input : graph.inputs()) {
      const std::string& label = input.as<Input>()->label;
      if (is_identifier(label) && labels.insert(label).second) values_[input->id] = label;
    }
  }

  std::string print(const std::string& indent) {
    std::string lines;
    for (const Requirement& requirement : graph_.facts().requirements()) lines += indent + line(requirement);
    std::string source;
    for (const Node& node : graph_.nodes()) {
      if (node.source != source) lines += indent + "source " + quote(source = node.source) + "\n";
      lines += indent + values_[node.id] + " = " + definition(Value(&node));
      for (const Body& body : bodies_of(*node.primitive))
        lines += " {\n" + GraphPrinter(*body, most_elements_, symbols_).print(indent + "  ") + indent + "}";
      lines += "\n";
    }
    for (const Output& output : graph_.outputs()) {
      lines += indent + "output " + name_text(output.name) + " = " + values_[output.value->id];
      if (output.takes_over) lines += " takes_over " + values_[graph_.inputs()[*output.takes_over]->id];
      lines += "\n";
    }
    return lines;
  }

 private:
  std::string line(const Requirement& requirement) {
    const Message& message = requirement.message;
    std::string result =
        fmt::format("require {} {} 0 else {}", text(requirement.value),
                    requirement.kind == Requirement::Kind::Zero ? "==" : ">=", quote(message.texts()[0]));
    for (size_t i = 0; i < message.sizes().size(); ++i) {
      result += ", " + text(message.sizes()[i]) + ", " + quote(message.texts()[i + 1]);
    }
    return result + "\n";
  }

  std::string definition(Value value) {
    if (const auto* input = value.as<Input>()) {
      const std::string label = values_[value->id] == input->label ? "" : ", label=" + quote(input->label);
      return fmt::format("input({}{}{}{}{})", text(input->dtype), text(input->shape), label,
                         input->parameter ? ", parameter=true" : "", input->steady ? ", steady=true" : "");
    }
    std::string_view name = value->primitive->name();
    std::vector<std::string> arguments;
    for (const Value& operand : value->operands) arguments.push_back(values_[operand->id]);
    if (const auto* elementwise = value.as<Elementwise>()) {
      const ScalarOpInfo& op = info(elementwise->op);
      name = op.name;
      if (op.result == ScalarOpInfo::Result::Stated) arguments.push_back("dtype=" + text(value.dtype()));
      if (elementwise->copy != 0) arguments.push_back("copy=" + std::to_string(elementwise->copy));
    } else {
      append_attributes(*value->primitive, arguments);
    }
    const std::string call = fmt::format("{}({})", name, join(arguments));
    return value.as<Constant>() != nullptr || value->primitive->role() == Role::Control
               ? call
               : call + " : " + text(value.dtype()) + text(value.shape());
  }

  void append_attributes(const Primitive& original, std::vector<std::string>& arguments) {
    const std::unique_ptr<Primitive> primitive = original.clone();
    simplify_attributes(*primitive, graph_.facts());
    const std::vector<Attribute> attributes = primitive->attributes();
    for (const Attribute& attribute : attributes) {
      if (attribute.is_implied || std::holds_alternative<Body*>(attribute.field)) continue;
      const std::string value = std::visit([&](const auto* field) { return text(*field); }, attribute.field);
      const bool bare = attributes.size() == 1 && speaks_for_itself(attribute);
      arguments.push_back(bare ? value : fmt::format("{}={}", attribute.name, value));
    }
  }

  static std::string text(const Body& /*body*/) { return ""; }
  static std::string text(const SharedKernel& kernel) { return quote(to_text(*kernel)); }
  static std::string text(bool value) { return value ? "true" : "false"; }
  static std::string text(int64_t value) { return std::to_string(value); }
  static std::string text(const Integers& values) { return "[" + join(values) + "]"; }
  static std::string text(DType dtype) { return std::string(short_name(dtype)); }
  static std::string text(ScalarOp op) { return std::string(info(op).name); }
  static std::string text(const std::optional<ScalarOp>& op) { return op ? text(*op) : "none"; }
  static std::string text(const std::string& value) { return quote(value); }
  std::string text(const Dim& size) { return symbols_.text(size); }
  std::string text(const Shape& shape) { return symbols_.text(shape); }

  std::string text(const Tensor& tensor) const {
    const std::string type = text(tensor.dtype()) + text(tensor.shape());
    if (tensor.count() > most_elements_) return type + "{...}";
    std::vector<std::string> elements;
    for (int64_t i = 0; i < tensor.count(); ++i)
      elements.push_back(scalar_text(tensor.at(i), tensor.dtype()));
    return type + "{" + join(elements) + "}";
  }

  const Graph& graph_;
  int64_t most_elements_;
  SymbolNames& symbols_;
  /// The name of each node, by id.
  std::vector<std::string> values_;
};

}  // namespace

std::string to_text(const Graph& graph, int64_t most_elements) {
  DimSet symbols;
  collect_symbols(graph, symbols);
  SymbolNames names;
  const std::string declaration = names.declaration(symbols);
  return declaration + GraphPrinter(graph, most_elements, names).print("");
}

}  // namespace supple

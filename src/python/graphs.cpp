// Graphs, values and symbolic sizes, for the adapters of frameworks. A value must not outlive its graph.
#include "gradient/differentiate.h"
#include "graph/text.h"
#include "language/call.h"
#include "onnx/input_shapes.h"
#include "ops/basic.h"
#include "python/bindings.h"
#include "python/casters.h"

namespace supple::python {
namespace {

namespace nb = nanobind;

/// Adds `__NAME__` and `__rNAME__`, for operands that convert to `Operand`.
template <typename Operand, typename Class, typename Function>
void add_operator(Class& type, const std::string& name, Function function) {
  type.def(("__" + name + "__").c_str(),
           [function](const Operand& a, const Operand& b) { return function(a, b); }, nb::is_operator());
  type.def(("__r" + name + "__").c_str(),
           [function](const Operand& b, const Operand& a) { return function(a, b); }, nb::is_operator());
}

template <typename Function>
void add_value_operator(nb::class_<Value>& type, const std::string& name, Function function) {
  add_operator<Value>(type, name, function);
  type.def(("__" + name + "__").c_str(),
           [function](Value a, double b) { return function(a, ops::scalar_like(a, b)); }, nb::is_operator());
  type.def(("__r" + name + "__").c_str(),
           [function](Value b, double a) { return function(ops::scalar_like(b, a), b); }, nb::is_operator());
}

void bind_sizes(nb::module_& module) {
  nb::class_<Size> size(module, "Size");
  add_operator<Dim>(size, "add", std::plus<>());
  add_operator<Dim>(size, "sub", std::minus<>());
  add_operator<Dim>(size, "mul", std::multiplies<>());
  add_operator<Dim>(size, "floordiv", [](const Dim& a, const Dim& b) { return floor_div(a, b); });
  add_operator<Dim>(size, "mod", [](const Dim& a, const Dim& b) { return mod(a, b); });
  size.def("__neg__", [](const Dim& a) { return -a; })
      .def("__repr__", [](const Dim& a) { return a.str(); })
      .def("__bool__",
           [](const Dim& a) -> bool { throw UnsupportedError("it needs the value of " + a.str()); })
      .def_static("symbol", [](const std::string& name) -> Dim { return Symbol::size(name); })
      .def_static("minimum", [](const Dim& a, const Dim& b) { return min(a, b); })
      .def_static("maximum", [](const Dim& a, const Dim& b) { return max(a, b); })
      .def_static("is_less", [](const Dim& a, const Dim& b) { return is_less(a, b); })
      .def_static("is_equal", [](const Dim& a, const Dim& b) { return is_equal(a, b); })
      .def_static("substitute", [](const Dim& dim, const Shape& symbols, const Shape& values) {
        DimMap<Dim> replacements;
        for (size_t i = 0; i < symbols.size(); ++i) replacements.emplace(symbols[i], values.at(i));
        return substitute(dim, replacements);
      });
}

void bind_values(nb::module_& module) {
  nb::class_<Value> value(module, "Value");
  add_value_operator(value, "add", std::plus<>());
  add_value_operator(value, "sub", std::minus<>());
  add_value_operator(value, "mul", std::multiplies<>());
  add_value_operator(value, "truediv", std::divides<>());
  value.def("__neg__", [](Value a) { return -a; })
      .def_prop_ro("dtype", [](Value a) { return std::string(long_name(a.dtype())); })
      .def_prop_ro("shape", &Value::shape)
      .def_prop_ro("rank", &Value::rank)
      .def_prop_ro("graph", &Value::graph, nb::rv_policy::reference)
      .def_prop_ro("number", [](Value a) { return a->id; })
      .def("to", [](Value a, const std::string& dtype) { return ops::cast(a, dtype_named(dtype)); })
      .def("like", [](Value a, double number) { return ops::scalar_like(a, number); });
}

std::vector<Value> gradients(const std::vector<Value>& results, const std::vector<Value>& seeds,
                             const std::vector<Value>& wrt) {
  for (size_t i = 0; i < results.size(); ++i)
    require_same_shape(results[i].shape(), seeds.at(i).shape(), results[i].graph().facts());
  std::vector<Value> found = gradient::backpropagate(results, seeds, wrt);
  for (size_t i = 0; i < wrt.size(); ++i)
    found[i] = ops::cast(gradient::or_zeros(found[i], wrt[i]), wrt[i].dtype());
  return found;
}

/// Each input is its name, and its sizes and names of sizes, or None.
std::vector<std::optional<Shape>> input_shapes(const nb::list& given, nb::handle options) {
  std::deque<std::string> texts;
  std::vector<onnx::proto::ValueInfo> inputs;
  for (const nb::handle input : given) {
    onnx::proto::ValueInfo& declared = inputs.emplace_back();
    declared.name = texts.emplace_back(to_string(input[0]));
    if (input[1].is_none()) continue;
    declared.shape.emplace();
    for (const nb::handle size : nb::cast<nb::list>(input[1])) {
      onnx::proto::Dimension& dimension = declared.shape->emplace_back();
      if (!nb::try_cast(size, dimension.size)) dimension.name = texts.emplace_back(to_string(size));
    }
  }
  return onnx::input_shapes(inputs, read_options(options).import.shapes);
}

}  // namespace

void bind_graphs(nb::module_& module) {
  bind_sizes(module);
  bind_values(module);
  module.def("input_shapes", &input_shapes);
  nb::class_<Graph>(module, "Graph")
      .def(nb::init())
      .def("input",
           [](Graph& graph, const nb::bytes& name, const std::string& dtype, const Shape& shape,
              bool is_parameter) {
             return graph.add(primitives::Input(to_string(name), dtype_named(dtype), shape, is_parameter));
           })
      .def("steady_input",
           [](Graph& graph, const nb::bytes& name, const std::string& dtype, const Shape& shape) {
             primitives::Input input(to_string(name), dtype_named(dtype), shape, true);
             input.steady = true;
             return graph.add(input);
           })
      .def("output", [](Graph& graph, const nb::bytes& name,
                        Value value) { graph.add_output({to_string(name), value}); })
      // The array is not copied, so it must outlive the graph.
      .def("constant",
           [](Graph& graph, nb::handle array) {
             Loan loan;
             return ops::constant(graph, borrow(array, "constant", loan));
           })
      .def("real", [](Graph& graph, double value,
                      const std::string& dtype) { return ops::scalar(graph, value, dtype_named(dtype)); })
      .def("integer", [](Graph& graph, const Dim& value) { return ops::sizes(graph, {}, {value}); })
      .def("integers",
           [](Graph& graph, const Shape& values) { return ops::sizes(graph, {std::ssize(values)}, values); })
      .def("iota", [](Graph& graph, const Dim& count) { return ops::iota(graph, count); })
      .def("kernel",
           [](Graph& graph, const nb::bytes& text, const std::vector<Value>& operands) {
             return language::call_kernel(graph, to_string(text), operands);
           })
      .def_static("distinct_copy", &gradient::distinct_copy)
      .def_static("gradients", &gradients)
      .def("set_source", [](Graph& graph, const nb::bytes& source) { graph.set_source(to_string(source)); })
      .def("require_equal", [](Graph& graph, const Dim& a, const Dim& b,
                               const std::string& message) { graph.facts().require_equal(a, b, message); })
      .def("require_at_most",
           [](Graph& graph, const Dim& a, const Dim& b, const std::string& message) {
             graph.facts().require_at_most(a, b, message);
           })
      .def("is_equal", [](Graph& graph, const Dim& a, const Dim& b) { return graph.facts().equal(a, b); })
      .def("is_at_most", [](Graph& graph, const Dim& a, const Dim& b) { return graph.facts().at_most(a, b); })
      .def("simplify", [](Graph& graph, const Dim& size) { return graph.facts().simplify(size); })
      .def("broadcast_shapes", [](Graph& graph, const Shape& a,
                                  const Shape& b) { return ops::broadcast_shapes(a, b, graph.facts()); })
      .def("__str__", [](const Graph& graph) { return to_text(graph); });
}

}  // namespace supple::python

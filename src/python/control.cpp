// Branches, loops and sizes that are data, for the adapters of frameworks.
#include "ops/control.h"

#include "onnx/known_values.h"
#include "python/bindings.h"
#include "python/casters.h"
#include "reference/reference.h"

namespace supple::python {
namespace {

namespace nb = nanobind;

using Values = std::vector<Value>;

/// `build` takes a region, the step's number and the carried values, and gives the fields of a Step.
Values repeat(Graph& graph, const Dim& most_steps, const Values& initial, const nb::callable& build) {
  return ops::repeat(
      graph, most_steps, initial, [&](ops::Region& region, const Dim& number, const Values& carried) {
        const nb::object step = build(nb::cast(&region, nb::rv_policy::reference), number, carried);
        return ops::Step{nb::cast<Values>(step[0]), nb::cast<Values>(step[1]), nb::cast<Dim>(step[2])};
      });
}

}  // namespace

void bind_control(nb::module_& module) {
  nb::class_<ops::Region>(module, "Region")
      .def(nb::init<Graph&>(), nb::keep_alive<1, 2>())
      .def_prop_ro("graph", &ops::Region::graph)
      .def("capture", &ops::Region::capture)
      .def("is_outer", &ops::Region::is_outer);
  nb::class_<onnx::KnownValues>(module, "KnownValues")
      .def(nb::init())
      .def("elements", &onnx::KnownValues::elements)
      .def("partial_elements", &onnx::KnownValues::partial_elements)
      .def("collapse", &onnx::KnownValues::collapse);
  auto operations = nb::cast<nb::module_>(module.attr("ops"));
  operations.attr("endless") = ops::kEndless;
  operations.def("branch", &ops::branch)
      .def("repeat", &repeat)
      .def("read_truth", &ops::read_truth)
      .def("read_element", &onnx::read_element)
      .def("constant_value", [](Value value) {
        const std::optional<Tensor> tensor = reference::constant_value(value);
        return tensor ? to_numpy(tensor->copy()) : nb::none();
      });
}

}  // namespace supple::python

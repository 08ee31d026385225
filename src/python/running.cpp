// Compiled models, their calls and their states.
#include <algorithm>

#include "base/error.h"
#include "driver/targets.h"
#include "python/bindings.h"
#include "python/preparation.h"
#include "runtime/state.h"
#include "tools/reports.h"

namespace supple::python {
namespace {

namespace nb = nanobind;

using Kind = Form::Kind;

nb::list to_arrays(std::span<const Tensor> tensors) {
  nb::list arrays;
  for (const Tensor& tensor : tensors) arrays.append(to_numpy(tensor));
  return arrays;
}

std::vector<Tensor> run_tensors(const Model& model, State* state, const StopFlag* stop,
                                std::span<const Tensor> inputs) {
  const LongWork work(stop);
  return state != nullptr ? state->run(model, inputs) : model.run(inputs);
}

/// With an input on a GPU, the outputs stay there.
nb::list run_on_device(const Model& model, State* state, const StopFlag* stop, std::span<const Tensor> inputs,
                       const std::vector<DeviceName>& devices) {
  TensorCaller caller(inputs, model.artifact().caller_outputs().size());
  caller.input_devices = devices;
  caller.outputs_device = std::ranges::max(devices);
  {
    const LongWork work(stop);
    state != nullptr ? state->run(model, caller) : model.run(caller);
  }
  nb::list arrays;
  for (const Tensor& tensor : caller.outputs)
    arrays.append(to_device_array(tensor, caller.outputs_device.index));
  return arrays;
}

/// Runs a model whose boundary is plain.
nb::list run(const Variant& variant, State* state, const StopFlag* stop, const nb::args& values) {
  const Model& model = variant.module.model();
  SUPPLE_CHECK(values.size() == model.artifact().caller_inputs().size(),
               "run needs one value for each input");
  std::vector<Loan> loans(values.size());
  std::vector<Tensor> inputs;
  inputs.reserve(values.size());
  std::vector<DeviceName> devices;
  for (size_t i = 0; i < values.size(); ++i) {
    DeviceName device;
    inputs.push_back(borrow(values[i], model.inputs()[i].name, loans[i], &device));
    if (!device.is_gpu()) continue;
    devices.resize(values.size());
    devices[i] = device;
  }
  if (!devices.empty()) return run_on_device(model, state, stop, inputs, devices);
  return to_arrays(run_tensors(model, state, stop, inputs));
}

nb::list prepare(const Variant& variant, const nb::args& values) {
  std::vector<Loan> loans(values.size());
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < values.size(); ++i) inputs.push_back(borrow(values[i], "a weight", loans[i]));
  std::vector<Tensor> results;
  {
    const LongWork work;
    results = run_preparation(variant.module.model(), inputs);
  }
  return to_arrays(results);
}

/// Each input is its name, whether it is a sequence, and a list of its arrays or None.
Call* make_call(const nb::list& inputs) {
  auto call = std::make_unique<Call>();
  for (const nb::handle input : inputs) {
    const std::string name = to_string(input[0]);
    const bool is_sequence = nb::cast<bool>(input[1]);
    Form& form = call->arguments.forms.emplace_back(Form{Kind::None, 0});
    if (input[2].is_none()) continue;
    form.kind = is_sequence ? Kind::Sequence : Kind::Tensor;
    for (const nb::handle value : nb::cast<nb::list>(input[2])) {
      call->arguments.tensors.push_back(
          borrow(value, is_sequence ? item_name(name, form.count) : name, call->loans.emplace_back()));
      ++form.count;
    }
  }
  return call.release();
}

/// Gives an array, a list of them or None for each of the model's outputs.
nb::list run_call(const Variant& variant, const Call& call, const StopFlag* stop) {
  const Model& model = variant.module.model();
  const FormedTensors results = form_results(model.artifact().caller_results(),
                                             run_tensors(model, nullptr, stop, call.arguments.tensors));
  std::span rest = results.tensors;
  nb::list values;
  for (const Form& form : results.forms) {
    if (form.kind == Kind::None) values.append(nb::none());
    if (form.kind == Kind::Tensor) values.append(to_numpy(rest[0]));
    if (form.kind == Kind::Sequence) values.append(to_arrays(rest.first(form.count)));
    rest = rest.subspan(form.count);
  }
  return values;
}

/// For each of the model's outputs: its name, the number of its form's kind, and how many tensors it takes
/// up.
nb::list describe_results(const Variant& variant) {
  nb::list results;
  for (const auto& [name, form] : variant.module.artifact().caller_results())
    results.append(nb::make_tuple(to_bytes(name), static_cast<int>(form.kind), form.count));
  return results;
}

nb::list describe_targets(const Variant& variant) {
  nb::list targets;
  for (const Artifact& artifact : variant.module.bundle().artifacts())
    targets.append(to_bytes(artifact.target));
  return targets;
}

bool can_use(const nb::bytes& device) {
  try {
    return !targets_for(DeviceName::parse(to_string(device))).empty();
  } catch (const Error&) {
    return false;
  }
}

State* new_state(const Variant& variant, int64_t capacity, const nb::dict& initial) {
  std::vector<Loan> loans(initial.size());
  std::map<std::string, Tensor> tensors;
  for (const auto& [key, value] : initial) {
    const std::string name = to_string(key);
    tensors.emplace(name, borrow(value, name, loans[tensors.size()]));
  }
  return new State(variant.module.model(), capacity, tensors);
}

void select_rows(State& state, const nb::list& rows) {
  Integers numbers;
  for (const nb::handle row : rows) numbers.push_back(nb::cast<int64_t>(row));
  const nb::gil_scoped_release released;
  state.select(numbers);
}

}  // namespace

nb::list describe_specs(std::span<const TensorSpec> specs) {
  nb::list result;
  for (const TensorSpec& spec : specs) {
    nb::list shape;
    for (const SizeSpec& size : spec.shape) {
      if (const auto* fixed = std::get_if<int64_t>(&size)) shape.append(*fixed);
      if (const auto* text = std::get_if<std::string>(&size)) shape.append(to_bytes(*text));
    }
    const std::string_view dtype = long_name(spec.dtype);
    result.append(nb::make_tuple(to_bytes(spec.name), nb::str(dtype.data(), dtype.size()), shape));
  }
  return result;
}

nb::class_<Variant> bind_running(nb::module_& module) {
  module.def("available_threads", &available_threads);
  module.def("devices", [] { return to_bytes(tools::devices_report(tools::Format::Json)); });
  module.def("can_use", &can_use);
  nb::class_<StopFlag>(module, "StopFlag")
      .def(nb::init())
      .def_prop_rw(
          "is_set", [](const StopFlag& flag) { return flag.is_set.load(); },
          [](StopFlag& flag, bool is_set) { flag.is_set = is_set; });
  nb::class_<Call>(module, "Call").def_static("of", &make_call, nb::rv_policy::take_ownership);
  // The Python class around a State keeps its model alive.
  nb::class_<State>(module, "State")
      .def("length", &State::length)
      .def("capacity", &State::capacity)
      .def("reset", &State::reset)
      .def("truncate", &State::truncate)
      .def("select", &select_rows)
      .def(
          "copy", [](const State& state) { return new State(state); }, nb::rv_policy::take_ownership,
          nb::call_guard<nb::gil_scoped_release>())
      .def("read",
           [](const State& state, const nb::bytes& name) { return to_numpy(state.read(to_string(name))); });
  return nb::class_<Variant>(module, "Variant")
      .def("inputs",
           [](const Variant& variant) { return describe_specs(variant.module.artifact().caller_inputs()); })
      .def("outputs",
           [](const Variant& variant) { return describe_specs(variant.module.artifact().caller_outputs()); })
      .def("state_inputs",
           [](const Variant& variant) { return describe_specs(variant.module.artifact().state_inputs()); })
      .def("results", &describe_results)
      .def("targets", &describe_targets)
      .def("device", [](const Variant& variant) { return to_bytes(variant.module.device_text()); })
      .def("is_plain", [](const Variant& variant) { return variant.module.artifact().results.empty(); })
      .def("require_runnable", [](const Variant& variant) { variant.module.model(); })
      .def("admits",
           [](const Variant& variant, const Call& call) { return variant.boundary.admits(call.arguments); })
      .def("new_state", &new_state, nb::rv_policy::take_ownership)
      .def("run", &run, nb::arg("state").none(), nb::arg("stop").none(), nb::arg("values"))
      .def("prepare", &prepare)
      .def("run_call", &run_call, nb::arg("call"), nb::arg("stop").none());
}

}  // namespace supple::python

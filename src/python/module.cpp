// The module supple._native. Names cross it as bytes, since a model's need not be UTF-8.
#include <nanobind/nanobind.h>

#include <cstring>

#include "base/error.h"
#include "driver/compile.h"
#include "onnx/import.h"
#include "python/arrays.h"
#include "runtime/model.h"
#include "runtime/state.h"

namespace supple::python {
namespace {

namespace nb = nanobind;

std::string to_string(nb::handle bytes) {
  const auto value = nb::cast<nb::bytes>(bytes);
  return {value.c_str(), value.size()};
}

nb::bytes to_bytes(std::string_view text) { return nb::bytes(text.data(), text.size()); }

/// The contents of a `bytes` object, without a copy.
class BytesStorage final : public Storage {
 public:
  explicit BytesStorage(const nb::bytes& bytes)
      : Storage({static_cast<std::byte*>(const_cast<void*>(bytes.data())), bytes.size()}), bytes_(bytes) {}

  ~BytesStorage() override {
    const nb::gil_scoped_acquire held;
    bytes_.reset();
  }

 private:
  nb::object bytes_;
};

void set_error(nb::handle type, const std::exception& error) {
  const auto length = static_cast<Py_ssize_t>(std::strlen(error.what()));
  const nb::object message = nb::steal(PyUnicode_DecodeUTF8(error.what(), length, "backslashreplace"));
  if (message) PyErr_SetObject(type.ptr(), message.ptr());
}

void translate(const std::exception_ptr& thrown, void* errors_module) {
  const nb::handle errors(static_cast<PyObject*>(errors_module));
  try {
    std::rethrow_exception(thrown);
  } catch (const ModelError& error) {
    set_error(errors.attr("ModelError"), error);
  } catch (const UnsupportedError& error) {
    set_error(errors.attr("UnsupportedError"), error);
  } catch (const InputError& error) {
    set_error(errors.attr("InputError"), error);
  } catch (const DeviceError& error) {
    set_error(errors.attr("DeviceError"), error);
  } catch (const Error& error) {
    set_error(errors.attr("Error"), error);
  } catch (const std::logic_error& error) {
    set_error(PyExc_RuntimeError, error);  // An InternalError, or the standard library's kind of one.
  }
}

/// The graph and the rest of the compilation end here, so a model holds on to nothing of its source.
Artifact compile_artifact(std::unique_ptr<Graph> graph, const CompileOptions& options) {
  return compile(*graph, options).artifact;
}

Model* compile_model(const nb::bytes& source, bool is_path, const nb::dict& shapes, const nb::bytes& target,
                     int threads, bool fuse, bool winograd, const nb::bytes& padding_mask,
                     const nb::bytes& precision, bool find_state, const nb::dict& state) {
  onnx::ImportOptions import;
  for (const auto& [name, shape] : shapes) import.shapes.emplace(to_string(name), to_string(shape));
  CompileOptions options;
  options.target = to_string(target);
  options.fuse = fuse;
  options.winograd = winograd;
  options.padding_mask = to_string(padding_mask);
  options.precision = parse_dtype(to_string(precision));
  options.state.automatic = find_state;
  for (const auto& [input, output] : state) options.state.pairs.emplace(to_string(input), to_string(output));
  const std::string path = is_path ? to_string(source) : "";
  const std::shared_ptr<Storage> bytes = std::make_shared<BytesStorage>(source);

  const nb::gil_scoped_release released;
  Artifact artifact = compile_artifact(
      is_path ? onnx::import_file(path, import) : onnx::import_bytes(bytes, import), options);
  return new Model(std::move(artifact), threads);
}

nb::list describe(std::span<const TensorSpec> specs) {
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

nb::list run(const Model& model, State* state, const nb::args& values) {
  SUPPLE_CHECK(values.size() == caller_inputs(model).size(), "run needs one value for each input");
  std::vector<Loan> loans(values.size());
  std::vector<Tensor> inputs;
  inputs.reserve(values.size());
  for (size_t i = 0; i < values.size(); ++i)
    inputs.push_back(borrow(values[i], model.inputs()[i].name, loans[i]));

  std::vector<Tensor> outputs;
  {
    const nb::gil_scoped_release released;
    outputs = state != nullptr ? state->run(model, inputs) : model.run(inputs);
  }
  nb::list arrays;
  for (const Tensor& output : outputs) arrays.append(to_numpy(output));
  return arrays;
}

State* new_state(const Model& model, int64_t capacity, const nb::dict& initial) {
  std::vector<Loan> loans(initial.size());
  std::map<std::string, Tensor> tensors;
  for (const auto& [key, value] : initial) {
    const std::string name = to_string(key);
    tensors.emplace(name, borrow(value, name, loans[tensors.size()]));
  }
  return new State(model, capacity, tensors);
}

void select_rows(State& state, const nb::list& rows) {
  Integers numbers;
  for (const nb::handle row : rows) numbers.push_back(nb::cast<int64_t>(row));
  const nb::gil_scoped_release released;
  state.select(numbers);
}

}  // namespace

NB_MODULE(_native, module) {
  // A model that is still alive when the interpreter exits is no leak worth a warning.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate, nb::module_::import_("supple._errors").release().ptr());
  module.attr("version") = SUPPLE_VERSION;

  nb::class_<Model>(module, "Model")
      .def("inputs", [](const Model& model) { return describe(caller_inputs(model)); })
      .def("outputs", [](const Model& model) { return describe(caller_outputs(model)); })
      .def("state_inputs", [](const Model& model) { return describe(state_inputs(model)); })
      .def("threads", &Model::threads)
      .def("new_state", &new_state, nb::rv_policy::take_ownership)
      .def("run", &run, nb::arg("state").none(), nb::arg("values"));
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
  module.def("compile", &compile_model, nb::rv_policy::take_ownership);
  module.def("statistics", [] {
    const Statistics counts = statistics();
    return nb::make_tuple(counts.compilations, counts.compiled_ops);
  });
}

}  // namespace supple::python

// The module supple._reference, which only a checkout has: the reference interpreter, for tests in Python.
#include <nanobind/nanobind.h>

#include <cstring>

#include "onnx/import.h"
#include "python/arrays.h"
#include "reference/reference.h"

namespace supple::python {
namespace {

namespace nb = nanobind;

/// A model as it is imported, before any pass.
class Interpreter {
 public:
  explicit Interpreter(const nb::bytes& model) {
    const std::shared_ptr<Storage> bytes = allocate(model.size());
    std::memcpy(bytes->data(), model.data(), model.size());
    graph_ = onnx::import_bytes(bytes);
  }

  nb::list run(const nb::dict& feeds) const {
    std::vector<Loan> loans(graph_->inputs().size());
    std::vector<Tensor> inputs;
    for (const Value& input : graph_->inputs()) {
      const std::string& name = input.as<primitives::Input>()->label;
      inputs.push_back(borrow(feeds[name.c_str()], name, loans[inputs.size()]));
    }
    nb::list arrays;
    for (const Tensor& output : reference::run(*graph_, inputs)) {
      // An output may be a view of an input, which is only lent.
      arrays.append(to_numpy(output.copy()));
    }
    return arrays;
  }

 private:
  std::unique_ptr<Graph> graph_;
};

}  // namespace

// NOLINTBEGIN(performance-unnecessary-value-param): the macro declares it.
NB_MODULE(_reference, module) {
  // Sharing a domain with _native shares its translation of errors.
  nb::module_::import_("supple._native");
  nb::class_<Interpreter>(module, "Interpreter")
      .def(nb::init<const nb::bytes&>())
      .def("run", &Interpreter::run);
}
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace supple::python

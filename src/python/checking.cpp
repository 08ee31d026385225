// Verification, and the pages.
#include "base/error.h"
#include "base/hash.h"
#include "driver/installation.h"
#include "graph/queries.h"
#include "python/bindings.h"
#include "tools/given_inputs.h"
#include "tools/pages.h"
#include "tools/verify/report.h"

namespace supple::python {
namespace {

namespace nb = nanobind;
using tools::Format;
using tools::Json;

/// A copy, so that it outlives the array.
Tensor copy_of(nb::handle array, const std::string& name) {
  Loan loan;
  return borrow(array, name, loan).copy();
}

tools::InputRequest read_request(const nb::dict& feeds, const nb::dict& sizes, std::uint64_t seed) {
  tools::InputRequest request = {.tensors = {}, .sizes = {}, .seed = seed};
  for (const auto& [name, array] : feeds) request.tensors[to_string(name)] = copy_of(array, to_string(name));
  for (const auto& [name, size] : sizes) request.sizes[to_string(name)] = nb::cast<int64_t>(size);
  return request;
}

/// Takes a `supple._verify._Request`, and gives the report as JSON and as text.
nb::tuple run_verification(const onnx::Source& source, nb::handle settings, nb::handle given) {
  const Options compiling = read_options(settings);
  verification::Options options = {.build = static_cast<const BuildOptions&>(compiling),
                                   .threads = compiling.loading.threads,
                                   .request = read_request(nb::cast<nb::dict>(given.attr("feeds")),
                                                           nb::cast<nb::dict>(given.attr("sizes")),
                                                           nb::cast<std::uint64_t>(given.attr("seed"))),
                                   .judge = verification::parse_judge(to_string(given.attr("against"))),
                                   .gradients = read_requests(nb::cast<nb::list>(given.attr("gradients"))),
                                   .tries_edges = nb::cast<bool>(given.attr("edges")),
                                   .folder = to_string(given.attr("folder")),
                                   .python = to_string(given.attr("python"))};
  if (!given.attr("stored").is_none())
    options.stored = nb::cast<const Variant&>(given.attr("stored")).module.bundle();
  if (nb::cast<bool>(given.attr("whole_gradient")))
    options.gradients.push_back(options.gradients.empty()
                                    ? verification::whole_gradient(source, options.build.import)
                                    : gradient::Request());
  Json report;
  {
    const LongWork work;
    report = verification::verify(source, options);
  }
  return nb::make_tuple(to_bytes(tools::render(report, Format::Json, nullptr)),
                        to_bytes(verification::verification_text(report)));
}

/// One call of a model on the reference, which then judges any engine's outputs. The source must outlive it.
class Oracle {
 public:
  Oracle(const onnx::Source& source, const verification::Options& options)
      : subject_(verification::import_subject(source, options)),
        expectation_(verification::expect(
            *subject_.graph, tools::make_inputs(tools::signature_of(*subject_.graph), subject_.request),
            options)) {}

  nb::dict inputs() const {
    const nb::dict arrays;
    for (const Value& input : subject_.graph->inputs())
      arrays[to_bytes(label_of(input))] = to_numpy(expectation_.inputs()[arrays.size()].copy());
    return arrays;
  }

  /// Each output's name and dtype, and its values, with floats in any precision.
  nb::list outputs() const {
    nb::list list;
    for (const Output& output : subject_.graph->outputs()) {
      list.append(nb::make_tuple(to_bytes(output.name), std::string(long_name(output.value.dtype())).c_str(),
                                 to_numpy(expectation_.values()[list.size()].copy())));
    }
    return list;
  }

  /// What is wrong with these outputs, or nothing.
  nb::bytes judge(const nb::list& arrays) {
    const std::vector<Output>& outputs = subject_.graph->outputs();
    if (arrays.size() != outputs.size()) throw InputError("the number of outputs is wrong");
    std::vector<Tensor> actual;
    for (const nb::handle array : arrays) actual.push_back(copy_of(array, outputs[actual.size()].name));
    Json wrong;
    {
      const LongWork work;
      wrong = verification::first_wrong(*subject_.graph, {"", actual, expectation_.judge(actual)});
    }
    return to_bytes(wrong.is_null() ? "" : verification::symptom_text(wrong));
  }

  bool is_random() const { return verification::draws_numbers(*subject_.graph); }

 private:
  verification::Subject subject_;
  verification::Expectation expectation_;
};

Oracle* make_oracle(const onnx::Source& source, const nb::dict& feeds, const nb::dict& sizes,
                    std::uint64_t seed) {
  const verification::Options options = {.request = read_request(feeds, sizes, seed)};
  const LongWork work;
  return new Oracle(source, options);
}

}  // namespace

void bind_checking(nb::module_& module) {
  module.attr("build") = digest(std::as_bytes(std::span(std::string_view(build_identity())))).c_str();
  module.def("verify", &run_verification);
  module.def("page", [](const nb::bytes& kind, const nb::bytes& subject, const nb::bytes& json) {
    return to_bytes(tools::page(to_string(kind), to_string(subject), to_string(json)));
  });
  nb::class_<Oracle>(module, "Oracle")
      .def_static("of", &make_oracle, nb::rv_policy::take_ownership, nb::keep_alive<0, 1>())
      .def("inputs", &Oracle::inputs)
      .def("outputs", &Oracle::outputs)
      .def("is_random", &Oracle::is_random)
      .def("judge", &Oracle::judge);
}

}  // namespace supple::python

// Compiled models in files and in pickles.
#include "driver/emit.h"
#include "python/bindings.h"

namespace supple::python {
namespace {

namespace nb = nanobind;

void save(const Variant& variant, const nb::bytes& path, const nb::bytes& kind, const nb::bytes& name,
          const nb::bytes& stubs) {
  const std::filesystem::path place = to_string(path);
  const EmitOptions options = {to_string(kind), to_string(name), to_string(stubs)};
  const LongWork work;
  emit(variant.module.bundle(), place, options);
}

Variant* load(const nb::bytes& path, const nb::bytes& device, int threads, bool checks_weights,
              bool copies_weights) {
  const std::filesystem::path place = to_string(path);
  const LoadOptions options = {threads, checks_weights, copies_weights, to_device(device)};
  const LongWork work;
  return new Variant(open_bundle(place, options), options);
}

/// The bytes of its .supple file.
nb::object encode(const Variant& variant) {
  const std::shared_ptr<Storage> file = [&] {
    const LongWork work;
    return join_bytes(variant.module.bundle().encode(available_threads()).pieces);
  }();
  return to_numpy(Tensor(DType::U8, {static_cast<int64_t>(file->size())}, file->data(), file));
}

/// The form of each input, and for each tensor the ranges of its sizes and its value or None.
nb::tuple describe_boundary(const Variant& variant) {
  nb::list forms;
  for (const auto& [kind, count] : variant.boundary.inputs)
    forms.append(nb::make_tuple(static_cast<int>(kind), count));
  nb::list assumptions;
  for (const auto& [sizes, value] : variant.boundary.assumptions) {
    nb::list ranges;
    for (const auto& [low, high] : sizes) ranges.append(nb::make_tuple(low, high));
    assumptions.append(nb::make_tuple(ranges, value ? to_numpy(value->copy()) : nb::none()));
  }
  return nb::make_tuple(forms, assumptions);
}

onnx::Boundary read_boundary(const nb::tuple& described) {
  onnx::Boundary boundary;
  for (const nb::handle form : nb::cast<nb::list>(described[0]))
    boundary.inputs.push_back({static_cast<Form::Kind>(nb::cast<int>(form[0])), nb::cast<int>(form[1])});
  for (const nb::handle given : nb::cast<nb::list>(described[1])) {
    onnx::Assumption& assumption = boundary.assumptions.emplace_back();
    for (const nb::handle range : nb::cast<nb::list>(given[0]))
      assumption.sizes.push_back({nb::cast<int64_t>(range[0]), nb::cast<int64_t>(range[1])});
    if (Loan loan; !given[1].is_none()) assumption.value = borrow(given[1], "", loan).copy();
  }
  return boundary;
}

Variant* decode(nb::handle file, const nb::bytes& name, const nb::bytes& device, int threads,
                bool checks_weights, const nb::tuple& described) {
  Loan loan;
  const Tensor bytes = borrow(file, "", loan).dense();
  const std::string subject = to_string(name);
  const LoadOptions options = {threads, checks_weights, /*copies_weights=*/true, to_device(device)};
  onnx::Boundary boundary = read_boundary(described);
  const LongWork work;
  return new Variant(open_bundle(bytes.contents(), subject, options), options, std::move(boundary));
}

}  // namespace

void bind_storing(nb::class_<Variant> variant) {
  variant.def("save", &save)
      .def_static("load", &load, nb::rv_policy::take_ownership)
      .def("encode", &encode)
      .def("boundary", &describe_boundary)
      .def_static("decode", &decode, nb::rv_policy::take_ownership);
}

}  // namespace supple::python

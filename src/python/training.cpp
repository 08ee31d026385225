// Gradients of models, and the trainer.
#include "driver/gradients.h"
#include "onnx/weights.h"
#include "python/bindings.h"
#include "training/trainer.h"

namespace supple::python {
namespace {

namespace nb = nanobind;

using training::Loss;
using training::Optimizer;
using training::Ranks;
using training::Trainer;

std::vector<std::string> to_strings(nb::handle names) {
  std::vector<std::string> strings;
  for (const nb::handle name : names) strings.push_back(to_string(name));
  return strings;
}

Variant* compile_gradient(const onnx::Source& source, const nb::list& given, nb::handle settings) {
  const std::vector<gradient::Request> requests = read_requests(given);
  const Options options = read_options(settings);
  const LongWork work;
  return new Variant(build_gradient(source, requests, options), options.loading);
}

nb::list describe_weights(const onnx::Source& source) {
  nb::list weights;
  for (const auto& [name, is_usual, is_merged] : onnx::find_weights(source))
    weights.append(nb::make_tuple(to_bytes(name), is_usual, is_merged));
  return weights;
}

onnx::Source untied(const onnx::Source& source) {
  const onnx::Changes changes{.untied = onnx::find_copies(source)};
  return changes.untied.empty() ? source : onnx::changed(source, changes);
}

/// Reads a `supple._optimizers.Settings`.
Optimizer read_optimizer(const nb::tuple& fields) {
  const auto real = [&](size_t position) { return nb::cast<double>(fields[position]); };
  return {static_cast<Optimizer::Kind>(nb::cast<int>(fields[0])),
          real(1),
          real(2),
          real(3),
          real(4),
          real(5),
          real(6),
          nb::cast<bool>(fields[7])};
}

/// Reads a `supple._losses.LossOptions`.
Loss read_loss(nb::handle given) {
  const nb::object output = given.attr("output");
  const nb::object axis = given.attr("class_axis");
  return {static_cast<Loss::Kind>(nb::cast<int>(given.attr("kind"))),
          output.is_none() ? std::nullopt : std::optional(to_string(output)),
          to_string(given.attr("kernel")),
          axis.is_none() ? std::nullopt : std::optional(nb::cast<int64_t>(axis)),
          nb::cast<int64_t>(given.attr("ignore_index")),
          nb::cast<double>(given.attr("label_smoothing")),
          nb::cast<bool>(given.attr("probabilities"))};
}

/// Reads a `supple._trainer.Plan`.
Trainer* make_trainer(const onnx::Source& source, nb::handle plan, nb::handle settings) {
  const Options given = read_options(settings);
  training::TrainerOptions options{
      .step = {read_loss(plan.attr("loss")), read_optimizer(nb::cast<nb::tuple>(plan.attr("optimizer"))),
               to_strings(plan.attr("weights"))},
      .build = static_cast<const BuildOptions&>(given),
      .loading = given.loading,
      .seed = nb::cast<int64_t>(plan.attr("seed")),
      .ranks = nb::cast<bool>(plan.attr("is_distributed")) ? &Ranks::join() : nullptr,
      .seconds_to_wait = nb::cast<double>(plan.attr("timeout"))};
  options.step.bucket_bytes = nb::cast<int64_t>(plan.attr("bucket_bytes"));
  if (const nb::object norm = plan.attr("max_grad_norm"); !norm.is_none())
    options.most_norm = nb::cast<double>(norm);
  const LongWork work;
  return new Trainer(source, options);
}

double step(Trainer& trainer, const nb::tuple& settings, const nb::list& values) {
  const Optimizer optimizer = read_optimizer(settings);
  std::vector<Loan> loans(values.size());
  std::vector<DeviceName> devices(values.size());
  std::vector<Tensor> batch;
  for (size_t i = 0; i < values.size(); ++i)
    batch.push_back(borrow(values[i], trainer.module().artifact().inputs.at(i).name, loans[i], &devices[i]));
  const LongWork work;
  return trainer.step(batch, devices, optimizer);
}

nb::list weight_names(const Trainer& trainer) {
  nb::list names;
  for (const training::Slot& slot : trainer.slots()) {
    if (slot.state.empty()) names.append(to_bytes(slot.weight));
  }
  return names;
}

nb::object read_weight(Trainer& trainer, const nb::bytes& given) {
  const std::string name = to_string(given);
  return to_numpy([&] {
    const LongWork work;
    return trainer.weight(name);
  }());
}

void set_weights(Trainer& trainer, const nb::dict& given) {
  std::vector<Loan> loans(given.size());
  std::map<std::string, Tensor> weights;
  for (const auto& [key, value] : given) {
    const std::string name = to_string(key);
    weights.emplace(name, borrow(value, name, loans[weights.size()]));
  }
  const LongWork work;
  trainer.set_weights(weights);
}

void save(Trainer& trainer, const nb::bytes& path, const nb::tuple& settings, const nb::bytes& notes) {
  const std::array texts = {to_string(path), to_string(notes)};
  const Optimizer optimizer = read_optimizer(settings);
  const LongWork work;
  trainer.save(texts[0], optimizer, texts[1]);
}

/// Returns the optimiser's settings, and the notes.
nb::tuple restore(Trainer& trainer, const nb::bytes& given) {
  const std::string path = to_string(given);
  const training::Checkpoint checkpoint = [&] {
    const LongWork work;
    return trainer.restore(path);
  }();
  const auto& [kind, rate, momentum, second_beta, epsilon, weight_decay, dampening, nesterov] =
      checkpoint.optimizer;
  return nb::make_tuple(nb::make_tuple(static_cast<int>(kind), rate, momentum, second_beta, epsilon,
                                       weight_decay, dampening, nesterov),
                        to_bytes(checkpoint.notes));
}

void export_onnx(Trainer& trainer, const nb::bytes& given, bool ends_training, size_t most_bytes) {
  const std::string path = to_string(given);
  const LongWork work;
  trainer.export_onnx(path, ends_training, std::min(most_bytes, onnx::kLargestModel));
}

void bind_ranks(nb::module_& module) {
  module.def("launched_ranks", &Ranks::launched);
  module.def("join_ranks", [] {
    const Ranks& ranks = []() -> const Ranks& {
      const LongWork work;
      return Ranks::join();
    }();
    return nb::make_tuple(ranks.rank(), ranks.count());
  });
  module.def("report_failure", [](double seconds) {
    const LongWork work;
    Ranks::join().report_failure(seconds);
  });
  module.def("leave_ranks", [] {
    const LongWork work;
    Ranks::join().leave();
  });
}

}  // namespace

std::vector<gradient::Request> read_requests(const nb::list& given) {
  std::vector<gradient::Request> requests;
  for (const nb::handle request : given) requests.push_back({to_strings(request[0]), to_strings(request[1])});
  return requests;
}

void bind_training(nb::module_& module) {
  bind_ranks(module);
  module.def("build_gradient", &compile_gradient, nb::rv_policy::take_ownership);
  module.def("untied", &untied, nb::call_guard<nb::gil_scoped_release>());
  module.def("find_weights", &describe_weights);
  nb::class_<Trainer>(module, "Trainer")
      .def_static("of", &make_trainer, nb::rv_policy::take_ownership)
      .def("feeds", [](const Trainer& trainer) { return describe_specs(trainer.feeds()); })
      .def("labels", [](const Trainer& trainer) { return describe_specs(trainer.labels()); })
      .def("device", [](const Trainer& trainer) { return to_bytes(trainer.module().device_text()); })
      .def("steps", &Trainer::steps)
      .def("step", &step)
      .def("weight_names", &weight_names)
      .def("weight", &read_weight)
      .def("set_weights", &set_weights)
      .def("save", &save)
      .def("restore", &restore)
      .def("trained", &Trainer::trained, nb::call_guard<nb::gil_scoped_release>())
      .def("export_onnx", &export_onnx);
}

}  // namespace supple::python

#include "tools/verify/verify.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "graph/queries.h"
#include "onnx/weights.h"
#include "tools/verify/derivatives.h"
#include "tools/verify/faults.h"
#include "tools/verify/onnxruntime.h"
#include "tools/verify/report.h"
#include "tools/verify/trials.h"

namespace supple::verification {
namespace {

constexpr std::array<std::string_view, 3> kJudges = {"reference", "cpu", "onnxruntime"};

class Verifier {
 public:
  Verifier(const onnx::Source& source, const Options& options)
      : source_(source),
        options_(options),
        subject_(import_subject(source, options)),
        code_(graph(), options) {
    if (options.judge == Judge::Cpu) cpu_.emplace(graph(), on_cpu(options));
    if (options.judge == Judge::OnnxRuntime) onnxruntime_.emplace(source, subject_, options.python);
  }

  Json run() {
    const std::optional<DType> precision = options_.build.compile.precision;
    Json trials = Json::array();
    const std::vector<Trial> plan = plan_trials(graph(), subject_.request, options_.tries_edges);
    for (const Trial& trial : plan) {
      options_.on_stage(fmt::format("Trial {} of {}: {}", trials.size() + 1, plan.size(), trial.name));
      Json entry = {
          {"name", trial.name}, {"status", "passed"}, {"inputs", Json::array()}, {"outputs", Json::array()}};
      try {
        attempt(trial, trials.empty(), entry);
      } catch (const InputError& error) {
        if (trials.empty()) throw;
        entry.update({{"status", "refused"}, {"message", error.what()}});
      }
      trials.push_back(std::move(entry));
    }
    return {{"ok", fault_.is_null()},
            {"first_bad_node", fault_.is_null() ? Json() : fault_["node"]},
            {"device", code_.device()},
            {"target", code_.target()},
            {"against", kJudges.at(static_cast<size_t>(options_.judge))},
            {"precision", precision ? Json(long_name(*precision)) : Json()},
            {"gradient", !options_.gradients.empty()},
            {"fault", fault_},
            {"caveats", caveats_of(trials)},
            {"trials", trials}};
  }

 private:
  const Graph& graph() const { return *subject_.graph; }

  /// Throws InputError if the model or its judge does not take the trial's inputs.
  void attempt(const Trial& trial, bool is_first, Json& entry) {
    const Tensors inputs = trial.inputs(graph());
    Options call = options_;
    call.request = {};
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::string& name = label_of(graph().inputs()[i]);
      entry["inputs"].push_back(tools::tensor_json(name, inputs[i].dtype(), inputs[i].shape()));
      call.request.tensors[name] = inputs[i];
    }
    Expectation expectation = expectation_for(inputs);
    std::optional<Tensors> other;
    if (cpu_) other = cpu_->run(inputs);
    if (onnxruntime_) other = onnxruntime_->run(inputs);
    const Outcome outcome = code_.attempt(expectation, other ? &*other : nullptr);
    for (size_t i = 0; i < outcome.outputs.size(); ++i)
      entry["outputs"].push_back(
          difference_json(graph().outputs()[i], outcome.outputs[i], outcome.differences[i]));
    if (!outcome.refusal.empty()) entry["message"] = outcome.refusal;

    if (outcome.is_wrong())
      return fail(entry, first_wrong(graph(), outcome), [&] { return explain(expectation, call); });
    if (is_first && subject_.primal) check_derivation(inputs, call, entry);
  }

  void check_derivation(const Tensors& inputs, const Options& call, Json& entry) {
    // An overflow on the way there can leave a gradient finite, and its tolerance too wide to show that it is
    // wrong.
    Options forward = for_parts(call);
    forward.gradients.pop_back();
    forward.tries_edges = false;
    std::erase_if(forward.request.tensors, [&](const auto& given) {
      return std::ranges::count(subject_.primal->inputs(), given.first, label_of) == 0;
    });
    if (Json fault = Verifier(source_, forward).run()["fault"]; !fault.is_null()) {
      fault["note"] = "The fault is in the values that this is the gradient of.";
      return fail(entry, fault["at_output"], [&] { return fault; });
    }
    const std::optional<Slopes> slopes = measure_slopes(source_, subject_, options_.gradients.back(), inputs);
    entry["slopes"] = nullptr;
    if (slopes) entry["slopes"] = {{"derived", slopes->derived}, {"measured", slopes->measured}};
    if (!slopes || slopes->agree()) return;
    Json symptom = entry["slopes"];
    symptom["kind"] = "derivative";
    fail(entry, symptom, [&] { return explain_derivation(source_, call); });
  }

  /// The code has the better message for inputs that do not suit the model.
  Expectation expectation_for(const Tensors& inputs) {
    try {
      return expect(graph(), inputs, options_);
    } catch (const InputError&) {
      code_.run(inputs);
      throw;
    }
  }

  /// Blames whichever of the code and its judge leaves the reference.
  Json explain(Expectation& expectation, Options call) {
    const bool is_own = options_.judge == Judge::Reference || code_.attempt(expectation).is_wrong();
    if (!is_own && onnxruntime_) return explain_disagreement(source_, call);
    call.judge = Judge::Reference;
    if (is_own) return explain_fault(source_, graph(), expectation, call);
    Json fault = explain_fault(source_, graph(), expectation, on_cpu(call));
    fault["note"] = "The device agrees with the reference here, and the CPU does not.";
    return fault;
  }

  /// Only the first fault is explained.
  void fail(Json& entry, const Json& symptom, const std::function<Json()>& explanation) {
    entry["status"] = "failed";
    if (!fault_.is_null()) return;
    Json fault = {{"kind", symptom["kind"]}, {"trial", entry["name"]}, {"at_output", symptom}};
    for (const char* key : {"node", "operator", "source", "at_node", "nodes", "only_when_fused", "model",
                            "inputs", "command", "note"})
      fault[key] = nullptr;
    fault.update(explanation());
    for (const char* key : {"at_node", "at_output"}) {
      if (!fault[key].is_null()) fault[key]["summary"] = symptom_text(fault[key]);
    }
    fault_ = std::move(fault);
  }

  const onnx::Source& source_;
  const Options& options_;
  Subject subject_;
  Compiled code_;
  std::optional<Compiled> cpu_;
  std::optional<OnnxRuntime> onnxruntime_;
  Json fault_;
};

}  // namespace

Judge parse_judge(std::string_view name) {
  const auto* found = std::ranges::find(kJudges, name);
  if (found == kJudges.end())
    throw InputError(fmt::format("against must be one of {}, not {}", join(kJudges), quote(name)));
  return static_cast<Judge>(found - kJudges.begin());
}

gradient::Request whole_gradient(const onnx::Source& source, const onnx::ImportOptions& options) {
  gradient::Request request;
  for (const onnx::CallerInput& input : onnx::caller_inputs(source, options)) {
    if (!input.declared.is_exotic && is_float(onnx::dtype_of(input.declared.data_type)))
      request.wrt.emplace_back(input.declared.name);
  }
  for (const onnx::Weight& weight : onnx::find_weights(source)) {
    if (weight.is_usual) request.wrt.push_back(weight.name);
  }
  return request;
}

Json verify(const onnx::Source& source, const Options& options) {
  options.on_stage("Compiling");
  return Verifier(source, options).run();
}

}  // namespace supple::verification

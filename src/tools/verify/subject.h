#pragma once

#include "tools/verify/expectation.h"
#include "tools/verify/verify.h"

namespace supple::verification {

/// A model as the graph that both the reference and the compiler get.
struct Subject {
  /// Its random numbers are the same in each first call.
  std::unique_ptr<Graph> graph;
  /// The request, with any values that the graph assumes.
  tools::InputRequest request;
  /// For a gradient, what it is the gradient of. The weights in question are parameters there.
  std::unique_ptr<Graph> primal = {};
  /// Which of the graph's outputs are sequences.
  std::vector<Result> results = {};
};

Subject import_subject(const onnx::Source& source, const Options& options);

bool draws_numbers(const Graph& graph);

/// What code made of one call.
struct Outcome {
  /// The code's message, if it refused the inputs.
  std::string refusal = {};
  Tensors outputs = {};
  std::vector<Difference> differences = {};

  bool is_wrong() const { return !refusal.empty() || verification::is_wrong(differences); }
};

/// A graph's code on a device.
class Compiled {
 public:
  /// The graph must outlive it.
  Compiled(const Graph& graph, const Options& options);

  /// The outputs, in the graph's order. A State starts from the inputs that it holds, and gives their
  /// outputs.
  Tensors run(const Tensors& inputs);
  /// Runs the expectation's call, and has it judged, beside the outputs of another device if there are any.
  Outcome attempt(Expectation& expectation, const Tensors* other = nullptr);

  std::string device() const { return module_->device_text(); }
  const std::string& target() const { return module_->artifact().target; }

 private:
  const Graph& graph_;
  std::string padding_mask_;
  LoadOptions loading_;
  std::unique_ptr<Module> module_;
};

Expectation expect(const Graph& graph, Tensors inputs, const Options& options);

/// The options for the same model on this CPU.
Options on_cpu(Options options);
/// The options without those that change a model's signature or its meaning, as a part of it needs.
Options for_parts(Options options);

}  // namespace supple::verification

#pragma once

#include "driver/compile.h"
#include "driver/tuning_records.h"
#include "tools/calls/call_reports.h"
#include "tools/calls/inputs.h"

// A measured search over the knobs of each kernel of a model. docs/tuning.md describes it.
namespace supple::tools {

struct TuneOptions {
  static constexpr double kUsualSeconds = 10;

  /// No candidate is started that would end later than this.
  double seconds = kUsualSeconds;
  int threads = 0;
  /// Inputs and sizes that are the same in every sample.
  InputRequest request = {};
  /// Whether to do nothing if every kernel has a record.
  bool trusts_records = false;
};

struct TunedKernel {
  Kernel kernel;
  Choices choices;
  /// How much faster than the default it ran in each sample, or 1 where the default stays.
  std::vector<double> gains;
  /// Empty until `store_records` has written it.
  std::string path = {};
};

struct Tuned {
  Machine machine;
  /// The sizes at which it measured.
  std::vector<std::map<std::string, int64_t>> samples = {};
  std::vector<TunedKernel> kernels = {};
  int candidates = 0;
  /// The candidates whose results differed from the default schedule's.
  int rejected = 0;
  double seconds = 0;
};

/// Shows its progress if standard error is a terminal. Throws InputError if no inputs that it makes up suit
/// the model.
Tuned tune(const Graph& graph, const CompileOptions& options, const TuneOptions& tuning);

/// Throws InputError if it cannot write them.
void store_records(Tuned& tuned);

std::string tuning_report(const Tuned& tuned, Format format);

}  // namespace supple::tools

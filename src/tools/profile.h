#pragma once

#include "tools/reports.h"
#include "tools/roofline.h"

namespace supple::tools {

/// A program, and what was measured of it and of the machine.
struct Profile {
  Program program;
  std::vector<Tensor> inputs;
  int threads = 1;
  StepTiming timing;
  Roofline roofline;
};

struct ProfileReport {
  /// Each step's time against the roofline, and the sums for identical kernels.
  std::string report;
  /// The steps end to end, in Chrome's trace event format.
  std::string trace;
};

ProfileReport profile_report(const Profile& profile, Format format);

}  // namespace supple::tools

#pragma once

#include <string>
#include <vector>

#include "tools/timing.h"

namespace supple::cli {

/// The command line, as typed.
struct Arguments {
  std::string model;
  /// Each NAME=FILE.npy or FILE.npz.
  std::vector<std::string> inputs;
  /// Each NAME=N.
  std::vector<std::string> dims;
  /// Each NAME=SHAPE.
  std::vector<std::string> shapes;
  std::string target = "host";
  std::string padding_mask;
  std::string precision = "float32";
  bool no_winograd = false;
  int threads = 0;
  std::uint64_t seed = 0;
  bool json = false;
  std::string output;
  std::string stage;
  std::string trace;
  bool state = false;
  tools::TimingOptions timing;
};

// Each prints its report, or throws.
void run(const Arguments& arguments);
void bench(const Arguments& arguments);
void profile(const Arguments& arguments);
void explain(const Arguments& arguments);

}  // namespace supple::cli

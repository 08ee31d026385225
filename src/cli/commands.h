#pragma once

#include "runner/actions.h"

namespace supple::cli {

/// The command line, as typed.
struct Arguments : CallArguments {
  std::string model;

  // How to compile.
  std::vector<std::string> targets;
  /// Each NAME=SHAPE.
  std::vector<std::string> shapes;
  std::string padding_mask;
  std::string precision;
  bool no_winograd = false;
  bool no_cublas = false;
  bool state = false;
  /// Each INPUT=OUTPUT.
  std::vector<std::string> state_pairs;
  bool no_cache = false;

  std::string emit = "model";
  std::string name;
  std::string stubs;
  std::string stage;
  std::string trace;
  bool clears = false;
  double budget = 0;

  /// Where the page goes: "-" for where the report would.
  std::string html;
  std::string onnx;

  // For `verify`.
  std::string against = "reference";
  std::string source;
  std::string repro = "supple-repro";
  bool gradients = false;
  std::vector<std::string> wrt;
  bool no_edges = false;

  /// The files that the command will write.
  std::vector<std::string> written() const { return {output, trace, html, onnx}; }
};

// Each prints its report, or throws.
void run(const Arguments& arguments);
void compile_ahead(const Arguments& arguments);
void bench(const Arguments& arguments);
void profile(const Arguments& arguments);
void explain(const Arguments& arguments);
/// Says whether the model passed.
bool verify(const Arguments& arguments);
void tune(const Arguments& arguments);
void list_devices(const Arguments& arguments);
void cache(const Arguments& arguments);

}  // namespace supple::cli

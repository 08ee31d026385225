#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <iostream>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "driver/compile.h"

namespace supple::cli {
namespace {

constexpr int kBadInput = 2;
/// EX_SOFTWARE in sysexits.h.
constexpr int kBug = 70;
constexpr int kMostThreads = 4096;
constexpr double kMostSeconds = 3600;

/// A subcommand with the flags that all of them share.
CLI::App* add_command(CLI::App& app, const std::string& name, const std::string& description,
                      Arguments& arguments, void (*action)(const Arguments&)) {
  CLI::App* command = app.add_subcommand(name, description);
  const auto repeated = [&](const char* flag, std::vector<std::string>& values, const char* form,
                            const char* help) {
    // One value for each use of the flag, so that MODEL may come after it.
    command->add_option(flag, values, help)->allow_extra_args(false)->option_text(form);
  };
  command->add_option("MODEL", arguments.model, "An ONNX file")->required()->option_text(" ");
  repeated("--input", arguments.inputs, "NAME=FILE.npy",
           "An input, or FILE.npz for several; the rest are random");
  repeated("--dim", arguments.dims, "NAME=N", "A symbolic size, for the inputs that are not given");
  repeated("--shape", arguments.shapes, "NAME=SHAPE",
           "Compile for this input shape: 'ids=batch,length<=512'");
  command
      ->add_option("--target", arguments.target, "host (the default), x86-64, x86-64-v2, -v3, -v4 or aarch64")
      ->option_text("TARGET");
  command
      ->add_option("--precision", arguments.precision,
                   "int8, float16 or bfloat16; by default, the model's own")
      ->check(CLI::IsMember({"float32", "int8", "float16", "bfloat16"}))
      ->option_text("TYPE");
  command->add_flag("--no-winograd", arguments.no_winograd, "Compute 3x3 convolutions as written");
  command->add_option("--padding-mask", arguments.padding_mask, "Skip the positions where this input is 0")
      ->option_text("NAME");
  command
      ->add_option("--threads", arguments.threads,
                   "The most threads for a call; by default, every usable CPU")
      ->check(CLI::Range(1, kMostThreads))
      ->option_text("N");
  command->add_option("--seed", arguments.seed, "The seed of the random inputs")->option_text("N");
  command->add_flag("--json", arguments.json, "Report in JSON");
  const bool saves_arrays = action == &run;
  command
      ->add_option("-o,--output", arguments.output,
                   saves_arrays ? "Save the outputs, as .npz or .npy" : "Write the report to a file")
      ->option_text("FILE");
  command->callback([&arguments, action] { action(arguments); });
  return command;
}

void add_timing_flags(CLI::App& command, tools::TimingOptions& timing) {
  CLI::Option* seconds = command.add_option("--seconds", timing.seconds, "How long to measure; by default 1");
  seconds->check(CLI::Range(0.0, kMostSeconds))->option_text("S");
  command.add_option("--runs", timing.runs, "Measure this many calls instead")
      ->check(CLI::Range(1, INT32_MAX))
      ->excludes(seconds)
      ->option_text("N");
}

int dispatch(int count, char** words) {
  Arguments arguments;
  CLI::App app("Compiles a model once into native code that runs at every input shape.", "supple");
  app.set_version_flag("--version", "supple " SUPPLE_VERSION, "Print the version and exit");
  app.require_subcommand(0, 1);

  add_command(app, "run", "Run a model once, and summarise or save its outputs", arguments, run);

  add_timing_flags(*add_command(app, "bench", "Measure a model's latency", arguments, bench),
                   arguments.timing);

  CLI::App* profiler =
      add_command(app, "profile", "Measure each kernel against this machine's roofline", arguments, profile);
  add_timing_flags(*profiler, arguments.timing);
  profiler->add_option("--trace", arguments.trace, "Also write a trace that Perfetto opens")
      ->option_text("FILE");

  CLI::App* explained = add_command(app, "explain", "Show fusion groups, symbolic shapes and the memory plan",
                                    arguments, explain);
  explained->add_flag("--state", arguments.state,
                      "Keep the caches in a State, as state=\"auto\" does in Python");
  explained
      ->add_option("--stage", arguments.stage, "Print the IR after a stage instead: " + join(stage_names()))
      ->option_text("NAME");

  try {
    app.parse(count, words);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadInput;
  }
  if (!app.get_subcommands().empty()) return 0;
  std::cerr << app.help();
  return kBadInput;
}

int report(const std::exception& error, int status) {
  std::cerr << "supple: " << error.what() << "\n";
  return status;
}

}  // namespace
}  // namespace supple::cli

int main(int count, char** words) {
  using namespace supple::cli;  // NOLINT(google-build-using-namespace)
  try {
    return dispatch(count, words);
  } catch (const supple::Error& error) {
    return report(error, kBadInput);
  } catch (const std::bad_alloc&) {
    return report(supple::DeviceError("out of memory"), kBadInput);
  } catch (const std::exception& error) {
    return report(error, kBug);
  }
}

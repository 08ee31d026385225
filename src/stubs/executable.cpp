// supple-run, which runs a .supple file with no compiler. It is also the stub of an emitted executable.
#include "runner/flags.h"
#include "stubs/embedded.h"

namespace supple::cli {
namespace {

int run_program(int count, char** words) {
  CallArguments arguments;
  std::string path;
  bool measures = false;
  CLI::App app("Runs a model that Supple has compiled.",
               count > 0 ? std::filesystem::path(words[0]).filename() : "");
  if (!has_embedded_model()) app.add_option("MODEL", path, "A .supple file")->required()->option_text(" ");
  add_call_flags(app, arguments, "Save the outputs, as .npz or .npy");
  app.add_flag("--bench", measures, "Measure the latency instead");
  add_timing_flags(app, arguments.timing);
  for (const char* flag : {"--seconds", "--runs"}) app.get_option(flag)->needs("--bench");
  app.callback([&] {
    protect(path, arguments.output);
    const tools::InputRequest request = input_request(arguments);
    const tools::Stopwatch loading;
    const Module module(
        has_embedded_model() ? open_bundle(embedded_model(), "the embedded model") : open_bundle(path),
        arguments.loading());
    if (measures) return bench_model(module.model(), request, arguments, loading.seconds());
    run_model(module.model(), request, arguments);
  });
  return run_command_line(app, count, words);
}

}  // namespace
}  // namespace supple::cli

int main(int count, char** words) { return supple::cli::run_program(count, words); }

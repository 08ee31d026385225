#include "cli/commands.h"

#include <unistd.h>

#include <charconv>
#include <iostream>

#include "base/error.h"
#include "base/text.h"
#include "onnx/import.h"
#include "tools/files.h"
#include "tools/inputs.h"
#include "tools/npy.h"
#include "tools/profile.h"
#include "tools/reports.h"

namespace supple::cli {
namespace {

/// Says what is going on, to a terminal only, and takes it back when that is done.
class Progress {
 public:
  explicit Progress(std::string_view activity) {
    if (visible_) std::cerr << activity << "..." << std::flush;
  }
  ~Progress() {
    if (visible_) std::cerr << "\r\x1b[K" << std::flush;
  }

 private:
  bool visible_ = isatty(STDERR_FILENO) != 0;
};

/// The two sides of the `=` at `position`.
std::pair<std::string, std::string> split(const std::string& text, size_t position, std::string_view usage) {
  if (position == std::string::npos) throw InputError(fmt::format("expected {}, not {}", usage, quote(text)));
  return {text.substr(0, position), text.substr(position + 1)};
}

template <typename T>
void add_once(std::map<std::string, T>& map, const std::string& name, const T& value, std::string_view flag) {
  if (!map.emplace(name, value).second) throw InputError(fmt::format("{} gives {} twice", flag, quote(name)));
}

tools::InputRequest input_request(const Arguments& arguments) {
  tools::InputRequest request;
  request.seed = arguments.seed;
  for (const std::string& text : arguments.inputs) {
    if (text.ends_with(".npz")) {
      for (const auto& [name, tensor] : tools::read_npz(text))
        add_once(request.tensors, name, tensor, "--input");
    } else {
      const auto [name, path] = split(text, text.find('='), "--input NAME=FILE.npy or --input FILE.npz");
      add_once(request.tensors, name, tools::read_npy(path), "--input");
    }
  }
  for (const std::string& text : arguments.dims) {
    const auto [name, digits] = split(text, text.rfind('='), "--dim NAME=N");
    int64_t size = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), size);
    if (error != std::errc() || *end != '\0') throw InputError("expected --dim NAME=N, not " + quote(text));
    add_once(request.sizes, name, size, "--dim");
  }
  return request;
}

std::unique_ptr<Graph> import_model(const Arguments& arguments) {
  onnx::ImportOptions options;
  for (const std::string& text : arguments.shapes) {
    const auto [name, shape] = split(text, text.find('='), "--shape NAME=SHAPE");
    add_once(options.shapes, name, shape, "--shape");
  }
  const Progress progress("Reading the model");
  return onnx::import_file(arguments.model, options);
}

Compilation compile_graph(const Graph& graph, const Arguments& arguments) {
  const Progress progress("Compiling");
  return compile(graph, {.target = arguments.target,
                         .dump_stage = arguments.stage,
                         .winograd = !arguments.no_winograd,
                         .padding_mask = arguments.padding_mask,
                         .state = {arguments.state},
                         .precision = arguments.precision == "float32" ? std::nullopt
                                                                       : parse_dtype(arguments.precision)});
}

/// A model that is ready to run, and its inputs.
struct Call {
  Compilation compilation;
  std::vector<Tensor> inputs;
  double compile_seconds = 0;
};

Call prepare(const Arguments& arguments) {
  const tools::InputRequest request = input_request(arguments);
  Call call;
  const tools::Stopwatch importing;
  const std::unique_ptr<Graph> graph = import_model(arguments);
  call.compile_seconds = importing.seconds();
  // The inputs come before the compiler, so that a mistyped name fails at once.
  call.inputs = tools::make_inputs(*graph, request);
  const tools::Stopwatch compiling;
  call.compilation = compile_graph(*graph, arguments);
  call.compile_seconds += compiling.seconds();
  return call;
}

tools::Format format_of(const Arguments& arguments) {
  return arguments.json ? tools::Format::Json : tools::Format::Text;
}

/// Writes to `path`, or to standard output if it is empty.
void print(const std::string& report, const std::string& path = "") {
  if (!path.empty()) {
    tools::write_file(path, report);
  } else if (!(std::cout << report << std::flush)) {
    throw InputError("cannot write to standard output");
  }
}

void save(const std::string& path, const Model& model, const std::vector<Tensor>& outputs) {
  if (path.ends_with(".npy")) {
    if (outputs.size() != 1) {
      throw InputError(
          fmt::format("an .npy file holds one array, but there are {}: use .npz", outputs.size()));
    }
    tools::write_npy(path, outputs[0]);
    return;
  }
  std::vector<tools::NamedTensor> named;
  for (size_t i = 0; i < outputs.size(); ++i) named.push_back({model.outputs()[i].name, outputs[i]});
  tools::write_npz(path, named);
}

}  // namespace

void run(const Arguments& arguments) {
  Call call = prepare(arguments);
  const Model model(std::move(call.compilation.artifact), arguments.threads);
  const std::vector<Tensor> outputs = model.run(call.inputs);
  if (!arguments.output.empty()) save(arguments.output, model, outputs);
  print(tools::run_report(model, call.inputs, outputs, format_of(arguments)));
}

void bench(const Arguments& arguments) {
  Call call = prepare(arguments);
  const Model model(std::move(call.compilation.artifact), arguments.threads);
  const tools::Timing timing = [&] {
    const Progress progress("Measuring");
    return tools::time_model(model, call.inputs, arguments.timing);
  }();
  print(tools::bench_report(model, call.inputs, call.compile_seconds, timing, format_of(arguments)),
        arguments.output);
}

void profile(const Arguments& arguments) {
  Call call = prepare(arguments);
  const Model model(std::move(call.compilation.artifact), arguments.threads);
  const tools::ProfileReport result = [&] {
    const Progress progress("Measuring");
    return tools::profile_report({.program = std::move(call.compilation.program),
                                  .inputs = call.inputs,
                                  .threads = model.threads(),
                                  .timing = tools::time_steps(model, call.inputs, arguments.timing),
                                  .roofline = tools::measure_roofline(model.threads())},
                                 format_of(arguments));
  }();
  if (!arguments.trace.empty()) tools::write_file(arguments.trace, result.trace);
  print(result.report, arguments.output);
}

void explain(const Arguments& arguments) {
  const tools::InputRequest request = input_request(arguments);
  const std::unique_ptr<Graph> graph = import_model(arguments);
  const DimMap<Dim> sizes = tools::choose_sizes(*graph, request);
  const Compilation compilation = compile_graph(*graph, arguments);
  const tools::Format format = format_of(arguments);
  print(arguments.stage.empty() ? tools::explain_report(compilation, sizes, format)
                                : tools::stage_report(arguments.stage, compilation.dump, format),
        arguments.output);
}

}  // namespace supple::cli

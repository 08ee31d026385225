#include "cli/commands.h"

#include <unistd.h>

#include <charconv>
#include <iostream>

#include "base/error.h"
#include "base/text.h"
#include "cli/given_inputs.h"
#include "onnx/source.h"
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

/// Imports the model, for the inputs in `request` if no one graph serves every call.
onnx::Imported import_model(const Arguments& arguments, tools::InputRequest& request,
                            std::vector<std::string>& output_names) {
  onnx::ImportOptions options;
  for (const std::string& text : arguments.shapes) {
    const auto [name, shape] = split(text, text.find('='), "--shape NAME=SHAPE");
    add_once(options.shapes, name, shape, "--shape");
  }
  const Progress progress("Reading the model");
  const onnx::Source source(arguments.model);
  for (const onnx::proto::ValueInfo& output : onnx::caller_outputs(source))
    output_names.emplace_back(output.name);
  read_codes(onnx::caller_inputs(source, options), request);
  onnx::Imported imported = onnx::import_model(source, options);
  return imported.graph ? std::move(imported) : specialize(source, options, request);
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
  onnx::Boundary boundary;
  std::vector<std::string> output_names;
  double compile_seconds = 0;
};

Call prepare(const Arguments& arguments) {
  tools::InputRequest request = input_request(arguments);
  Call call;
  const tools::Stopwatch importing;
  const auto [graph, boundary, undecided] = import_model(arguments, request, call.output_names);
  call.boundary = boundary;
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

/// The model's outputs, given its graph's. Each item of a sequence has a name of its own.
std::vector<tools::NamedTensor> named_outputs(const Call& call, const std::vector<Tensor>& tensors) {
  const onnx::Arguments results = call.boundary.results(tensors);
  std::vector<tools::NamedTensor> named;
  for (size_t i = 0; i < results.forms.size(); ++i) {
    const std::string& name = call.output_names[i];
    const bool is_sequence = results.forms[i].kind == onnx::Form::Kind::Sequence;
    for (int item = 0; item < results.forms[i].count; ++item)
      named.push_back({is_sequence ? onnx::item_name(name, item) : name, results.tensors[named.size()]});
  }
  return named;
}

void save(const std::string& path, const std::vector<tools::NamedTensor>& outputs) {
  if (path.ends_with(".npy")) {
    if (outputs.size() != 1) {
      throw InputError(
          fmt::format("an .npy file holds one array, but there are {}: use .npz", outputs.size()));
    }
    tools::write_npy(path, outputs[0].tensor);
    return;
  }
  tools::write_npz(path, outputs);
}

}  // namespace

void run(const Arguments& arguments) {
  Call call = prepare(arguments);
  const Model model(std::move(call.compilation.artifact), arguments.threads);
  const std::vector<tools::NamedTensor> outputs = named_outputs(call, model.run(call.inputs));
  if (!arguments.output.empty()) save(arguments.output, outputs);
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
  tools::InputRequest request = input_request(arguments);
  std::vector<std::string> output_names;
  const std::unique_ptr<Graph> graph = import_model(arguments, request, output_names).graph;
  const DimMap<Dim> sizes = tools::choose_sizes(*graph, request);
  const Compilation compilation = compile_graph(*graph, arguments);
  const tools::Format format = format_of(arguments);
  print(arguments.stage.empty() ? tools::explain_report(compilation, sizes, format)
                                : tools::stage_report(arguments.stage, compilation.dump, format),
        arguments.output);
}

}  // namespace supple::cli

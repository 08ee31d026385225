#include "driver/build.h"

#include <algorithm>
#include <atomic>

#include "base/error.h"
#include "base/text.h"
#include "driver/cache.h"
#include "driver/cache_key.h"
#include "driver/targets.h"
#include "machine/machine.h"

namespace supple {
namespace {

std::atomic<int64_t> hits = 0;

bool parse_flag(const std::string& name, const std::string& value) {
  if (value == "true" || value == "false") return value == "true";
  throw InputError(fmt::format("{} must be true or false, not {}", name, quote(value)));
}

std::optional<DType> parse_precision(const std::string& value) {
  if (value == "float32") return std::nullopt;
  if (value == "int8" || value == "float16" || value == "bfloat16") return parse_dtype(value);
  throw InputError("precision must be float32, int8, float16 or bfloat16, not " + quote(value));
}

void add_pair(std::map<std::string, std::string>& pairs, const std::string& text, std::string_view usage) {
  const auto [name, value] = split_at(text, text.find('='), usage);
  if (!pairs.emplace(name, value).second)
    throw InputError(fmt::format("{} gives {} twice", usage, quote(name)));
}

/// With its targets checked, and each of them once.
BuildOptions completed(BuildOptions options) {
  options.targets = resolve_targets(options.targets, options.device);
  std::set<std::string> seen;
  std::erase_if(options.targets, [&](const std::string& target) {
    return !seen.insert(find_machine(target).full_name()).second;
  });
  return options;
}

bool is_plain(const std::vector<Result>& results) {
  return std::ranges::all_of(results, [](const Result& result) { return result.form == Form(); });
}

std::vector<Artifact> compile_each(const Graph& graph, const BuildOptions& options) {
  std::vector<Artifact> artifacts;
  for (const std::string& target : options.targets) {
    CompileOptions own = options.compile;
    own.target = target;
    artifacts.push_back(compile(graph, own).artifact);
  }
  return artifacts;
}

/// The graph ends here, so a bundle holds on to nothing of its source.
std::vector<Artifact> compile_each(onnx::Imported& imported, const BuildOptions& options) {
  const std::unique_ptr<Graph> graph = std::move(imported.graph);
  std::vector<Artifact> artifacts = compile_each(*graph, options);
  if (is_plain(imported.results)) return artifacts;
  for (Artifact& artifact : artifacts) artifact.results = imported.results;
  return artifacts;
}

/// One model's place in the cache, if it has one.
class Entry {
 public:
  Entry(const onnx::Source& source, const BuildOptions& options, const onnx::Boundary* assumed,
        const std::string& recipe = {})
      : source_(source), contents_(contents_digest(source)) {
    if (options.uses_cache) cache_ = Cache::standard();
    if (contents_ && cache_ && cache_->is_enabled()) key_ = cache_key(*contents_, options, assumed, recipe);
  }

  const std::optional<std::string>& contents() const { return contents_; }

  std::optional<Bundle> find() const {
    std::optional<Bundle> bundle = key_ ? cache_->find(*key_) : std::nullopt;
    if (bundle) ++hits;
    return bundle;
  }

  Bundle store(std::vector<Artifact> artifacts) const {
    // Something may have written to the model's files while they were compiled.
    if (key_ && contents_ == contents_digest(source_)) cache_->store(Bundle(artifacts, *key_));
    return Bundle(std::move(artifacts));
  }

 private:
  const onnx::Source& source_;
  std::optional<std::string> contents_;
  std::optional<Cache> cache_;
  std::optional<std::string> key_;
};

[[noreturn]] void refuse(std::string_view heading, const std::vector<std::string>& causes) {
  throw UnsupportedError(fmt::format("{}\n  {}", heading, join(causes, std::identity(), "\n  ")));
}

}  // namespace

void BuildOptions::set(const std::string& name, const std::string& value) {
  if (name == "target") {
    targets.push_back(value);
  } else if (name == "shape") {
    add_pair(import.shapes, value, "--shape NAME=SHAPE");
  } else if (name == "state" && value == "auto") {
    compile.state.automatic = true;
  } else if (name == "state") {
    add_pair(compile.state.pairs, value, "--state INPUT=OUTPUT");
  } else if (name == "precision") {
    compile.precision = parse_precision(value);
  } else if (name == "padding_mask") {
    compile.padding_mask = value;
  } else if (name == "winograd") {
    compile.winograd = parse_flag(name, value);
  } else if (name == "device") {
    device = DeviceName::parse(value);
  } else if (name == "cublas") {
    compile.cublas = parse_flag(name, value);
  } else if (name == "cache") {
    uses_cache = parse_flag(name, value);
  } else {
    throw InputError("unknown option " + quote(name));
  }
}

Bundle Built::whole() && {
  if (!bundle)
    refuse("only a call can tell a rank or an axis of this model, so it cannot be compiled ahead:",
           undecided);
  return std::move(*bundle);
}

Built build(const onnx::Source& source, const BuildOptions& options) {
  const BuildOptions own = completed(options);
  const Entry entry(source, own, nullptr);
  if (std::optional<Bundle> bundle = entry.find()) return {std::move(bundle), {}, entry.contents()};
  onnx::Imported imported = onnx::import_model(source, own.import);
  const bool wants_state = own.compile.state.automatic || !own.compile.state.pairs.empty();
  if (wants_state && (!imported.graph || !is_plain(imported.results))) {
    refuse("state= needs one graph of tensors for every call:",
           imported.graph ? std::vector<std::string>{"an output is a sequence or an empty optional"}
                          : imported.undecided);
  }
  if (!imported.graph) return {std::nullopt, imported.undecided, entry.contents()};
  return {entry.store(compile_each(imported, own)), {}, entry.contents()};
}

Bundle build_specialized(const onnx::Source& source, const BuildOptions& options, onnx::Imported& imported) {
  const BuildOptions own = completed(options);
  const Entry entry(source, own, &imported.boundary);
  if (std::optional<Bundle> bundle = entry.find()) return std::move(*bundle);
  return entry.store(compile_each(imported, own));
}

Bundle build_derived(const onnx::Source& source, const BuildOptions& options, const Graph& graph,
                     const std::string& recipe) {
  const BuildOptions own = completed(options);
  const Entry entry(source, own, nullptr, recipe);
  if (std::optional<Bundle> bundle = entry.find()) return std::move(*bundle);
  return entry.store(compile_each(graph, own));
}

Bundle build_graph(const Graph& graph, const BuildOptions& options) {
  return Bundle(compile_each(graph, completed(options)));
}

std::pair<Bundle, std::optional<Bundle>> build_prepared(const Graph& graph, const BuildOptions& options) {
  CompileOptions own = options.compile;
  own.target = completed(options).targets.front();
  Compilation compiled = compile(graph, own);
  const auto bundle = [](Artifact& artifact) { return Bundle(std::vector{std::move(artifact)}); };
  return {bundle(compiled.artifact),
          compiled.preparation ? std::optional(bundle(*compiled.preparation)) : std::nullopt};
}

int64_t cache_hits() { return hits; }

}  // namespace supple

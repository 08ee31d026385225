#pragma once

#include "abi/bundle.h"
#include "base/device_name.h"
#include "driver/compile.h"
#include "onnx/import.h"
#include "onnx/source.h"

// From a model's source to a bundle: import, a compilation for each target, and the cache around both.
namespace supple {

struct BuildOptions {
  onnx::ImportOptions import = {};
  /// Its `target` is not used.
  CompileOptions compile = {};
  /// None means what `device` needs.
  std::vector<std::string> targets = {};
  bool uses_cache = true;
  /// Where the model is to run. Nothing means the CPU.
  std::optional<DeviceName> device = {};

  /// Sets an option from its text, as include/supple/compiler.h lists them. Throws InputError.
  void set(const std::string& name, const std::string& value);
};

struct Built {
  /// There is none if anything is `undecided`.
  std::optional<Bundle> bundle;
  /// A line for each input or node that needs to know more of a call.
  std::vector<std::string> undecided = {};
  /// The source's `contents_digest`, by which to tell later whether it has changed.
  std::optional<std::string> contents = {};

  /// Throws UnsupportedError if there is none.
  Bundle whole() &&;
};

/// Builds a model for every call that leaves its defaults alone, if one graph can serve them all.
Built build(const onnx::Source& source, const BuildOptions& options);

/// Builds what `onnx::specialize` has imported from that source.
Bundle build_specialized(const onnx::Source& source, const BuildOptions& options, onnx::Imported& imported);

/// Builds a graph that was derived from the source's. `recipe` must differ whenever the way to it does.
Bundle build_derived(const onnx::Source& source, const BuildOptions& options, const Graph& graph,
                     const std::string& recipe);

/// Compiles a graph that a framework's adapter has built. The cache is not used.
Bundle build_graph(const Graph& graph, const BuildOptions& options);

/// The same for one that may have steady inputs, and one target. The second is `Compilation::preparation`.
std::pair<Bundle, std::optional<Bundle>> build_prepared(const Graph& graph, const BuildOptions& options);

/// How often the cache has spared this process a compilation.
int64_t cache_hits();

}  // namespace supple

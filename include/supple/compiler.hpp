// Supple's compiler for C++17. It is in libsupple.
#pragma once

#include "supple/compiler.h"
#include "supple/supple.hpp"

namespace supple {  // NOLINT(modernize-concat-nested-namespaces): it is C++17.
inline namespace api {

/// The members mean what the keywords of Python's `supple.compile` do.
struct CompileOptions {
  /// By default, what `device` needs.
  std::vector<std::string> targets = {};
  /// A shape, such as "batch, length<=512", by the name of an input.
  std::map<std::string, std::string> shapes = {};
  /// "int8", "float16" or "bfloat16". By default, the model's own.
  std::string precision = {};
  std::string padding_mask = {};
  /// Each "auto" or "INPUT=OUTPUT".
  std::vector<std::string> state = {};
  bool winograd = true;
  bool cache = true;
  int threads = 0;
  /// By default, the CPU.
  std::string device = {};
  bool cublas = true;
};

/// Compiles an ONNX file for every input shape.
inline Model compile(const std::string& path, const CompileOptions& options = {}) {
  std::vector<std::pair<const char*, std::string>> texts = {{"winograd", options.winograd ? "true" : "false"},
                                                            {"cache", options.cache ? "true" : "false"},
                                                            {"threads", std::to_string(options.threads)},
                                                            {"padding_mask", options.padding_mask}};
  if (!options.device.empty()) texts.emplace_back("device", options.device);
  if (!options.cublas) texts.emplace_back("cublas", "false");
  if (!options.precision.empty()) texts.emplace_back("precision", options.precision);
  for (const std::string& target : options.targets) texts.emplace_back("target", target);
  for (const auto& [name, shape] : options.shapes) texts.emplace_back("shape", name + "=" + shape);
  for (const std::string& pair : options.state) texts.emplace_back("state", pair);
  std::vector<supple_option> raw;
  for (const auto& [name, value] : texts) raw.push_back({name, value.c_str()});
  supple_model* model = nullptr;
  check(supple_compile(path.c_str(), raw.data(), raw.size(), &model));
  return Model(model);
}

/// `emit` is "model" for a .supple file, "library" or "executable".
inline void save(const Model& model, const std::string& path, const std::string& emit = "model") {
  check(supple_model_save(model.get(), path.c_str(), emit.c_str()));
}

}  // namespace api
}  // namespace supple

// Loading and inspecting models, for C.
#include <algorithm>

#include "api/handles.h"
#include "base/text.h"

using namespace supple;        // NOLINT(google-build-using-namespace)
using namespace supple::capi;  // NOLINT(google-build-using-namespace)

namespace {

template <typename Open>
supple_status load(std::optional<const char*> device, int threads, unsigned flags, supple_model** model,
                   Open open) {
  return guarded([&] {
    required(model, "model") = nullptr;
    if ((flags & ~static_cast<unsigned>(SUPPLE_LOAD_COPY | SUPPLE_LOAD_UNCHECKED)) != 0)
      throw InputError(fmt::format("{:#x} has an unknown flag", flags));
    const LoadOptions options = {
        .threads = threads_to_use(threads),
        .checks_weights = (flags & SUPPLE_LOAD_UNCHECKED) == 0,
        .copies_weights = (flags & SUPPLE_LOAD_COPY) != 0,
        .device = device ? std::optional(DeviceName::parse(&required(*device, "device"))) : std::nullopt};
    const auto module = std::make_shared<const Module>(open(options), options);
    module->model();
    *model = new supple_model(module);
  });
}

auto from_file(const char* path) {
  return [path](const LoadOptions& options) { return open_bundle(&required(path, "path"), options); };
}

auto from_memory(const void* data, size_t bytes) {
  return [data, bytes](const LoadOptions& options) {
    return open_bundle(array(static_cast<const std::byte*>(data), bytes, "data"), "the model", options);
  };
}

size_t position_of(std::span<const TensorSpec> specs, const char* name, std::string_view kind) {
  const auto found = std::ranges::find(specs, std::string_view(&required(name, "name")), &TensorSpec::name);
  if (found != specs.end()) return found - specs.begin();
  throw InputError(fmt::format("unknown {0} {1}; the model's {0}s are {2}", kind, quote(name),
                               join(specs, [](const TensorSpec& spec) { return quote(spec.name); })));
}

}  // namespace

supple_model::supple_model(std::shared_ptr<const Module> given)
    : module(std::move(given)),
      state_inputs_(module->artifact().state_inputs()),
      device_(module->device_text()) {
  const Artifact& artifact = module->artifact();
  info = {.inputs = describe(artifact.caller_inputs()),
          .input_count = artifact.caller_inputs().size(),
          .outputs = describe(artifact.caller_outputs()),
          .output_count = artifact.caller_outputs().size(),
          .state = describe(state_inputs_),
          .state_count = state_inputs_.size(),
          .target = artifact.target.c_str(),
          .threads = module->threads(),
          .device = device_.c_str()};
}

const supple_spec* const* supple_model::describe(std::span<const TensorSpec> specs) {
  std::vector<const supple_spec*>& described = lists_.emplace_back();
  for (const TensorSpec& spec : specs) {
    Integers& shape = shapes_.emplace_back();
    std::vector<const char*>& names = size_names_.emplace_back();
    for (const SizeSpec& size : spec.shape) {
      const auto* name = std::get_if<std::string>(&size);
      shape.push_back(name != nullptr ? int64_t{SUPPLE_UNKNOWN_SIZE} : std::get<int64_t>(size));
      names.push_back(name != nullptr ? name->c_str() : nullptr);
    }
    specs_.push_back({spec.name.c_str(), static_cast<supple_dtype>(spec.dtype),
                      static_cast<std::int32_t>(shape.size()), shape.data(), names.data()});
    described.push_back(&specs_.back());
  }
  return described.data();
}

supple_status supple_model_load(const char* path, int threads, unsigned flags, supple_model** model) {
  return load(std::nullopt, threads, flags, model, from_file(path));
}

supple_status supple_model_load_on(const char* device, const char* path, int threads, unsigned flags,
                                   supple_model** model) {
  return load(device, threads, flags, model, from_file(path));
}

supple_status supple_model_load_memory(const void* data, size_t bytes, int threads, unsigned flags,
                                       supple_model** model) {
  return load(std::nullopt, threads, flags, model, from_memory(data, bytes));
}

supple_status supple_model_load_memory_on(const char* device, const void* data, size_t bytes, int threads,
                                          unsigned flags, supple_model** model) {
  return load(device, threads, flags, model, from_memory(data, bytes));
}

void supple_model_free(supple_model* model) {
  if (model != nullptr && model->tag == supple_model::kTag) delete model;
}

supple_status supple_model_info(const supple_model* model, const supple_info** info) {
  return guarded([&] {
    required(info, "info") = nullptr;
    *info = &handle(model, "model").info;
  });
}

supple_status supple_model_find_input(const supple_model* model, const char* name, size_t* position) {
  return guarded([&] {
    required(position, "position") =
        position_of(handle(model, "model").module->artifact().caller_inputs(), name, "input");
  });
}

supple_status supple_model_find_output(const supple_model* model, const char* name, size_t* position) {
  return guarded([&] {
    required(position, "position") =
        position_of(handle(model, "model").module->artifact().caller_outputs(), name, "output");
  });
}

// The compiler, for C.
#include <charconv>

#include "api/handles.h"
#include "base/text.h"
#include "driver/build.h"
#include "driver/emit.h"
#include "supple/compiler.h"

using namespace supple;        // NOLINT(google-build-using-namespace)
using namespace supple::capi;  // NOLINT(google-build-using-namespace)

namespace {

int parse_threads(std::string_view text) {
  int64_t threads = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), threads);
  if (error != std::errc() || end != text.end())
    throw InputError("threads must be a number, not " + quote(text));
  return threads_to_use(threads);
}

template <typename Open>
supple_status compile_model(const supple_option* given, size_t count, supple_model** model, Open open) {
  return guarded([&] {
    required(model, "model") = nullptr;
    BuildOptions options;
    LoadOptions loading;
    for (const supple_option& option : array(given, count, "options")) {
      const std::string name = &required(option.name, "options[i].name");
      const std::string value = &required(option.value, "options[i].value");
      if (name == "threads") {
        loading.threads = parse_threads(value);
      } else {
        options.set(name, value);
      }
    }
    loading.device = options.device;
    *model = new supple_model(std::make_shared<const Module>(build(open(), options).whole(), loading));
  });
}

}  // namespace

supple_status supple_compile(const char* path, const supple_option* options, size_t option_count,
                             supple_model** model) {
  return compile_model(options, option_count, model,
                       [&] { return onnx::Source(std::filesystem::path(&required(path, "path"))); });
}

supple_status supple_compile_memory(const void* data, size_t bytes, const supple_option* options,
                                    size_t option_count, supple_model** model) {
  return compile_model(options, option_count, model, [&] {
    return onnx::Source(borrow_bytes(array(static_cast<const std::byte*>(data), bytes, "data")));
  });
}

supple_status supple_model_save(const supple_model* model, const char* path, const char* emit) {
  return guarded([&] {
    supple::emit(handle(model, "model").module->bundle(), &required(path, "path"),
                 {.kind = &required(emit, "emit")});
  });
}

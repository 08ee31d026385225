#include "runtime/module.h"

#include "base/error.h"
#include "base/text.h"
#include "runtime/code.h"

namespace supple {

Module::Module(Bundle bundle, const LoadOptions& options)
    : bundle_(std::move(bundle)), threads_(threads_to_use(options.threads)) {
  const Artifact* chosen = nullptr;
  try {
    chosen = &choose_artifact(bundle_.artifacts());
  } catch (const DeviceError& error) {
    obstacle_ = error.what();
    return;
  }
  if (options.checks_weights) bundle_.check_weights(*chosen, threads_);
  model_.emplace(*chosen, threads_);
}

const Model& Module::model() const {
  if (!model_) throw DeviceError(obstacle_);
  return *model_;
}

Bundle open_bundle(const std::filesystem::path& path, const LoadOptions& options) {
  return Bundle::read(
      options.copies_weights ? read_file(path, threads_to_use(options.threads)) : map_file(path),
      quote(path.string()));
}

Bundle open_bundle(Bytes bytes, const std::string& name, const LoadOptions& options) {
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(bytes.data()) % kAlignment == 0;
  return Bundle::read(is_aligned && !options.copies_weights ? borrow_bytes(bytes) : join_bytes({&bytes, 1}),
                      name);
}

}  // namespace supple

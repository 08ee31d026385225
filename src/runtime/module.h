#pragma once

#include "abi/bundle.h"
#include "runtime/model.h"

namespace supple {

struct LoadOptions {
  /// 0 means every CPU that the process may use.
  int threads = 0;
  /// Whether to compare the weights with their checksums, which reads them all. The rest is always compared.
  bool checks_weights = true;
  /// Whether to copy the file into memory of the process's own, and not to map it.
  bool copies_weights = false;
  /// Nothing means the CPU, unless all the code is for a GPU.
  std::optional<DeviceName> device = {};
};

/// A bundle, with the best of its code loaded if this machine runs any. This is what every front end hands to
/// its user: a model for another machine can still be inspected and saved.
class Module {
 public:
  /// Throws DeviceError only if `options` names a GPU that cannot run it.
  explicit Module(Bundle bundle, const LoadOptions& options = {});

  const Bundle& bundle() const { return bundle_; }
  /// The artifact that runs here, or else the first.
  const Artifact& artifact() const { return model_ ? model_->artifact() : bundle_.artifacts().front(); }
  /// Throws DeviceError, which names what this machine lacks, if no code runs here.
  const Model& model() const;
  /// The device that runs it, "auto" if several take turns, or "" if none can.
  std::string device_text() const;
  int threads() const { return threads_; }

 private:
  Bundle bundle_;
  int threads_;
  std::optional<Model> model_;
  std::string obstacle_;
};

/// Opens a .supple file. Each throws as `Bundle::read` does.
Bundle open_bundle(const std::filesystem::path& path, const LoadOptions& options = {});
/// The same in memory, which must outlive the bundle unless it is copied.
Bundle open_bundle(Bytes bytes, const std::string& name, const LoadOptions& options = {});

}  // namespace supple

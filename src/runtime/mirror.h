#pragma once

#include <functional>
#include <mutex>

#include "base/device_name.h"
#include "base/memory.h"

namespace supple {

/// The copy that a GPU keeps of a host buffer which call after call overwrites in place, such as a KV cache.
/// The host's bytes are brought up to date only when something reads them.
struct Mirror {
  /// Brings the host's bytes up to date. Several readers may ask at once.
  void fetch() {
    const std::scoped_lock lock(mutex);
    if (download) download();
    download = nullptr;
  }

  /// The same before the host writes to them.
  void release() {
    if (!memory) return;
    fetch();
    memory.reset();
  }

  DeviceName device;
  std::shared_ptr<Storage> memory;
  /// Null while the host's bytes are up to date.
  std::function<void()> download;
  std::mutex mutex;
};

}  // namespace supple

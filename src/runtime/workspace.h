#pragma once

#include <functional>
#include <vector>

#include "base/memory.h"

namespace supple {

/// The memory that one call works in. It is kept for later calls, so that they neither allocate nor fault
/// pages in.
class Workspace {
 public:
  using Allocator = std::function<std::shared_ptr<Storage>(size_t)>;

  /// With an allocator, outputs lie on its device.
  explicit Workspace(Allocator on_device = nullptr) : on_device_(std::move(on_device)) {}

  /// Lets go of outputs that are long unused.
  void begin_call();

  /// Memory that lasts until the slot is next asked for. It starts with the first `kept` bytes that the slot
  /// held.
  std::byte* allocate(size_t slot, size_t bytes, size_t kept);
  /// At least that much memory, which lasts until this is next asked for.
  std::span<std::byte> scratch(size_t bytes);
  /// Memory for the caller to keep. That of an earlier output serves again once the caller has let go of it.
  std::shared_ptr<Storage> allocate_output(size_t bytes);

 private:
  Allocator on_device_;
  std::vector<std::shared_ptr<Storage>> slots_;
  std::shared_ptr<Storage> scratch_;

  struct Lent {
    std::shared_ptr<Storage> storage;
    int calls_ago;
  };
  std::vector<Lent> outputs_;
};

}  // namespace supple

#pragma once

#include <array>
#include <atomic>
#include <vector>

#include "base/memory.h"

namespace supple {

/// The memory that one call works in. It is kept for later calls, so that they neither allocate nor fault
/// pages in.
class Workspace {
 public:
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
  std::vector<std::shared_ptr<Storage>> slots_;
  std::shared_ptr<Storage> scratch_;

  struct Lent {
    std::shared_ptr<Storage> storage;
    int calls_ago;
  };
  std::vector<Lent> outputs_;
};

/// The idle workspaces of a model. It takes no lock, so a `fork` cannot leave one held.
class WorkspaceShelf {
 public:
  WorkspaceShelf() = default;
  WorkspaceShelf(const WorkspaceShelf&) = delete;
  WorkspaceShelf& operator=(const WorkspaceShelf&) = delete;
  ~WorkspaceShelf();

  std::unique_ptr<Workspace> take();
  void put_back(std::unique_ptr<Workspace> workspace);

 private:
  std::array<std::atomic<Workspace*>, 64> places_ = {};
};

}  // namespace supple

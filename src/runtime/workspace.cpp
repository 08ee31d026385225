#include "runtime/workspace.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

namespace supple {
namespace {

/// Below this size the allocator reuses memory well by itself.
constexpr size_t kSmallOutput = size_t{32} << 10;
/// A caller that feeds outputs back in, as decoding does, lets go of them after the next call.
constexpr int kCallsRemembered = 3;

std::byte* ensure(std::shared_ptr<Storage>& storage, size_t bytes) {
  if (!storage || storage->size() < bytes) {
    storage.reset();
    // Some headroom, so that sizes that creep up do not reallocate every time. Untouched pages cost nothing.
    storage = allocate_pages(bytes + (bytes / 4));
  }
  return storage->data();
}

}  // namespace

void Workspace::begin_call() {
  for (Lent& output : outputs_) ++output.calls_ago;
  std::erase_if(outputs_, [](const Lent& output) { return output.calls_ago > kCallsRemembered; });
}

std::byte* Workspace::allocate(size_t slot, size_t bytes, size_t kept) {
  if (slot >= slots_.size()) slots_.resize(slot + 1);
  std::shared_ptr<Storage>& storage = slots_[slot];
  if (kept == 0 || storage->size() >= bytes) return ensure(storage, bytes);
  const std::shared_ptr<Storage> old = std::exchange(storage, allocate_pages(2 * bytes));
  std::memcpy(storage->data(), old->data(), kept);
  return storage->data();
}

std::span<std::byte> Workspace::scratch(size_t bytes) { return {ensure(scratch_, bytes), scratch_->size()}; }

std::shared_ptr<Storage> Workspace::allocate_output(size_t bytes) {
  if (bytes < kSmallOutput && !on_device_) return supple::allocate(bytes);
  for (Lent& output : outputs_) {
    const size_t size = output.storage->size();
    if (output.storage.use_count() > 1 || size < bytes || size > std::max(2 * bytes, kSmallOutput)) continue;
    // The last other owner may have been reading on another thread.
    std::atomic_thread_fence(std::memory_order_acquire);
    output.calls_ago = 0;
    return output.storage;
  }
  bytes += bytes / 8;
  return outputs_.emplace_back(Lent{on_device_ ? on_device_(bytes) : supple::allocate(bytes), 0}).storage;
}

}  // namespace supple

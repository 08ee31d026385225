#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>

namespace supple {

/// Every buffer that Supple allocates starts on a cache line, which is also the widest vector.
constexpr size_t kAlignment = 64;

constexpr size_t round_up(size_t value, size_t unit) { return (value + unit - 1) / unit * unit; }

using Bytes = std::span<const std::byte>;

inline bool overlap(Bytes a, Bytes b) {
  const auto start = [](Bytes bytes) { return reinterpret_cast<std::uintptr_t>(bytes.data()); };
  return !a.empty() && !b.empty() &&
         (start(a) <= start(b) ? start(b) - start(a) < a.size() : start(a) - start(b) < b.size());
}

/// Bytes with an owner. Tensors share one through `std::shared_ptr`.
class Storage {
 public:
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  virtual ~Storage() = default;

  std::byte* data() const { return bytes_.data(); }
  size_t size() const { return bytes_.size(); }
  Bytes bytes() const { return bytes_; }

  /// Hints that the bytes will not be read again soon. A mapped file gives its pages back; they stay
  /// readable.
  virtual void evict() const {}

 protected:
  explicit Storage(std::span<std::byte> bytes) : bytes_(bytes) {}

 private:
  std::span<std::byte> bytes_;
};

/// Uninitialised heap memory. Throws DeviceError when there is none.
std::shared_ptr<Storage> allocate(size_t bytes);

/// Zeroed pages straight from the system, huge ones where it has them. For weights and arenas, which are
/// large, long-lived and read at full speed. Throws DeviceError when there is no memory.
std::shared_ptr<Storage> allocate_pages(size_t bytes);

/// Bytes that someone else keeps alive.
std::shared_ptr<Storage> borrow_bytes(Bytes bytes);

/// The pieces end to end, in memory from `allocate_pages`.
std::shared_ptr<Storage> join_bytes(std::span<const Bytes> pieces);

/// Maps these pages in at once, which is faster than faulting on each. False if reading them would raise a
/// signal, as it does past the end of a file that was cut short.
bool populate(Bytes bytes);

/// A file, mapped read-only. Throws ModelError, with the path and the cause, when it cannot be read.
std::shared_ptr<Storage> map_file(const std::filesystem::path& path);

/// A copy of a file, in memory from `allocate_pages`, made on up to `threads` threads. Throws as `map_file`
/// does.
std::shared_ptr<Storage> read_file(const std::filesystem::path& path, int threads);

}  // namespace supple

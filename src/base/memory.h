#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

namespace supple {

/// Every buffer that Supple allocates starts on a cache line, which is also the widest vector.
constexpr size_t kAlignment = 64;

constexpr size_t round_up(size_t value, size_t unit) { return (value + unit - 1) / unit * unit; }

/// Bytes with an owner. Tensors share one through `std::shared_ptr`.
class Storage {
 public:
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  virtual ~Storage() = default;

  std::byte* data() const { return bytes_.data(); }
  size_t size() const { return bytes_.size(); }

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

/// A file, mapped read-only. Throws ModelError, with the path and the cause, when it cannot be read.
std::shared_ptr<Storage> map_file(const std::filesystem::path& path);

}  // namespace supple

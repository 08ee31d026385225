#include "base/memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <system_error>

#include "base/error.h"
#include "base/text.h"

namespace supple {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
/// No machine has this much, and sizes below it cannot overflow when rounded up.
constexpr size_t kLargestAllocation = size_t{1} << 56;

class HeapStorage final : public Storage {
 public:
  HeapStorage(void* block, std::span<std::byte> bytes) : Storage(bytes), block_(block) {}
  ~HeapStorage() override { std::free(block_); }

 private:
  void* block_;
};

class Mapping final : public Storage {
 public:
  Mapping(std::span<std::byte> mapped, std::span<std::byte> bytes, bool is_file)
      : Storage(bytes), mapped_(mapped), is_file_(is_file) {}
  ~Mapping() override { munmap(mapped_.data(), mapped_.size()); }

  void evict() const override {
    if (is_file_) madvise(mapped_.data(), mapped_.size(), MADV_DONTNEED);
  }

 private:
  std::span<std::byte> mapped_;
  bool is_file_;
};

[[noreturn]] void out_of_memory(size_t bytes) {
  throw DeviceError(fmt::format("out of memory: cannot allocate {} bytes", bytes));
}

std::byte* align(void* address, size_t alignment) {
  const auto number = reinterpret_cast<std::uintptr_t>(address);
  return static_cast<std::byte*>(address) + (round_up(number, alignment) - number);
}

}  // namespace

std::shared_ptr<Storage> allocate(size_t bytes) {
  // Aligning by hand lets malloc reuse a freed block of the same size, which aligned_alloc often cannot.
  void* block = bytes < kLargestAllocation ? std::malloc(bytes + kAlignment) : nullptr;
  if (block == nullptr) out_of_memory(bytes);
  return std::make_shared<HeapStorage>(block, std::span(align(block, kAlignment), bytes));
}

std::shared_ptr<Storage> allocate_pages(size_t bytes) {
  if (bytes >= kLargestAllocation) out_of_memory(bytes);
  const bool huge = bytes >= kHugePage / 2;
  const size_t usable = huge ? round_up(bytes, kHugePage) : std::max<size_t>(bytes, 1);
  const size_t mapped = huge ? usable + kHugePage : usable;
  void* address = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) out_of_memory(bytes);
  std::byte* start = align(address, huge ? kHugePage : 1);
  if (huge) madvise(start, usable, MADV_HUGEPAGE);
  return std::make_shared<Mapping>(std::span(static_cast<std::byte*>(address), mapped),
                                   std::span(start, usable), false);
}

std::shared_ptr<Storage> map_file(const std::filesystem::path& path) {
  const auto failure = [&](std::string_view cause) {
    return ModelError(fmt::format("cannot read {}: {}", quote(path.string()), cause));
  };
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) throw failure(std::generic_category().message(errno));
  struct stat status{};
  const bool regular = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  const auto size = static_cast<size_t>(status.st_size);
  void* address = regular && size > 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : nullptr;
  const int cause = errno;
  close(descriptor);
  if (!regular) throw failure("it is not a regular file");
  if (address == MAP_FAILED && cause == ENOMEM) out_of_memory(size);
  if (address == MAP_FAILED) throw failure(std::generic_category().message(cause));
  if (size == 0) return allocate(0);
  const std::span bytes(static_cast<std::byte*>(address), size);
  return std::make_shared<Mapping>(bytes, bytes, true);
}

}  // namespace supple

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
#include "base/parallel.h"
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

class Borrowed final : public Storage {
 public:
  explicit Borrowed(Bytes bytes, std::shared_ptr<Storage> owner = nullptr)
      : Storage({const_cast<std::byte*>(bytes.data()), bytes.size()}), owner_(std::move(owner)) {}

 private:
  std::shared_ptr<Storage> owner_;
};

std::shared_ptr<Storage> first_bytes(const std::shared_ptr<Storage>& whole, size_t count) {
  return std::make_shared<Borrowed>(whole->bytes().first(count), whole);
}

/// A regular file that is open for reading.
class OpenFile {
 public:
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  explicit OpenFile(const std::filesystem::path& path)
      : path_(path), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (descriptor_ < 0) fail(errno);
    if (fstat(descriptor_, &status_) == 0 && S_ISREG(status_.st_mode)) return;
    close(descriptor_);
    fail("it is not a regular file");
  }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() { close(descriptor_); }

  int descriptor() const { return descriptor_; }
  size_t size() const { return static_cast<size_t>(status_.st_size); }

  [[noreturn]] void fail(std::string_view cause) const {
    throw ModelError(fmt::format("cannot read {}: {}", quote(path_.string()), cause));
  }
  [[noreturn]] void fail(int error) const { fail(std::generic_category().message(error)); }

 private:
  const std::filesystem::path& path_;
  int descriptor_;
  struct stat status_{};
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

std::shared_ptr<Storage> borrow_bytes(Bytes bytes) { return std::make_shared<Borrowed>(bytes); }

std::shared_ptr<Storage> join_bytes(std::span<const Bytes> pieces) {
  size_t total = 0;
  for (const Bytes piece : pieces) total += piece.size();
  const std::shared_ptr<Storage> pages = allocate_pages(total);
  std::byte* end = pages->data();
  for (const Bytes piece : pieces) end = std::ranges::copy(piece, end).out;
  return first_bytes(pages, total);
}

bool populate(Bytes bytes) {
  constexpr int kPopulateRead = 22;  // From Linux 5.14 on. Before, it fails with EINVAL.
  const size_t lead = reinterpret_cast<std::uintptr_t>(bytes.data()) % sysconf(_SC_PAGESIZE);
  return madvise(const_cast<std::byte*>(bytes.data()) - lead, lead + bytes.size(), kPopulateRead) == 0 ||
         errno != EFAULT;
}

std::shared_ptr<Storage> map_file(const std::filesystem::path& path) {
  const OpenFile file(path);
  if (file.size() == 0) return allocate(0);
  void* address = mmap(nullptr, file.size(), PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (address == MAP_FAILED && errno == ENOMEM) out_of_memory(file.size());
  if (address == MAP_FAILED) file.fail(errno);
  const std::span bytes(static_cast<std::byte*>(address), file.size());
  return std::make_shared<Mapping>(bytes, bytes, true);
}

std::shared_ptr<Storage> read_file(const std::filesystem::path& path, int threads) {
  constexpr size_t kPiece = 2 * kHugePage;
  const OpenFile file(path);
  const std::shared_ptr<Storage> pages = allocate_pages(file.size());
  for_each_in_parallel(round_up(file.size(), kPiece) / kPiece, threads, [&](size_t piece) {
    const size_t end = std::min((piece + 1) * kPiece, file.size());
    for (size_t at = piece * kPiece; at < end;) {
      const ssize_t count = pread(file.descriptor(), pages->data() + at, end - at, static_cast<off_t>(at));
      if (count == 0) file.fail("it became shorter while it was being read");
      if (count < 0 && errno != EINTR) file.fail(errno);
      at += std::max<ssize_t>(count, 0);
    }
  });
  return first_bytes(pages, file.size());
}

}  // namespace supple

#include "base/replace_file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <system_error>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/text.h"

namespace supple {
namespace {

namespace fs = std::filesystem;

/// Small enough that Ctrl-C is prompt.
constexpr size_t kLongestWrite = size_t{16} << 20;

void require(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

std::string unique_name() {
  static std::atomic<unsigned> count = 0;
  return fmt::format("{}{}-{:x}-{}", kPartialPrefix, getpid(),
                     std::chrono::system_clock::now().time_since_epoch().count(), count++);
}

/// A new file in a folder, which goes away unless it is given its place. Where the system allows, it has no
/// name while it is written, so that not even a process that is killed leaves it behind.
class PartialFile {
 public:
  PartialFile(const fs::path& folder, mode_t mode) : name_(folder / unique_name()) {
    if (access("/proc/self/fd", X_OK) == 0)
      descriptor_ = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    is_named_ = descriptor_ < 0;
    if (is_named_) descriptor_ = open(name_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
    require(descriptor_ >= 0);
  }
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;
  ~PartialFile() {
    close(descriptor_);
    if (is_named_) unlink(name_.c_str());
  }

  int descriptor() const { return descriptor_; }

  void append(Bytes bytes) const {
    while (!bytes.empty()) {
      poll_interrupt();
      const ssize_t count = write(descriptor_, bytes.data(), std::min(bytes.size(), kLongestWrite));
      require(count >= 0 || errno == EINTR);
      bytes = bytes.subspan(std::max<ssize_t>(count, 0));
    }
  }

  void move_to(const fs::path& path) {
    const std::string link = fmt::format("/proc/self/fd/{}", descriptor_);
    require(is_named_ || linkat(AT_FDCWD, link.c_str(), AT_FDCWD, name_.c_str(), AT_SYMLINK_FOLLOW) == 0);
    is_named_ = true;
    require(rename(name_.c_str(), path.c_str()) == 0);
    is_named_ = false;
  }

 private:
  fs::path name_;
  int descriptor_ = -1;
  bool is_named_ = false;
};

/// Writing past the process's limit would raise a signal.
void check_size_limit(std::span<const Bytes> pieces) {
  size_t total = 0;
  for (const Bytes piece : pieces) total += piece.size();
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && total > limit.rlim_cur)
    throw std::system_error(EFBIG, std::generic_category());
}

}  // namespace

void replace_file(const fs::path& path, std::span<const Bytes> pieces, FileOptions options) {
  const auto failure = [&](std::string_view cause) {
    return InputError(fmt::format("cannot write {}: {}", quote(path.string()), cause));
  };
  try {
    struct stat old{};
    const bool exists = stat(path.c_str(), &old) == 0;
    if (exists && !S_ISREG(old.st_mode)) throw failure("it is not a regular file");
    check_size_limit(pieces);
    // A symbolic link stays one.
    const fs::path place = exists ? fs::canonical(path) : fs::absolute(path);
    PartialFile file(place.parent_path(), options.mode);
    // Not every file system has permissions.
    if (exists) fchmod(file.descriptor(), (old.st_mode & 0777) | ((old.st_mode >> 2) & options.mode & 0111));
    for (const Bytes piece : pieces) file.append(piece);
    require(!options.is_durable || fsync(file.descriptor()) == 0);
    file.move_to(place);
  } catch (const std::system_error& error) {
    throw failure(error.code().message());
  }
}

}  // namespace supple

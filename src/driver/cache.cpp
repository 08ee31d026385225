#include "driver/cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "base/error.h"
#include "base/replace_file.h"
#include "base/text.h"
#include "runtime/module.h"

namespace supple {
namespace {

namespace fs = std::filesystem;

constexpr size_t kDefaultLimit = size_t{4} << 30;
/// Each store lists the folder.
constexpr size_t kMostEntries = 1000;
constexpr size_t kKeyDigits = 32;
constexpr std::string_view kSuffix = ".supple";
/// A partial file that has not grown for this long was left by a process that died.
constexpr std::chrono::minutes kAbandoned(10);

std::string variable(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr ? value : "";
}

size_t standard_limit() {
  const std::string text = variable("SUPPLE_CACHE_LIMIT");
  if (text.empty()) return kDefaultLimit;
  double amount = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), amount);
  std::string unit;
  for (const char letter : std::string_view(end)) {
    if (letter != ' ') unit += static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  }
  for (const std::string prefix : {"", "K", "M", "G", "T"}) {
    const bool matches = unit == prefix || unit == prefix + "B" || unit == prefix + "IB";
    if (error == std::errc() && matches && amount >= 0 && amount < 0x1p62) return static_cast<size_t>(amount);
    amount *= 1024;
  }
  throw InputError("SUPPLE_CACHE_LIMIT must be a size such as 500M or 10G, or 0 for no cache, not " +
                   quote(text));
}

struct File {
  fs::path path;
  size_t bytes;
  fs::file_time_type used;
  bool is_partial;
};

/// The cache's own files, the most recently used first.
std::vector<File> list_files(const fs::path& folder) {
  std::vector<File> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    const bool is_partial = name.starts_with(kPartialPrefix);
    if (!is_partial &&
        (name.find_first_not_of("0123456789abcdef") != kKeyDigits || name.substr(kKeyDigits) != kSuffix))
      continue;
    std::error_code gone;
    const fs::file_time_type used = entry->last_write_time(gone);
    const size_t bytes = entry->file_size(gone);
    if (!gone) files.push_back({entry->path(), bytes, used, is_partial});
  }
  std::ranges::sort(files, std::greater(), &File::used);
  return files;
}

/// An entry is code that this process will run.
bool is_trusted(const fs::path& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
         (status.st_uid == geteuid() || status.st_uid == 0) && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

}  // namespace

fs::path Cache::standard_folder() {
  std::error_code ignored;
  if (const fs::path own = variable("SUPPLE_CACHE_DIR"); !own.empty()) return fs::absolute(own, ignored);
  if (const fs::path shared = variable("XDG_CACHE_HOME"); shared.is_absolute()) return shared / "supple";
  const fs::path home = variable("HOME");
  return home.is_absolute() ? home / ".cache" / "supple" : fs::path();
}

Cache Cache::standard() { return {standard_folder(), standard_limit()}; }

std::optional<Bundle> Cache::find(const std::string& key) const {
  const fs::path path = folder_ / (key + std::string(kSuffix));
  if (!is_enabled() || !is_trusted(path)) return std::nullopt;
  try {
    // A copy lies in huge pages, as a fresh compilation's weights do, so a model runs at one speed either
    // way.
    const Bundle stored = open_bundle(path, {.copies_weights = true});
    if (stored.key() != key) return std::nullopt;
    for (const Artifact& artifact : stored.artifacts()) stored.check_weights(artifact, available_threads());
    utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
    return Bundle(stored.artifacts());
  } catch (const ModelError&) {
    return std::nullopt;
  } catch (const UnsupportedError&) {
    return std::nullopt;
  }
}

void Cache::store(const Bundle& bundle) const {
  if (!is_enabled()) return;
  std::error_code ignored;
  if (fs::create_directories(folder_, ignored)) fs::permissions(folder_, fs::perms::owner_all, ignored);
  if (access(folder_.c_str(), W_OK) != 0) return;
  const Encoded encoded = bundle.encode(available_threads());
  if (encoded.size() > limit_) return trim(0);
  // The last of a disk is better left to the user.
  if (fs::space(folder_, ignored).available / 2 < encoded.size()) return;
  trim(encoded.size());
  const fs::path path = folder_ / (bundle.key() + std::string(kSuffix));
  // An entry that was not trusted must not pass its permissions on.
  fs::remove(path, ignored);
  try {
    // The checksums catch what a power cut would leave.
    replace_file(path, encoded.pieces, {.mode = 0644, .is_durable = false});
  } catch (const InputError&) {
    return;
  }
  // Other processes may have stored entries meanwhile.
  trim(0);
}

void Cache::trim(size_t incoming) const {
  Usage kept = {incoming > 0 ? 1U : 0U, incoming};
  for (const File& file : list_files(folder_)) {
    const bool stays = file.is_partial ? fs::file_time_type::clock::now() - file.used < kAbandoned
                                       : kept.entries < kMostEntries && kept.bytes + file.bytes <= limit_;
    std::error_code ignored;
    if (!stays) fs::remove(file.path, ignored);
    if (stays) kept = {kept.entries + 1, kept.bytes + file.bytes};
  }
}

Cache::Usage Cache::usage() const {
  Usage usage;
  for (const File& file : list_files(folder_))
    usage = {usage.entries + (file.is_partial ? 0 : 1), usage.bytes + file.bytes};
  return usage;
}

void Cache::clear() const {
  for (const File& file : list_files(folder_)) {
    std::error_code error;
    fs::remove(file.path, error);
    if (error)
      throw InputError(fmt::format("cannot remove {}: {}", quote(file.path.string()), error.message()));
  }
}

}  // namespace supple

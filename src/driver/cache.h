#pragma once

#include "abi/bundle.h"

namespace supple {

/// Compiled models on disk, as .supple files that are named by their keys. It takes no lock: an entry appears
/// whole, and one that is open outlives its removal. Nothing that goes wrong with it fails a compilation.
class Cache {
 public:
  /// The one that the environment names. Throws InputError if SUPPLE_CACHE_LIMIT is no size.
  static Cache standard();

  static std::filesystem::path standard_folder();

  /// Empty if the environment names none.
  const std::filesystem::path& folder() const { return folder_; }
  size_t limit() const { return limit_; }
  bool is_enabled() const { return !folder_.empty() && limit_ > 0; }

  /// An entry, checked and in memory. One that is damaged, or that another user could have written, is none.
  std::optional<Bundle> find(const std::string& key) const;
  /// Stores a bundle under its key, in place of the entries that have gone unused for longest.
  void store(const Bundle& bundle) const;

  struct Usage {
    size_t entries = 0;
    size_t bytes = 0;
  };
  Usage usage() const;
  /// Removes the entries, and no other file. Throws InputError if it cannot.
  void clear() const;

 private:
  Cache(std::filesystem::path folder, size_t limit) : folder_(std::move(folder)), limit_(limit) {}
  /// Leaves room for one more entry of that size, if it is not 0.
  void trim(size_t incoming) const;

  std::filesystem::path folder_;
  size_t limit_;
};

}  // namespace supple

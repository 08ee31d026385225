#pragma once

#include <elf.h>

#include "abi/bundle.h"

namespace supple {

/// A prebuilt executable or library, which becomes a model's own without a linker.
class StubFile {
 public:
  /// Throws InputError unless the file is a stub for that architecture whose runtime reads today's format.
  StubFile(const std::filesystem::path& path, std::string_view architecture);

  /// Names a library's file, and the function that loads its model.
  void rename(const std::string& file_name, const std::string& function);

  /// The stub with the file in its last segment.
  Encoded holding(const Encoded& file) &&;

 private:
  template <typename T>
  std::span<T> table(size_t offset, size_t count);
  template <typename T>
  std::span<T> contents(const Elf64_Shdr& section);
  Elf64_Shdr& section(std::string_view name);
  void rebuild_hash_table();
  [[noreturn]] void fail(std::string_view cause) const;

  std::filesystem::path path_;
  std::shared_ptr<Storage> bytes_;
};

}  // namespace supple

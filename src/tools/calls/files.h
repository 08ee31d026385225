#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace supple::tools {

/// Replaces the file's contents. Throws InputError with the path and the cause.
void write_file(const std::filesystem::path& path, std::string_view contents);

struct ZipEntry {
  std::string name;
  std::string_view contents;
};

/// The files in a ZIP archive, as views of it. Throws InputError if it is damaged or compressed.
std::vector<ZipEntry> unzip(std::string_view archive);
/// A ZIP64 archive of `entries`, without compression. Its bytes depend on nothing else.
std::string zip(const std::vector<ZipEntry>& entries);

/// `count` bytes from `offset` on. Throws InputError if the file ends before them.
std::string_view bytes_at(std::string_view file, size_t offset, size_t count);
/// The little-endian unsigned integer in those bytes.
size_t number_at(std::string_view file, size_t offset, size_t count);

}  // namespace supple::tools

#include "tools/calls/files.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <system_error>

#include "base/error.h"
#include "base/text.h"

namespace supple::tools {
namespace {

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryEntry = "PK\1\2";
constexpr std::string_view kDirectoryEnd = "PK\5\6";
constexpr std::string_view kDirectoryEnd64 = "PK\6\6";
constexpr std::string_view kLocator64 = "PK\6\7";
/// In a 32-bit field: the value is in the entry's ZIP64 extension.
constexpr size_t kExtended = 0xffffffff;
constexpr size_t kExtension64 = 1;
constexpr size_t kVersion64 = 45;
constexpr size_t kUtf8Names = 1 << 11;
/// 1 January 1980, the earliest date that the format has.
constexpr size_t kFirstDay = (1 << 5) | 1;

std::uint32_t crc32(std::string_view bytes) {
  static constexpr auto kTable = [] {
    std::array<std::uint32_t, 256> table{};
    for (std::uint32_t byte = 0; byte < table.size(); ++byte) {
      table[byte] = byte;
      for (int bit = 0; bit < 8; ++bit) table[byte] = (table[byte] >> 1) ^ ((table[byte] & 1) * 0xedb88320);
    }
    return table;
  }();
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) crc = kTable[(crc ^ static_cast<std::uint8_t>(byte)) & 0xff] ^ (crc >> 8);
  return ~crc;
}

/// Little-endian fields, each a value and its width in bytes.
std::string fields(std::initializer_list<std::pair<size_t, int>> values) {
  std::string bytes;
  for (const auto& [value, width] : values) {
    for (int i = 0; i < width; ++i) bytes += static_cast<char>(value >> (8 * i));
  }
  return bytes;
}

void expect_record(std::string_view archive, size_t offset, std::string_view signature) {
  if (bytes_at(archive, offset, signature.size()) != signature) throw InputError("the archive is damaged");
}

/// The offset of the central directory.
size_t find_directory(std::string_view archive) {
  constexpr size_t kEndSize = 22;
  constexpr size_t kLocatorSize = 20;
  const size_t end = archive.rfind(kDirectoryEnd, archive.size() - std::min(archive.size(), kEndSize));
  if (end == std::string_view::npos) throw InputError("it is not a ZIP archive, or is cut short");
  if (end < kLocatorSize || !archive.substr(end - kLocatorSize).starts_with(kLocator64)) {
    return number_at(archive, end + 16, 4);
  }
  const size_t end64 = number_at(archive, end - kLocatorSize + 8, 8);
  expect_record(archive, end64, kDirectoryEnd64);
  return number_at(archive, end64 + 48, 8);
}

/// The contents of the file that a directory entry describes.
std::string_view contents_of(std::string_view archive, std::string_view entry, std::string_view extensions) {
  if (number_at(entry, 10, 2) != 0) {
    throw InputError("it is compressed; write it with numpy.savez, not savez_compressed");
  }
  while (!extensions.empty() && number_at(extensions, 0, 2) != kExtension64) {
    extensions.remove_prefix(bytes_at(extensions, 0, 4 + number_at(extensions, 2, 2)).size());
  }
  // The extension holds only those of these three that overflowed, in this order.
  std::array<size_t, 3> values = {number_at(entry, 24, 4), number_at(entry, 20, 4), number_at(entry, 42, 4)};
  size_t next = 4;
  for (size_t& value : values) {
    if (value != kExtended) continue;
    value = number_at(extensions, next, 8);
    next += 8;
  }
  const auto [size, stored_size, header] = values;
  expect_record(archive, header, kLocalHeader);
  const size_t start = header + 30 + number_at(archive, header + 26, 2) + number_at(archive, header + 28, 2);
  const std::string_view contents = bytes_at(archive, start, stored_size);
  if (size != stored_size || crc32(contents) != number_at(entry, 16, 4))
    throw InputError("the archive is damaged");
  return contents;
}

}  // namespace

void write_file(const std::filesystem::path& path, std::string_view contents) {
  std::FILE* file = std::fopen(path.c_str(), "wbe");
  const bool written =
      file != nullptr && std::fwrite(contents.data(), 1, contents.size(), file) == contents.size();
  if (file != nullptr && std::fclose(file) == 0 && written) return;
  const std::string cause = std::generic_category().message(errno);
  throw InputError(fmt::format("cannot write {}: {}", quote(path.string()), cause));
}

std::vector<ZipEntry> unzip(std::string_view archive) {
  constexpr size_t kEntrySize = 46;
  std::vector<ZipEntry> entries;
  size_t at = find_directory(archive);
  while (bytes_at(archive, at, 4) == kDirectoryEntry) {
    const std::string_view entry = bytes_at(archive, at, kEntrySize);
    const std::string_view name = bytes_at(archive, at + kEntrySize, number_at(entry, 28, 2));
    const std::string_view extensions =
        bytes_at(archive, at + kEntrySize + name.size(), number_at(entry, 30, 2));
    entries.push_back({std::string(name), contents_of(archive, entry, extensions)});
    at += kEntrySize + name.size() + extensions.size() + number_at(entry, 32, 2);
  }
  if (bytes_at(archive, at, 4) != kDirectoryEnd64) expect_record(archive, at, kDirectoryEnd);
  return entries;
}

std::string zip(const std::vector<ZipEntry>& entries) {
  std::string archive;
  std::string directory;
  for (const auto& [name, contents] : entries) {
    if (name.size() > UINT16_MAX) throw InputError("a name is too long for a ZIP archive");
    const size_t size = contents.size();
    // No compression, at midnight.
    const std::string shared =
        fields({{kVersion64, 2}, {kUtf8Names, 2}, {0, 2}, {0, 2}, {kFirstDay, 2}}) +
        fields({{crc32(contents), 4}, {kExtended, 4}, {kExtended, 4}, {name.size(), 2}});
    // No comment, disk number or attributes.
    directory.append(kDirectoryEntry).append(fields({{kVersion64, 2}})).append(shared);
    directory.append(fields({{28, 2}, {0, 2}, {0, 8}, {kExtended, 4}})).append(name);
    directory.append(fields({{kExtension64, 2}, {24, 2}, {size, 8}, {size, 8}, {archive.size(), 8}}));

    archive.append(kLocalHeader).append(shared).append(fields({{20, 2}})).append(name);
    archive.append(fields({{kExtension64, 2}, {16, 2}, {size, 8}, {size, 8}})).append(contents);
  }
  const size_t start = archive.size();
  archive.append(directory).append(kDirectoryEnd64);
  archive.append(fields({{44, 8}, {kVersion64, 2}, {kVersion64, 2}, {0, 8}}));
  archive.append(fields({{entries.size(), 8}, {entries.size(), 8}, {directory.size(), 8}, {start, 8}}));
  archive.append(kLocator64).append(fields({{0, 4}, {start + directory.size(), 8}, {1, 4}}));
  archive.append(kDirectoryEnd)
      .append(fields({{0, 4}, {kExtended, 4}, {kExtended, 4}, {kExtended, 4}, {0, 2}}));
  return archive;
}

std::string_view bytes_at(std::string_view file, size_t offset, size_t count) {
  if (offset > file.size() || count > file.size() - offset) throw InputError("it is cut short");
  return file.substr(offset, count);
}

size_t number_at(std::string_view file, size_t offset, size_t count) {
  size_t value = 0;  // Every host is little-endian.
  std::memcpy(&value, bytes_at(file, offset, count).data(), count);
  return value;
}

}  // namespace supple::tools

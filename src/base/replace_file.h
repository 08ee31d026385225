#pragma once

#include <sys/types.h>

#include <string_view>

#include "base/memory.h"

namespace supple {

struct FileOptions {
  /// The permissions of a new file, before the umask. One that replaces another keeps that one's.
  mode_t mode = 0666;
  /// Whether to wait for the disk, so that not even a power cut leaves a part of the file.
  bool is_durable = true;
};

/// How the name of a file starts until it is whole.
constexpr std::string_view kPartialPrefix = ".supple-partial-";

/// Writes the pieces end to end, and then moves them to `path`. So a reader finds the old file or the new
/// one, whole, and a process that has mapped the old one keeps it. Throws InputError with the path and the
/// cause.
void replace_file(const std::filesystem::path& path, std::span<const Bytes> pieces, FileOptions options = {});

}  // namespace supple

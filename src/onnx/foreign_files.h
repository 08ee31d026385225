#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace supple::onnx {

/// What a file is, if it is of a kind that gets mistaken for a model, and what to do about it: "a Git LFS
/// pointer, not the file itself: fetch that with...". The text can follow "it is".
///
/// This is a guess from the first bytes, which raw weights can match by chance. Ask only of a file that has
/// proved unusable, or that `is_failed_download`.
std::optional<std::string> describe_foreign_file(std::string_view bytes);

/// Whether a file is a Git LFS pointer or a web page. Their marks are too long to occur by chance.
bool is_failed_download(std::string_view bytes);

}  // namespace supple::onnx

// Whatever the bytes, import gives a well-formed graph or throws supple::Error.
#include <algorithm>
#include <cstdint>

#include "base/error.h"
#include "onnx/import.h"

// NOLINTNEXTLINE(readability-identifier-naming,misc-use-internal-linkage)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  // The model ends where its block does, so that reading past it shows.
  struct Copy final : supple::Storage {
    explicit Copy(std::vector<std::byte> given) : Storage(given), bytes(std::move(given)) {}
    std::vector<std::byte> bytes;
  };
  const std::span<const std::byte> bytes = std::as_bytes(std::span(data, size));
  try {
    supple::verify(
        *supple::onnx::import_bytes(std::make_shared<Copy>(std::vector(bytes.begin(), bytes.end()))));
  } catch (const supple::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer.
  }
  return 0;
}

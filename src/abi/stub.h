#pragma once

#include <array>
#include <cstdint>

// An emitted executable or library is a prebuilt stub with a .supple file in its last segment. This is what
// the stubs and the compiler agree on.
namespace supple::abi {

/// The start of that segment. The file follows it.
struct StubHeader {
  /// The newest format that the stub's runtime reads.
  std::uint64_t format_version;
  /// 0 in a stub that has no model yet.
  std::uint64_t file_size;
  /// So that the file starts on a cache line.
  std::array<std::uint64_t, 6> unused = {};
};

#define SUPPLE_STUB_SECTION ".supple"

/// The library's stub exports its loader under this name, and calls itself by the same with ".so". Both are
/// then overwritten, so they are as long as any name can be.
#define SUPPLE_STUB_PADDING "________________________________________________________________"
#define SUPPLE_STUB_NAME \
  "embedded" SUPPLE_STUB_PADDING SUPPLE_STUB_PADDING SUPPLE_STUB_PADDING SUPPLE_STUB_PADDING

}  // namespace supple::abi

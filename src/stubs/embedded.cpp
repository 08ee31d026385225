#include "stubs/embedded.h"

#include "abi/bundle.h"
#include "abi/stub.h"

namespace supple {
namespace {

/// cmake/stub.ld gives its section a segment of its own.
[[gnu::section(SUPPLE_STUB_SECTION), gnu::used]] const abi::StubHeader kHeader = {kFormatVersion, 0};

/// Null if it cannot be read.
const abi::StubHeader* own_header() {
  // The compiler must not trust what it knows of the header, or of its size.
  const abi::StubHeader* header = &kHeader;
  asm("" : "+r"(header));
  return populate(std::as_bytes(std::span(header, 1))) ? header : nullptr;
}

}  // namespace

bool has_embedded_model() { return own_header() == nullptr || own_header()->file_size != 0; }

Bytes embedded_model() {
  const abi::StubHeader* header = own_header();
  if (header == nullptr) return {};
  Bytes file(reinterpret_cast<const std::byte*>(header + 1), header->file_size);
  while (!file.empty() && !populate(file.last(1))) file = file.first(file.size() / 2);
  return file;
}

}  // namespace supple

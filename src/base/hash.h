#pragma once

#include <cstdint>
#include <string>

#include "base/memory.h"

// XXH3, which runs at the speed of memory. It finds accidents, and is no defence against forgery.
namespace supple {

/// The 64-bit hash.
std::uint64_t checksum(Bytes bytes);
/// That of the pieces end to end.
std::uint64_t checksum(std::span<const Bytes> pieces);
/// The 128-bit hash, as 32 hexadecimal digits.
std::string digest(Bytes bytes);

}  // namespace supple

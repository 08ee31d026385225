#pragma once

#include <cstdint>
#include <string_view>

// What this machine's CPU is and has.
namespace supple {

/// "x86-64" or "aarch64".
std::string_view host_architecture();

/// Whether the CPU and the system support a feature, named as in LLVM: "avx2", "avx512vl", "neon".
bool host_has_feature(std::string_view feature);

/// The bytes of one core's level-2 cache, or 0 if the system does not say.
std::int64_t host_level2_bytes();

}  // namespace supple

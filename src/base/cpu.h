#pragma once

#include <cstdint>
#include <string_view>

// What this machine's CPU is and has.
namespace supple {

/// "x86-64" or "aarch64".
std::string_view host_architecture();

/// Whether the CPU and the system support a feature, named as in LLVM: "avx2", "avx512vl", "neon".
bool host_has_feature(std::string_view feature);

}  // namespace supple

#include "base/cpu.h"

namespace supple {

#ifdef __x86_64__

std::string_view host_architecture() { return "x86-64"; }

bool host_has_feature(std::string_view feature) {
  // The builtin takes only a literal.
#define SUPPLE_FEATURE(name) (feature == (name) && __builtin_cpu_supports(name) != 0)
  return SUPPLE_FEATURE("sse4.2") || SUPPLE_FEATURE("popcnt") || SUPPLE_FEATURE("avx2") ||
         SUPPLE_FEATURE("fma") || SUPPLE_FEATURE("bmi") || SUPPLE_FEATURE("bmi2") ||
         SUPPLE_FEATURE("avx512f") || SUPPLE_FEATURE("avx512bw") || SUPPLE_FEATURE("avx512cd") ||
         SUPPLE_FEATURE("avx512dq") || SUPPLE_FEATURE("avx512vl");
#undef SUPPLE_FEATURE
}

#elif defined(__aarch64__)

std::string_view host_architecture() { return "aarch64"; }
bool host_has_feature(std::string_view feature) { return feature == "neon"; }

#else
#error "Supple runs on x86-64 and AArch64"
#endif

}  // namespace supple

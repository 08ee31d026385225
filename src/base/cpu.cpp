#include "base/cpu.h"

#ifdef __x86_64__
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

#include <array>

namespace supple {

#ifdef __x86_64__

namespace {

constexpr size_t kEax = 0;
constexpr size_t kEcx = 2;

/// For the features that not every compiler's builtin knows.
bool has_bit(unsigned leaf, unsigned subleaf, size_t place, unsigned bit) {
  std::array<unsigned, 4> words = {};
  return __get_cpuid_count(leaf, subleaf, words.data(), &words[1], &words[2], &words[3]) != 0 &&
         (words[place] & bit) != 0;
}

}  // namespace

std::string_view host_architecture() { return "x86-64"; }

bool host_has_feature(std::string_view feature) {
  // The builtin takes only a literal.
#define SUPPLE_FEATURE(name) (feature == (name) && __builtin_cpu_supports(name) != 0)
  return SUPPLE_FEATURE("sse4.2") || SUPPLE_FEATURE("popcnt") || SUPPLE_FEATURE("avx2") ||
         SUPPLE_FEATURE("fma") || SUPPLE_FEATURE("bmi") || SUPPLE_FEATURE("bmi2") ||
         SUPPLE_FEATURE("avx512f") || SUPPLE_FEATURE("avx512bw") || SUPPLE_FEATURE("avx512cd") ||
         SUPPLE_FEATURE("avx512dq") || SUPPLE_FEATURE("avx512vl") || SUPPLE_FEATURE("avx512vnni") ||
         (feature == "f16c" && has_bit(1, 0, kEcx, bit_F16C)) ||
         (feature == "avxvnni" && has_bit(7, 1, kEax, bit_AVXVNNI));
#undef SUPPLE_FEATURE
}

#elif defined(__aarch64__)

std::string_view host_architecture() { return "aarch64"; }
bool host_has_feature(std::string_view feature) {
  return feature == "neon" || (feature == "dotprod" && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0);
}

#else
#error "Supple runs on x86-64 and AArch64"
#endif

}  // namespace supple

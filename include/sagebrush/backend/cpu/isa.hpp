#pragma once

#include <cstdint>

namespace sagebrush {

/// The CPU backend's instruction sets. All are in every x86-64 build; no `-march` flag is needed.
enum class Isa : std::uint8_t {
  best,      ///< The widest that this processor has.
  baseline,  ///< SSE2 on x86, NEON on Arm.
  avx2,
  avx512,
};

/// Whether this processor and its operating system can run `isa`.
inline bool is_available(Isa isa) {
#ifdef __x86_64__
  __builtin_cpu_init();
  // F16C is older than AVX2, and every processor with the one has the other.
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (isa == Isa::avx2) return avx2;
  if (isa == Isa::avx512) return avx2 && __builtin_cpu_supports("avx512f");
#endif
  return isa == Isa::best || isa == Isa::baseline;
}

}  // namespace sagebrush

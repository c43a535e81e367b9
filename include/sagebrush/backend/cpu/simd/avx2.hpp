#pragma once

#ifdef __x86_64__

#include "sagebrush/backend/cpu/simd/intrinsics.hpp"
#include "sagebrush/backend/cpu/simd/prelude.hpp"

SAGEBRUSH_BEGIN_TARGET("avx2,fma,f16c")
namespace sagebrush::detail::cpu::avx2 {

inline constexpr std::string_view name = "avx2";
inline constexpr std::size_t lanes = 8;
inline constexpr std::size_t tile_vectors = 2;            // 12 accumulators of 16 registers
inline constexpr const Microkernels* narrower = nullptr;  // SSE2 has no FMA, and rounds otherwise.

#include "sagebrush/backend/cpu/simd/vector.inl"

[[gnu::always_inline]] inline Vec fma(Vec a, Vec b, Vec c) { return _mm256_fmadd_ps(a, b, c); }
[[gnu::always_inline]] inline Vec sqrt(Vec v) { return _mm256_sqrt_ps(v); }

[[gnu::always_inline]] inline __m256i first_lanes(std::size_t count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(count)),
                            _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
[[gnu::always_inline]] inline Vec load_first(const float* from, std::size_t count) {
  return _mm256_maskload_ps(from, first_lanes(count));
}
[[gnu::always_inline]] inline void store_first(float* to, std::size_t count, Vec v) {
  _mm256_maskstore_ps(to, first_lanes(count), v);
}

[[gnu::always_inline]] inline __m128i load_16_bytes(const void* from) {
  return _mm_loadu_si128(static_cast<const __m128i*>(from));
}
[[gnu::always_inline]] inline Vec load(const double* from) {
  return _mm256_set_m128(_mm256_cvtpd_ps(_mm256_loadu_pd(from + 4)),
                         _mm256_cvtpd_ps(_mm256_loadu_pd(from)));
}
[[gnu::always_inline]] inline Vec load(const fp16* from) {
  return _mm256_cvtph_ps(load_16_bytes(from));
}
[[gnu::always_inline]] inline Vec load(const bf16* from) {
  return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load_16_bytes(from)), 16));
}
[[gnu::always_inline]] inline Vec load(const std::int16_t* from) {
  return _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(load_16_bytes(from)));
}
[[gnu::always_inline]] inline Vec load(const std::uint16_t* from) {
  return _mm256_cvtepi32_ps(_mm256_cvtepu16_epi32(load_16_bytes(from)));
}
[[gnu::always_inline]] inline Vec load(const std::int8_t* from) {
  return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadu_si64(from)));
}
[[gnu::always_inline]] inline Vec load(const std::uint8_t* from) {
  return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
}

[[gnu::always_inline]] inline void store_fp16(void* to, Vec v) {
  _mm_storeu_si128(static_cast<__m128i*>(to), _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}
[[gnu::always_inline]] inline void store_low_halves(void* to, Words words) {
  const auto both = reinterpret_cast<__m256i>(words);
  _mm_storeu_si128(static_cast<__m128i*>(to), _mm_packus_epi32(_mm256_castsi256_si128(both),
                                                               _mm256_extracti128_si256(both, 1)));
}

#include "sagebrush/backend/cpu/simd/table.inl"
// After the table, whose kernels it builds on.
#include "sagebrush/backend/cpu/simd/halves.inl"

}  // namespace sagebrush::detail::cpu::avx2
SAGEBRUSH_END_TARGET

#endif

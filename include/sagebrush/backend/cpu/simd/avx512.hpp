#pragma once

#ifdef __x86_64__

#include "sagebrush/backend/cpu/simd/avx2.hpp"
#include "sagebrush/backend/cpu/simd/intrinsics.hpp"
#include "sagebrush/backend/cpu/simd/prelude.hpp"

SAGEBRUSH_BEGIN_TARGET("avx512f,avx2,fma,f16c")
namespace sagebrush::detail::cpu::avx512 {

inline constexpr std::string_view name = "avx512";
inline constexpr std::size_t lanes = 16;
inline constexpr std::size_t tile_vectors = 4;  // 24 accumulators of 32 registers
inline constexpr const Microkernels* narrower = &avx2::microkernels;

#include "sagebrush/backend/cpu/simd/vector.inl"

// The masked intrinsics, with every lane on, compile to the plain instructions. The plain ones
// make GCC 12 warn of an uninitialised value in the user's build.
inline constexpr __mmask16 all = 0xFFFF;

[[gnu::always_inline]] inline Vec fma(Vec a, Vec b, Vec c) { return _mm512_fmadd_ps(a, b, c); }
[[gnu::always_inline]] inline Vec sqrt(Vec v) { return _mm512_maskz_sqrt_ps(all, v); }

[[gnu::always_inline]] inline __mmask16 first_lanes(std::size_t count) {
  return static_cast<__mmask16>((1U << count) - 1);
}
[[gnu::always_inline]] inline Vec load_first(const float* from, std::size_t count) {
  return _mm512_maskz_loadu_ps(first_lanes(count), from);
}
[[gnu::always_inline]] inline void store_first(float* to, std::size_t count, Vec v) {
  _mm512_mask_storeu_ps(to, first_lanes(count), v);
}

[[gnu::always_inline]] inline __m128i load_16_bytes(const void* from) {
  return _mm_loadu_si128(static_cast<const __m128i*>(from));
}
[[gnu::always_inline]] inline __m256i load_32_bytes(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}
[[gnu::always_inline]] inline Vec load(const double* from) {
  const __m256 low = _mm512_maskz_cvtpd_ps(0xFF, _mm512_loadu_pd(from));
  const __m256 high = _mm512_maskz_cvtpd_ps(0xFF, _mm512_loadu_pd(from + 8));
  return __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
}
[[gnu::always_inline]] inline Vec load(const fp16* from) {
  return _mm512_maskz_cvtph_ps(all, load_32_bytes(from));
}
[[gnu::always_inline]] inline Vec load(const bf16* from) {
  const __m512i low_halves = _mm512_maskz_cvtepu16_epi32(all, load_32_bytes(from));
  return _mm512_castsi512_ps(_mm512_maskz_slli_epi32(all, low_halves, 16));
}
[[gnu::always_inline]] inline Vec load(const std::int16_t* from) {
  return _mm512_maskz_cvtepi32_ps(all, _mm512_maskz_cvtepi16_epi32(all, load_32_bytes(from)));
}
[[gnu::always_inline]] inline Vec load(const std::uint16_t* from) {
  return _mm512_maskz_cvtepi32_ps(all, _mm512_maskz_cvtepu16_epi32(all, load_32_bytes(from)));
}
[[gnu::always_inline]] inline Vec load(const std::int8_t* from) {
  return _mm512_maskz_cvtepi32_ps(all, _mm512_maskz_cvtepi8_epi32(all, load_16_bytes(from)));
}
[[gnu::always_inline]] inline Vec load(const std::uint8_t* from) {
  return _mm512_maskz_cvtepi32_ps(all, _mm512_maskz_cvtepu8_epi32(all, load_16_bytes(from)));
}

#include "sagebrush/backend/cpu/simd/table.inl"

}  // namespace sagebrush::detail::cpu::avx512
SAGEBRUSH_END_TARGET

#endif

#pragma once

#include "sagebrush/backend/cpu/simd/prelude.hpp"

/// What every 64-bit processor has: SSE2 on x86, NEON on Arm.
namespace sagebrush::detail::cpu::baseline {

#ifdef __aarch64__
inline constexpr std::string_view name = "neon";
inline constexpr std::size_t tile_vectors = 4;
#else
inline constexpr std::string_view name = "baseline";
inline constexpr std::size_t tile_vectors = 2;
#endif
inline constexpr std::size_t lanes = 4;

#include "sagebrush/backend/cpu/simd/vector.inl"
// In this order: each builds on the one before.
#include "sagebrush/backend/cpu/simd/portable.inl"
// The kernels themselves.
#include "sagebrush/backend/cpu/simd/table.inl"

}  // namespace sagebrush::detail::cpu::baseline

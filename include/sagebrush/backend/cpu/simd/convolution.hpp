#pragma once

// Adds the convolutions' microkernels to each instruction set's namespace.

#include "sagebrush/backend/cpu/simd/avx2.hpp"
#include "sagebrush/backend/cpu/simd/avx512.hpp"
#include "sagebrush/backend/cpu/simd/baseline.hpp"
#include "sagebrush/backend/cpu/spatial/microkernels.hpp"

namespace sagebrush::detail::cpu {

// NOLINTBEGIN(readability-duplicate-include)
namespace baseline {
#include "sagebrush/backend/cpu/simd/convolution.inl"
}  // namespace baseline

#ifdef __x86_64__
SAGEBRUSH_BEGIN_TARGET("avx2,fma,f16c")
namespace avx2 {
#include "sagebrush/backend/cpu/simd/convolution.inl"
}  // namespace avx2
SAGEBRUSH_END_TARGET

SAGEBRUSH_BEGIN_TARGET("avx512f,avx2,fma,f16c")
namespace avx512 {
#include "sagebrush/backend/cpu/simd/convolution.inl"
}  // namespace avx512
SAGEBRUSH_END_TARGET
#endif
// NOLINTEND(readability-duplicate-include)

}  // namespace sagebrush::detail::cpu

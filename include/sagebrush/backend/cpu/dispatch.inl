// The definitions of dispatch.hpp, which bring in every instruction set's microkernels.

#include "sagebrush/backend/cpu/simd/avx2.hpp"
#include "sagebrush/backend/cpu/simd/avx512.hpp"
#include "sagebrush/backend/cpu/simd/baseline.hpp"
#include "sagebrush/backend/cpu/simd/convolution.hpp"
#include "sagebrush/core/error.hpp"

namespace sagebrush::detail::cpu {

SAGEBRUSH_DISPATCH const Microkernels& microkernels_for(Isa isa) {
  if (!is_available(isa)) {
    fail("this processor has no ", isa == Isa::avx2 ? "AVX2" : "AVX-512",
         "; leave the choice of kernels to Sagebrush");
  }
#ifdef __x86_64__
  const auto chosen = [isa](Isa set) {
    return isa == set || (isa == Isa::best && is_available(set));
  };
  if (chosen(Isa::avx512)) return avx512::microkernels;
  if (chosen(Isa::avx2)) return avx2::microkernels;
#endif
  return baseline::microkernels;
}

SAGEBRUSH_DISPATCH const ConvolutionMicrokernels& convolution_microkernels_for(
    [[maybe_unused]] const Microkernels& micro) {
#ifdef __x86_64__
  if (micro.name == avx512::name) return avx512::convolution_microkernels;
  if (micro.name == avx2::name) return avx2::convolution_microkernels;
#endif
  return baseline::convolution_microkernels;
}

template <class H>
const HalfKernels<H>& half_kernels([[maybe_unused]] const Microkernels& micro) {
#ifdef __x86_64__
  if (&micro == &avx2::microkernels || &micro == &avx512::microkernels) {
    return avx2::half_kernels<H>;
  }
#endif
  return baseline::half_kernels<H>;
}

}  // namespace sagebrush::detail::cpu

// The microkernels, for a build that defines SAGEBRUSH_SEPARATE_MICROKERNELS. No other needs it.

#include "sagebrush/backend/cpu/dispatch.hpp"

#ifdef SAGEBRUSH_SEPARATE_MICROKERNELS
#include "sagebrush/backend/cpu/dispatch.inl"

namespace sagebrush::detail::cpu {

template const HalfKernels<bf16>& half_kernels(const Microkernels&);
template const HalfKernels<fp16>& half_kernels(const Microkernels&);

}  // namespace sagebrush::detail::cpu
#endif

#pragma once

// How the drivers find their microkernels. A build of many units may define
// SAGEBRUSH_SEPARATE_MICROKERNELS in all of them, and compile dispatch.cpp once.

#include "sagebrush/backend/cpu/isa.hpp"
#include "sagebrush/backend/cpu/microkernels.hpp"
#include "sagebrush/backend/cpu/spatial/microkernels.hpp"

#ifdef SAGEBRUSH_SEPARATE_MICROKERNELS
#define SAGEBRUSH_DISPATCH
#else
#define SAGEBRUSH_DISPATCH inline
#endif

namespace sagebrush::detail::cpu {

SAGEBRUSH_DISPATCH const Microkernels& microkernels_for(Isa isa);

/// The table for the same instruction set as `micro`.
SAGEBRUSH_DISPATCH const ConvolutionMicrokernels& convolution_microkernels_for(
    const Microkernels& micro);

/// The conversions that go with `micro`. They wait on memory, so AVX-512 shares AVX2's.
template <class H>
const HalfKernels<H>& half_kernels(const Microkernels& micro);

}  // namespace sagebrush::detail::cpu

#ifndef SAGEBRUSH_SEPARATE_MICROKERNELS
#include "sagebrush/backend/cpu/dispatch.inl"
#endif

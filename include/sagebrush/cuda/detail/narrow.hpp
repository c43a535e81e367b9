#pragma once

#include <span>

#include "sagebrush/core/half.hpp"
#include "sagebrush/cuda/detail/stream.hpp"

namespace sagebrush::detail::gpu {

/// Queues rounding `values` into `out`, to nearest with ties to even. T is fp16 or bf16.
template <class T>
void narrow(const Stream& stream, std::span<const float> values, T* out);

}  // namespace sagebrush::detail::gpu

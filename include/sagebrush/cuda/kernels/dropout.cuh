#pragma once

#include <cstddef>
#include <cstdint>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/cuda/kernels/values.cuh"

namespace sagebrush::detail::gpu {

/// Applies `mask`, whose ids are on the device, to the first `count` of `values`. They are the
/// elements from `index` on.
template <unsigned N>
__device__ void drop(Floats<N>& values, const kernel::Dropout& mask, std::size_t index,
                     unsigned count = N) {
  std::size_t run = index / mask.run_size;
  std::size_t place = index - (run * mask.run_size);
  const RandomKey key = mask.own_key();
  std::uint64_t bits = mask.run_bits(run, key);
  const float scale = mask.scale();
#pragma unroll
  for (unsigned i = 0; i < N; ++i) {
    if (i >= count) continue;
    if (place == mask.run_size) {
      place = 0;
      bits = mask.run_bits(++run, key);
    }
    const std::uint32_t hash = kernel::Dropout::hash(static_cast<std::uint32_t>(place++), bits);
    values[i] *= hash >= mask.threshold() ? scale : 0;
  }
}

}  // namespace sagebrush::detail::gpu

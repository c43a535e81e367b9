#include <thrust/sort.h>
#include <thrust/unique.h>

#include <sagebrush/cuda/kernels/thrust.cuh>

#include "cuda/probes.hpp"

namespace probes {

using sagebrush::detail::gpu::with_thrust;

void sort(const Stream& stream, DeviceArena& scratch, std::span<std::uint32_t> values) {
  with_thrust("sort", stream, scratch, [&](auto policy) {
    thrust::sort(policy, values.data(), values.data() + values.size());
  });
}

std::size_t unique(const Stream& stream, DeviceArena& scratch, std::span<std::uint32_t> values) {
  return with_thrust("unique", stream, scratch, [&](auto policy) {
    const auto* const end = thrust::unique(policy, values.data(), values.data() + values.size());
    return static_cast<std::size_t>(end - values.data());
  });
}

}  // namespace probes

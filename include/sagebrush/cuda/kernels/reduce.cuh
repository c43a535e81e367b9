#pragma once

// Reductions across threads, in a fixed order. Every thread gets the result.

#include "sagebrush/cuda/kernels/launch.cuh"

namespace sagebrush::detail::gpu {

struct Plus {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

/// Over each aligned group of `lanes`, a power of two. Other groups need not call it.
template <class T, class Combine = Plus>
__device__ T warp_reduce(T value, unsigned lanes = warp_size, Combine combine = {}) {
  const unsigned first = threadIdx.x & (warp_size - lanes);
  const unsigned mask = whole_warp >> (warp_size - lanes) << first;
  for (unsigned step = lanes / 2; step != 0; step /= 2) {
    value = combine(value, __shfl_xor_sync(mask, value, static_cast<int>(step)));
  }
  return value;
}

/// Over a block of whole warps along x. All of its threads must call it.
template <class T, class Combine = Plus>
__device__ T block_reduce(T value, Combine combine = {}) {
  __shared__ T warps[warp_size];  // NOLINT(*-avoid-c-arrays)
  value = warp_reduce(value, warp_size, combine);
  if (blockDim.x == warp_size) return value;
  if (threadIdx.x % warp_size == 0) warps[threadIdx.x / warp_size] = value;
  __syncthreads();
  value = warps[0];
  for (unsigned warp = 1; warp < blockDim.x / warp_size; ++warp)
    value = combine(value, warps[warp]);
  __syncthreads();
  return value;
}

}  // namespace sagebrush::detail::gpu

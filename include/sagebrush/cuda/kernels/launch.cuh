#pragma once

// With thrust.cuh, the only code that differs between nvcc and the tests' emulator.

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <type_traits>

#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/cuda/detail/check.hpp"
#include "sagebrush/cuda/detail/stream.hpp"

namespace sagebrush::detail::gpu {

inline constexpr unsigned warp_size = 32;
inline constexpr unsigned whole_warp = 0xFFFFFFFFU;

struct LaunchGrid {
  dim3 blocks{};                 ///< At most 2^31 - 1 in x, and 65535 in y and z.
  dim3 threads{};                ///< At most 1024 in all.
  std::size_t shared_bytes = 0;  ///< With the static part, at most 48 KiB.
};

/// One thread per item, up to the largest grid. Kernels loop by grid_size() to cover the rest.
inline LaunchGrid grid_for(std::size_t items, unsigned threads = 256) {
  constexpr std::size_t most_blocks = 0x7FFFFFFF;
  return {static_cast<unsigned>(std::min(ceil_div(items, threads), most_blocks)), threads};
}

/// The calling thread's place along the grid's x axis, and that axis's length, in 64 bits.
__device__ inline std::size_t grid_index() {
  return (std::size_t{blockIdx.x} * blockDim.x) + threadIdx.x;
}
__device__ inline std::size_t grid_size() { return std::size_t{gridDim.x} * blockDim.x; }

/// How many of the `size` rising numbers are less than `value`.
template <class T>
__device__ std::size_t count_below(const T* rising, std::size_t size, std::size_t value) {
  std::size_t low = 0;
  for (std::size_t high = size; low < high;) {
    const std::size_t middle = (low + high) / 2;
    if (rising[middle] < value) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

/// Queues `kernel(arguments...)`. An empty grid, which CUDA refuses, does nothing.
template <class... Parameters>
void launch(const char* name, void (*kernel)(Parameters...), const LaunchGrid& grid,
            const Stream& stream, std::type_identity_t<Parameters>... arguments) {
  static_assert((std::is_trivially_copyable_v<Parameters> && ...), "a launch copies bytes");
  if (grid.blocks.x == 0 || grid.blocks.y == 0 || grid.blocks.z == 0) return;
#ifdef __CUDACC__
  kernel<<<grid.blocks, grid.threads, grid.shared_bytes, stream.get()>>>(arguments...);
#else
  emulator::launch(name, kernel, {grid.blocks, grid.threads, grid.shared_bytes, stream.get()},
                   arguments...);
#endif
  check(cudaGetLastError(), name);
}

}  // namespace sagebrush::detail::gpu

#pragma once

// A lane group is a few neighbouring lanes of one warp that share a position, an edge or a list.

#include <algorithm>
#include <bit>
#include <cstddef>

#include "sagebrush/cuda/kernels/launch.cuh"
#include "sagebrush/cuda/kernels/reduce.cuh"
#include "sagebrush/cuda/kernels/values.cuh"

namespace sagebrush::detail::gpu::layers {

/// The size of every block that is made of groups. Launch bounds ask for four of them on a
/// multiprocessor: left to itself, the assembler spills registers to fit in more.
inline constexpr unsigned group_block_threads = 256;

/// Returns the number of lanes for a group that has `items` to share.
inline unsigned lanes_for(std::size_t items) {
  return std::bit_ceil(static_cast<unsigned>(std::min<std::size_t>(items, warp_size)));
}

inline LaunchGrid grid_for_groups(std::size_t groups, unsigned lanes) {
  return grid_for(groups * lanes, group_block_threads);
}

struct LaneGroup {
  __device__ unsigned lane() const { return threadIdx.x & (lanes - 1); }

  /// Where this lane starts, and what the group covers, when each lane takes `pack` elements.
  __device__ std::size_t first(std::size_t pack) const { return lane() * pack; }
  __device__ std::size_t stretch(std::size_t pack) const { return lanes * pack; }

  /// Its number in the block, and how many the block has.
  __device__ unsigned rank() const { return threadIdx.x / lanes; }
  __device__ unsigned per_block() const { return group_block_threads / lanes; }

  /// The same for the grid's x axis.
  __device__ std::size_t index() const { return (std::size_t{blockIdx.x} * per_block()) + rank(); }
  __device__ std::size_t count() const { return std::size_t{gridDim.x} * per_block(); }

  /// Over its lanes, which all get the result. Other groups need not call it.
  template <class Combine = Plus>
  __device__ float reduce(float value, Combine combine = {}) const {
    return warp_reduce(value, lanes, combine);
  }

  /// Each lane's sum over the block's groups, which the first group gets. All threads must call it.
  template <unsigned N>
  __device__ Floats<N> sum_over_groups(Floats<N> values) const {
    __shared__ Floats<N> shared[group_block_threads];  // NOLINT(*-avoid-c-arrays)
    shared[threadIdx.x] = values;
    __syncthreads();
    // The first warp takes each column of warps, and then folds its own groups.
    if (threadIdx.x < warp_size) {
      for (unsigned i = threadIdx.x + warp_size; i < group_block_threads; i += warp_size) {
        const Floats<N> other = shared[i];
#pragma unroll
        for (unsigned j = 0; j < N; ++j) values[j] += other[j];
      }
      for (unsigned step = warp_size / 2; step >= lanes; step /= 2) {
#pragma unroll
        for (unsigned j = 0; j < N; ++j) values[j] += __shfl_down_sync(whole_warp, values[j], step);
      }
    }
    __syncthreads();
    return values;
  }

  unsigned lanes;  ///< A power of two, up to a warp.
};

/// How many elements a thread moves at once, if runs of `length` lie in these arrays: 4 or 1.
template <class... Arrays>
unsigned pack_for(std::size_t length, const Arrays&... arrays) {
  return length % 4 == 0 && are_aligned(arrays.data...) ? 4 : 1;
}

}  // namespace sagebrush::detail::gpu::layers

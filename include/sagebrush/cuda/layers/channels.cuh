#pragma once

// For kernels over the channels of each position. A thread moves N channels at a time.

#include <cstddef>

#include "sagebrush/cuda/layers/lane_groups.cuh"

namespace sagebrush::detail::gpu::layers {

/// A tensor as `[count, channels]`, and the group that takes each position.
struct Positions {
  std::size_t count;
  std::size_t channels;
  LaneGroup group;

  /// Calls `body(channel)` for the first of each N channels that are this lane's.
  template <unsigned N, class Body>
  __device__ void for_own(Body body) const {
#pragma unroll 1
    for (std::size_t c = group.first(N); c < channels; c += group.stretch(N)) body(c);
  }
};

}  // namespace sagebrush::detail::gpu::layers

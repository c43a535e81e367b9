#pragma once

// Kernels over the channels of each position. A thread moves N channels at a time.

#include <cstddef>

#include "sagebrush/backend/edge_arguments.hpp"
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

template <unsigned N>
__global__ void rectify_kernel(std::size_t size, In x, In dy, kernel::Rectifier f, Out out) {
  for (std::size_t i = grid_index() * N; i < size; i += grid_size() * N) {
    Floats<N> values = load<N>(x, i);
    const Floats<N> gradient = dy.data != nullptr ? load<N>(dy, i) : Floats<N>{};
#pragma unroll
    for (unsigned j = 0; j < N; ++j) {
      const float value = values[j];
      if (dy.data != nullptr) {
        const float below = f.exponential ? f.slope + value : f.slope;
        values[j] = gradient[j] * (value > 0 ? 1 : below);
      } else if (value <= 0) {
        values[j] = f.slope * (f.exponential ? expm1f(value) : value);
      }
    }
    store(out, i, values);
  }
}

template <unsigned N>
__global__ void copy_channels_kernel(Positions in, In x, kernel::ChannelRun run, const float* bias,
                                     std::size_t out_channels, Out out) {
  for (std::size_t i = grid_index() * N; i < in.count * run.count; i += grid_size() * N) {
    const std::size_t p = i / run.count;
    const std::size_t c = i - (p * run.count);
    Floats<N> values = load<N>(x, (p * in.channels) + run.from + c);
    if (bias != nullptr) {
#pragma unroll
      for (unsigned j = 0; j < N; ++j) values[j] += bias[c + j];
    }
    store(out, (p * out_channels) + run.to + c, values);
  }
}

}  // namespace sagebrush::detail::gpu::layers

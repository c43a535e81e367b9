#pragma once

// Pooling over windows, in which a thread takes N channels of one position.

#include <cstddef>
#include <cstdint>

#include "sagebrush/cuda/kernels/values.cuh"
#include "sagebrush/cuda/layers/geometry.cuh"

namespace sagebrush::detail::gpu::layers {

/// Calls `body(place)` from `first` up to `end` along each axis, with the width fastest.
template <class Body>
__device__ void for_each_place(const Box& first, const Box& end, Body body) {
  for (Box at = first; at.depth < end.depth; ++at.depth) {
    for (at.height = first.height; at.height < end.height; ++at.height) {
#pragma unroll 1
      for (at.width = first.width; at.width < end.width; ++at.width) body(at);
    }
  }
}

/// Where an element of a tensor lies.
struct Site {
  __device__ Site(std::size_t element, const Box& grid, unsigned channels)
      : row(element / channels / grid.size()),
        place(grid.place(static_cast<unsigned>((element / channels) - (row * grid.size())))),
        channel(static_cast<unsigned>(element % channels)) {}

  /// The element of the same row and channel, at another place in another grid.
  __device__ std::size_t in(const Box& grid, const Box& at, unsigned channels) const {
    return (((row * grid.size()) + grid.index(at)) * channels) + channel;
  }

  std::size_t row;
  Box place;
  unsigned channel;
};

__device__ inline float divisor(const Geometry& g, Reduce reduce) {
  return reduce == Reduce::mean ? static_cast<float>(g.size.size()) : 1;
}

template <unsigned N>
__global__ void pool_windows_kernel(Geometry g, In x, Reduce reduce, Out out,
                                    std::uint32_t* winners) {
  const std::size_t size = g.rows * g.out.size() * g.in_channels;
  for (std::size_t i = grid_index() * N; i < size; i += grid_size() * N) {
    const Site site(i, g.out, g.in_channels);
    // In the padded row.
    const Box corner = site.place * g.stride;
    const Box first =
        each_axis([](unsigned a, unsigned b) { return max(a, b); }, corner, g.padding);
    const Box end = each_axis([](unsigned a, unsigned b) { return min(a, b); }, corner + g.size,
                              g.in + g.padding);
    Floats<N> results{};
    Pack<std::uint32_t, N> taps{};
    bool seen = false;
    for_each_place(first, end, [&](const Box& at) {
      const Floats<N> values = load<N>(x, site.in(g.in, at - g.padding, g.in_channels));
#pragma unroll
      for (unsigned j = 0; j < N; ++j) {
        if (reduce != Reduce::max) {
          results[j] += values[j];
        } else if (!seen || values[j] > results[j] || isnan(values[j])) {
          results[j] = values[j];
          taps[j] = g.size.index(at - corner);
        }
      }
      seen = true;
    });
#pragma unroll
    for (unsigned j = 0; j < N; ++j) results[j] /= divisor(g, reduce);
    store(out, i, results);
    if (winners != nullptr) reinterpret_cast<Pack<std::uint32_t, N>*>(winners)[i / N] = taps;
  }
}

/// Each input gathers from the windows that cover it.
template <unsigned N>
__global__ void pool_windows_backward_kernel(Geometry g, In dy, Reduce reduce,
                                             const std::uint32_t* winners, Out dx) {
  const std::size_t size = g.rows * g.in.size() * g.in_channels;
  for (std::size_t i = grid_index() * N; i < size; i += grid_size() * N) {
    const Site site(i, g.in, g.in_channels);
    const Box padded = site.place + g.padding;
    const Box first =
        each_axis([](unsigned at, unsigned taps,
                     unsigned step) { return at < taps ? 0 : ((at - taps) / step) + 1; },
                  padded, g.size, g.stride);
    const Box end = each_axis(
        [](unsigned at, unsigned step, unsigned windows) { return min((at / step) + 1, windows); },
        padded, g.stride, g.out);
    Floats<N> sums{};
    for_each_place(first, end, [&](const Box& window) {
      const std::size_t from = site.in(g.out, window, g.in_channels);
      const Floats<N> values = load<N>(dy, from);
      const unsigned tap = g.size.index(padded - (window * g.stride));
#pragma unroll
      for (unsigned j = 0; j < N; ++j) {
        if (reduce != Reduce::max || winners[from + j] == tap) sums[j] += values[j];
      }
    });
#pragma unroll
    for (unsigned j = 0; j < N; ++j) sums[j] /= divisor(g, reduce);
    store(dx, i, sums);
  }
}

}  // namespace sagebrush::detail::gpu::layers

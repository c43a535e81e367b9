#pragma once

// Normalisations of each position's channels. A group passes over them more than once, from cache.

#include <cstddef>

#include "sagebrush/backend/spatial.hpp"
#include "sagebrush/cuda/layers/channels.cuh"

namespace sagebrush::detail::gpu::layers {

/// With a `dy`, it gives x's gradient.
template <unsigned N>
__global__ void __launch_bounds__(group_block_threads, 4)
    l2_normalize_kernel(Positions in, In x, In dy, float epsilon, Out out) {
  for (std::size_t p = in.group.index(); p < in.count; p += in.group.count()) {
    const std::size_t start = p * in.channels;
    const auto gradient = [&](std::size_t c) {
      return dy.data != nullptr ? load<N>(dy, start + c) : Floats<N>{};
    };
    float squares = 0;
    float along = 0;
    in.for_own<N>([&](std::size_t c) {
      const Floats<N> values = load<N>(x, start + c);
      const Floats<N> g = gradient(c);
#pragma unroll
      for (unsigned j = 0; j < N; ++j) {
        squares += values[j] * values[j];
        along += values[j] * g[j];
      }
    });
    const float norm = larger(sqrtf(in.group.reduce(squares)), epsilon);
    along = dy.data != nullptr && norm > epsilon ? in.group.reduce(along) / norm / norm : 0;
    const float inverse = 1 / norm;
    in.for_own<N>([&](std::size_t c) {
      Floats<N> values = load<N>(x, start + c);
      const Floats<N> g = gradient(c);
#pragma unroll
      for (unsigned j = 0; j < N; ++j) {
        values[j] = (dy.data != nullptr ? g[j] - (along * values[j]) : values[j]) * inverse;
      }
      store(out, start + c, values);
    });
  }
}

/// What gives a position's channels a mean of 0 and a variance of 1.
struct Moments {
  float mean;
  float scale;

  template <unsigned N>
  static __device__ Moments of(const Positions& in, In x, std::size_t start, float epsilon) {
    const auto mean_of = [&](auto term) {
      float sum = 0;
      in.for_own<N>([&](std::size_t c) {
        const Floats<N> values = load<N>(x, start + c);
#pragma unroll
        for (unsigned j = 0; j < N; ++j) sum += term(values[j]);
      });
      return in.group.reduce(sum) / static_cast<float>(in.channels);
    };
    const float mean = mean_of([](float value) { return value; });
    const float variance = mean_of([mean](float value) { return (value - mean) * (value - mean); });
    return {mean, 1 / sqrtf(variance + epsilon)};
  }

  template <unsigned N>
  __device__ Floats<N> standardize(Floats<N> values) const {
#pragma unroll
    for (unsigned j = 0; j < N; ++j) values[j] = (values[j] - mean) * scale;
    return values;
  }
};

template <unsigned N>
__global__ void __launch_bounds__(group_block_threads, 4)
    layer_norm_kernel(Positions in, In x, kernel::Norm<float> norm, Out out) {
  for (std::size_t p = in.group.index(); p < in.count; p += in.group.count()) {
    const std::size_t start = p * in.channels;
    const Moments moments = Moments::of<N>(in, x, start, norm.epsilon);
    in.for_own<N>([&](std::size_t c) {
      Floats<N> z = moments.standardize(load<N>(x, start + c));
#pragma unroll
      for (unsigned j = 0; j < N; ++j)
        z[j] = (z[j] * norm.gain.data()[c + j]) + norm.bias.data()[c + j];
      store(out, start + c, z);
    });
  }
}

template <unsigned N>
__device__ void layer_norm_input_gradient(const Positions& in, In x, const float* gain,
                                          const Moments& moments, In dy, std::size_t start,
                                          Out dx) {
  const auto gained = [&](std::size_t c) {
    Floats<N> g = load<N>(dy, start + c);
#pragma unroll
    for (unsigned j = 0; j < N; ++j) g[j] *= gain[c + j];
    return g;
  };
  float mean = 0;
  float slope = 0;
  in.for_own<N>([&](std::size_t c) {
    const Floats<N> z = moments.standardize(load<N>(x, start + c));
    const Floats<N> g = gained(c);
#pragma unroll
    for (unsigned j = 0; j < N; ++j) {
      mean += g[j];
      slope += g[j] * z[j];
    }
  });
  mean = in.group.reduce(mean) / static_cast<float>(in.channels);
  slope = in.group.reduce(slope) / static_cast<float>(in.channels);
  in.for_own<N>([&](std::size_t c) {
    const Floats<N> z = moments.standardize(load<N>(x, start + c));
    Floats<N> g = gained(c);
#pragma unroll
    for (unsigned j = 0; j < N; ++j) g[j] = (g[j] - mean - (slope * z[j])) * moments.scale;
    store(dx, start + c, g);
  });
}

/// The positions that a group takes between two of its block's sums.
inline constexpr unsigned norm_rounds = 4;

/// Each block is a slab, with a row of `slabs` for the gain's sums and then the bias's.
template <unsigned N>
__global__ void __launch_bounds__(group_block_threads, 4)
    layer_norm_backward_kernel(Positions in, In x, kernel::Norm<float> norm, In dy, Out dx,
                               float* slabs) {
  __shared__ Moments kept[norm_rounds][group_block_threads];  // NOLINT(*-avoid-c-arrays)
  const LaneGroup group = in.group;
  const std::size_t step = std::size_t{norm_rounds} * group.per_block();
  float* const slab = slabs + (2 * in.channels * blockIdx.x);
  for (std::size_t first = blockIdx.x * step; first < in.count; first += gridDim.x * step) {
    const auto for_each_round = [&](auto body) {
#pragma unroll 1
      for (unsigned round = 0; round < norm_rounds; ++round) {
        const std::size_t p = first + (std::size_t{round} * group.per_block()) + group.rank();
        if (p < in.count) body(p * in.channels, kept[round][threadIdx.x]);
      }
    };
    for_each_round([&](std::size_t start, Moments& kept_moments) {
      const Moments moments = Moments::of<N>(in, x, start, norm.epsilon);
      kept_moments = moments;
      if (dx.data == nullptr) return;
      layer_norm_input_gradient<N>(in, x, norm.gain.data(), moments, dy, start, dx);
    });
    for (std::size_t left = 0; left < in.channels; left += group.stretch(N)) {
      const std::size_t c = left + group.first(N);
      Floats<N> gain{};
      Floats<N> bias{};
      for_each_round([&](std::size_t start, const Moments& moments) {
        if (c >= in.channels) return;
        const Floats<N> z = moments.standardize(load<N>(x, start + c));
        const Floats<N> g = load<N>(dy, start + c);
#pragma unroll
        for (unsigned j = 0; j < N; ++j) {
          gain[j] += g[j] * z[j];
          bias[j] += g[j];
        }
      });
      gain = group.sum_over_groups(gain);
      bias = group.sum_over_groups(bias);
      if (group.rank() != 0 || c >= in.channels) continue;
      const bool started = first >= gridDim.x * step;
      store(slab + c, gain, started);
      store(slab + in.channels + c, bias, started);
    }
  }
}

}  // namespace sagebrush::detail::gpu::layers

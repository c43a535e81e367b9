#pragma once

// How kernels cut arrays and rows into packs.

#include <cstddef>
#include <type_traits>

#include "sagebrush/cuda/kernels/values.cuh"

namespace sagebrush::detail::gpu {

template <unsigned N>
using PackSize = std::integral_constant<unsigned, N>;

/// An array as packs of N, and then single elements: all of them, if it is not aligned.
template <unsigned N>
struct PackedRange {
  PackedRange(std::size_t size, bool aligned)
      : packs(aligned ? size / N : 0), items(size - (packs * (N - 1))) {}

  /// Calls `body(PackSize, index)` for the calling thread's items.
  template <class Body>
  __device__ void for_each(const Body& body) const {
    for (std::size_t item = grid_index(); item < items; item += grid_size()) {
      if (item < packs) {
        body(PackSize<N>(), item * N);
      } else {
        body(PackSize<1>(), item + (packs * (N - 1)));
      }
    }
  }

  std::size_t packs;
  std::size_t items;
};

template <unsigned N>
__device__ Floats<N> filled(float value) {
  Floats<N> values;
#pragma unroll
  for (unsigned i = 0; i < N; ++i) values[i] = value;
  return values;
}

/// The derivative of ReLU: zero where its output is not positive.
template <unsigned N>
__device__ void apply_gate(Floats<N>& values, const Floats<N>& outputs) {
#pragma unroll
  for (unsigned i = 0; i < N; ++i) values[i] = outputs[i] > 0 ? values[i] : 0;
}

/// Whether rows of `width` at each of these addresses divide into aligned packs of four.
template <class... Pointers>
bool fit_quads(std::size_t width, const Pointers*... pointers) {
  return width % 4 == 0 && are_aligned(pointers...);
}

}  // namespace sagebrush::detail::gpu

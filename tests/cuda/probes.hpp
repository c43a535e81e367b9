#pragma once

// Kernels that only tests use. On a card, they show that the emulator agrees with it.

#include <cstddef>
#include <cstdint>
#include <sagebrush/core/half.hpp>
#include <sagebrush/core/random.hpp>
#include <sagebrush/cuda/detail/arena.hpp>
#include <sagebrush/cuda/detail/stream.hpp>
#include <span>

namespace probes {

using sagebrush::detail::gpu::DeviceArena;
using sagebrush::detail::gpu::Stream;

/// What a thread learns from the rest of its warp and block, each of which offers its index.
struct Collectives {
  unsigned third_of_eight;
  unsigned two_before_of_eight;
  unsigned three_after_of_eight;
  unsigned flipped;
  unsigned multiples_of_three;
  unsigned same_quarter;
  unsigned odd_lanes_below_nine;
  unsigned below_five_in_block;
  unsigned mirrored_in_warp;

  bool operator==(const Collectives&) const = default;
};

/// One block of 8 by 4 by 2 threads.
void collectives(const Stream& stream, Collectives* out);

/// Adds `values` to `total`, through dynamic shared memory and an atomic.
void sum(const Stream& stream, std::span<const int> values, int* total);

/// out[i] = the fp16 nearest to key.bits(i) % 4096, by the library's own host functions.
void host_functions(const Stream& stream, sagebrush::RandomKey key, std::span<sagebrush::fp16> out);

/// Rounds `values` into `out` as the library's kernels store them. T is fp16 or bf16.
template <class T>
void narrow(const Stream& stream, std::span<const float> values, T* out);

/// Launches a kernel that does nothing.
void idle(const Stream& stream, dim3 blocks, dim3 threads, std::size_t shared_bytes = 0);
void allow_idle_shared_bytes(int bytes);

void sort(const Stream& stream, DeviceArena& scratch, std::span<std::uint32_t> values);
std::size_t unique(const Stream& stream, DeviceArena& scratch, std::span<std::uint32_t> values);

}  // namespace probes

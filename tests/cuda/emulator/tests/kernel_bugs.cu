#include <array>
#include <cstdint>
#include <sagebrush/cuda/detail/memory.hpp>
#include <sagebrush/cuda/kernels/launch.cuh>
#include <vector>

#include "cuda/dynamic_shared.cuh"
#include "cuda/emulator/tests/planted.hpp"

namespace planted {
namespace {

using gpu::grid_index;
using gpu::whole_warp;

constexpr unsigned threads = 64;

/// Runs two blocks on `in` and `out`, whose 2 * threads elements start at 1 and 0.
template <void (*kernel)(const int* in, int* out, bool planted), int first_result>
bool run(test::Rig& rig, bool planted) {
  constexpr std::size_t bytes = sizeof(int) * 2 * threads;
  const gpu::DeviceMemory in(rig.budget, "inputs", bytes);
  const gpu::DeviceMemory out(rig.budget, "outputs", bytes);
  rig.stream.copy(in.data(), std::vector(std::size_t{2} * threads, 1).data(), bytes);
  rig.stream.zero(out.data(), bytes);
  gpu::launch("planted", kernel, {2, threads, threads * sizeof(int)}, rig.stream,
              in.as<int>().data(), out.as<int>().data(), planted);
  return rig.download(out.as<int>())[0] == first_result;
}

__global__ void write_past_end(const int* /*in*/, int* out, bool planted) {
  out[grid_index() + (planted ? 1 : 0)] = 1;
}

__global__ void read_before_start(const int* in, int* out, bool planted) {
  out[grid_index()] = (in - (planted ? 1 : 0))[grid_index()];
}

__global__ void static_shared_overflow(const int* in, int* out, bool planted) {
  __shared__ int tile[threads];
  int* const volatile start = tile;  // Hidden from UBSan, which would see the index first.
  start[threadIdx.x + (planted ? 1 : 0)] = in[0];
  __syncthreads();
  out[grid_index()] = tile[0];
}

__global__ void dynamic_shared_overflow(const int* in, int* out, bool planted) {
  probes::dynamic_shared<int>()[threadIdx.x + (planted ? 1 : 0)] = in[0];
  __syncthreads();
  out[grid_index()] = probes::dynamic_shared<int>()[0];
}

__global__ void misaligned_load(const int* in, int* out, bool planted) {
  const int4 quad = *reinterpret_cast<const int4*>(in + (planted ? 2 : 4));
  out[grid_index()] = quad.x + quad.w;
}

enum class Lapse : std::uint8_t { no_barrier, lockstep, no_atomic };

template <Lapse lapse>
__global__ void tree_sum(const int* in, int* out, bool planted) {
  __shared__ int partial[threads];
  partial[threadIdx.x] = in[grid_index()];
  for (unsigned half = threads / 2; half != 0; half /= 2) {
    const bool skip =
        lapse == Lapse::no_barrier ? half == 32 : lapse == Lapse::lockstep && half < 32;
    if (!planted || !skip) __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  if (threadIdx.x != 0) return;
  if (planted && lapse == Lapse::no_atomic) {
    *out += partial[0];
  } else {
    atomicAdd(out, partial[0]);
  }
}

__global__ void tile_reused_too_soon(const int* in, int* out, bool planted) {
  __shared__ int tile;
  for (int round = 1; round <= 2; ++round) {
    if (threadIdx.x == 0) tile = round * in[0];
    __syncthreads();
    out[grid_index()] += tile;
    if (!planted) __syncthreads();
  }
}

__global__ void shuffle_as_fence(const int* in, int* out, bool planted) {
  __shared__ int tile[threads];
  tile[threadIdx.x] = in[0];
  if (planted) {
    __shfl_sync(whole_warp, 0, 0);
  } else {
    __syncwarp();
  }
  out[grid_index()] = tile[threadIdx.x ^ 1U];
}

__global__ void shuffle_from_exited(const int* in, int* out, bool planted) {
  if (planted && threadIdx.x % 32 >= 16) return;
  out[grid_index()] = __shfl_down_sync(whole_warp, in[0], 16);
}

__global__ void lane_outside_mask(const int* in, int* out, bool planted) {
  out[grid_index()] = __shfl_sync(planted ? 0xFFFFU : whole_warp, in[0], 0);
}

__global__ void divergent_shuffle(const int* in, int* out, bool planted) {
  if (!planted || threadIdx.x % 2 == 0) out[grid_index()] = __shfl_sync(whole_warp, in[0], 0);
  __syncthreads();
}

__global__ void divergent_barrier(const int* in, int* out, bool planted) {
  if (planted && threadIdx.x < 32) __syncthreads();
  __syncthreads();
  out[grid_index()] = in[0];
}

bool pageable_pointer(test::Rig& rig, bool planted) {
  const std::vector ones(threads, 1);
  const auto out = rig.allocate<int>(threads);
  gpu::launch("planted", read_before_start, {1, threads}, rig.stream,
              planted ? ones.data() : rig.upload(ones).data(), out.data(), false);
  return rig.download(out) == ones;
}

bool arena_overflow(test::Rig& rig, bool planted) {
  const auto out = rig.allocate<int>(33);
  rig.allocate<int>(33);
  gpu::launch("planted", write_past_end, {1, 33}, rig.stream, nullptr, out.data(), planted);
  return rig.download(out)[1] == 1;
}

constexpr std::array<Bug, 16> kernel_bugs = {{
    {"a write past the end", run<write_past_end, 1>, "use-after-poison", "out of bounds"},
    {"a read before the start", run<read_before_start, 1>, "use-after-poison", "out of bounds"},
    {"a write past an arena's array", arena_overflow, "use-after-poison", nullptr},
    {"a write past static shared memory", run<static_shared_overflow, 1>, "global-buffer-overflow",
     "uninitialised memory"},
    {"a write past dynamic shared memory", run<dynamic_shared_overflow, 1>, "use-after-poison",
     "uninitialised memory"},
    {"a misaligned 16-byte load", run<misaligned_load, 2>, "misaligned address", nullptr},
    {"no barrier", run<tree_sum<Lapse::no_barrier>, 128>, wrong_result, "write by another warp"},
    {"lanes taken to be in lockstep", run<tree_sum<Lapse::lockstep>, 128>, wrong_result,
     "write by another lane"},
    {"no atomic", run<tree_sum<Lapse::no_atomic>, 128>, nullptr, "write by another block"},
    {"a tile reused too soon", run<tile_reused_too_soon, 3>, nullptr,
     "race with a read by another"},
    {"a shuffle taken for a fence", run<shuffle_as_fence, 1>, nullptr, "write by another lane"},
    {"a shuffle from an exited lane", run<shuffle_from_exited, 1>, wrong_result, wrong_result},
    {"a lane outside its mask", run<lane_outside_mask, 1>, "its own mask", "its own mask"},
    {"a shuffle that lanes skip", run<divergent_shuffle, 1>, "deadlock", "deadlock"},
    {"a barrier that threads skip", run<divergent_barrier, 1>, "different barriers",
     "different barriers"},
    {"a pageable pointer", pageable_pointer, nullptr, "pageable host memory"},
}};

}  // namespace

std::span<const Bug> in_kernels() { return kernel_bugs; }

}  // namespace planted

#include <sagebrush/cuda/kernels/packs.cuh>

#include "cuda/dynamic_shared.cuh"
#include "cuda/probes.hpp"

namespace probes {
namespace {

namespace gpu = sagebrush::detail::gpu;
using gpu::whole_warp;

__global__ void collectives_kernel(Collectives* out) {
  __shared__ unsigned offered[64];
  const unsigned id = threadIdx.x + (8 * threadIdx.y) + (32 * threadIdx.z);
  Collectives seen{};
  seen.third_of_eight = __shfl_sync(whole_warp, id, 2, 8);
  seen.two_before_of_eight = __shfl_up_sync(whole_warp, id, 2, 8);
  seen.three_after_of_eight = __shfl_down_sync(whole_warp, id, 3, 8);
  seen.flipped = __shfl_xor_sync(whole_warp, id, 21);
  seen.multiples_of_three = __ballot_sync(whole_warp, id % 3 == 0 ? 1 : 0);
  seen.same_quarter = __match_any_sync(whole_warp, id / 8);
  if (id % 2 == 1) seen.odd_lanes_below_nine = __ballot_sync(0xAAAAAAAAU, id % 32 < 9 ? 1 : 0);
  seen.below_five_in_block = static_cast<unsigned>(__syncthreads_count(id < 5 ? 1 : 0));
  offered[id] = id;
  __syncwarp();
  seen.mirrored_in_warp = offered[id ^ 31U];
  out[id] = seen;
}

__global__ void sum_kernel(std::span<const int> values, int* total) {
  int* const partial = dynamic_shared<int>();
  partial[threadIdx.x] = gpu::grid_index() < values.size() ? values[gpu::grid_index()] : 0;
  for (unsigned half = blockDim.x / 2; half != 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  if (threadIdx.x == 0) atomicAdd(total, partial[0]);
}

__global__ void host_functions_kernel(sagebrush::RandomKey key, std::span<sagebrush::fp16> out) {
  const std::size_t i = gpu::grid_index();
  if (i < out.size()) out[i] = sagebrush::fp16(static_cast<float>(key.bits(i) % 4096));
}

__global__ void idle_kernel() {}

__global__ void narrow_kernel(const float* values, gpu::PackedRange<8> range, gpu::Out out) {
  range.for_each([&](auto size, std::size_t index) {
    store(out, index, gpu::load<decltype(size)::value>(values + index));
  });
}

}  // namespace

template <class T>
void narrow(const Stream& stream, std::span<const float> values, T* out) {
  const gpu::PackedRange<8> range(values.size(), gpu::are_aligned(values.data(), out));
  gpu::launch("narrow", narrow_kernel, gpu::grid_for(range.items), stream, values.data(), range,
              out);
}
template void narrow(const Stream&, std::span<const float>, sagebrush::fp16*);
template void narrow(const Stream&, std::span<const float>, sagebrush::bf16*);

void collectives(const Stream& stream, Collectives* out) {
  gpu::launch("collectives", collectives_kernel, {1, {8, 4, 2}}, stream, out);
}

void sum(const Stream& stream, std::span<const int> values, int* total) {
  gpu::LaunchGrid grid = gpu::grid_for(values.size(), 1024);
  grid.shared_bytes = 1024 * sizeof(int);
  gpu::launch("sum", sum_kernel, grid, stream, values, total);
}

void host_functions(const Stream& stream, sagebrush::RandomKey key,
                    std::span<sagebrush::fp16> out) {
  gpu::launch("host_functions", host_functions_kernel, gpu::grid_for(out.size()), stream, key, out);
}

void idle(const Stream& stream, dim3 blocks, dim3 threads, std::size_t shared_bytes) {
  gpu::launch("idle", idle_kernel, {blocks, threads, shared_bytes}, stream);
}

void allow_idle_shared_bytes(int bytes) {
  gpu::check(cudaFuncSetAttribute(reinterpret_cast<const void*>(idle_kernel),
                                  cudaFuncAttributeMaxDynamicSharedMemorySize, bytes),
             "idle");
}

}  // namespace probes

#pragma once

// Telling GPUs apart across processes, each of which may number them differently.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <vector>

#include "sagebrush/cuda/detail/check.hpp"
#include "sagebrush/dist/collectives.hpp"

namespace sagebrush::detail::gpu {

using Uuid = std::array<std::byte, sizeof(cudaUUID_t)>;

inline Uuid uuid_of(int device) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device), "querying the GPU");
  return std::bit_cast<Uuid>(properties.uuid);
}

/// Collective. Whether no two ranks name the same GPU.
inline bool have_own_gpus(const Ranks& ranks, int device) {
  std::vector<Uuid> all = all_gather(ranks, uuid_of(device));
  std::sort(all.begin(), all.end());
  return std::adjacent_find(all.begin(), all.end()) == all.end();
}

/// Whether the kernels of `device` can be let into the memory of each of `gpus`. They cannot if it
/// is hidden from this process.
inline bool can_reach(int device, std::vector<Uuid> gpus) {
  int count = 0;
  check(cudaGetDeviceCount(&count), "counting the GPUs");
  for (int peer = 0; peer < count; ++peer) {
    int reaches = 1;
    if (peer != device) check(cudaDeviceCanAccessPeer(&reaches, device, peer), "querying the GPU");
    if (reaches != 0) std::erase(gpus, uuid_of(peer));
  }
  return gpus.empty();
}

}  // namespace sagebrush::detail::gpu

#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstddef>
#include <sagebrush/cuda/cuda.hpp>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "cuda/check.hpp"
#include "cuda/thread_ranks.hpp"

namespace test {

/// The ranks that can have a GPU each: 1 or 2.
inline int gpu_ranks() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess ? std::min(count, 2) : 0;
}

/// A rank's context, and arrays on its GPU.
struct GpuRank {
  explicit GpuRank(int device)
      : ctx({.seed = 1, .memory = sb::MiB(16), .threads = 1},
            {.device = device, .memory = sb::MiB(256)}) {}

  template <class T>
  std::span<T> upload(const std::vector<T>& values) {
    const std::span<T> copy = sb::detail::allocate<T>(arena, values.size());
    ctx.backend().copy(copy.data(), values.data(), copy.size_bytes());
    return copy;
  }

  template <class T>
  auto download(std::span<T> values) {
    std::vector<std::remove_const_t<T>> copy(values.size());
    ctx.backend().copy(copy.data(), values.data(), values.size_bytes());
    return copy;
  }

  sb::Context<sb::Cuda> ctx;
  gpu::DeviceArena arena{ctx.device_budget(), "a test's arrays"};
};

/// Runs `body` on so many ranks, which share GPUs if there are too few, and checks that none
/// throws.
inline void on_gpus(int size, sb::detail::FunctionRef<void(GpuRank&, const sb::Ranks&)> body) {
  const int gpus = gpu_ranks();
  const std::string failure = on_ranks(size, [&](const sb::Ranks& ranks) {
    GpuRank self(ranks.rank() % gpus);
    body(self, ranks);
  });
  CHECK(failure == nothing);
}

}  // namespace test

#define SKIP_WITHOUT_TWO_GPUS() SKIP_IF(test::gpu_ranks() < 2, "needs two GPUs")

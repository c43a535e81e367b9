#pragma once

#include <sagebrush/cuda/cuda.hpp>

#include "engine_on.hpp"

namespace cli {

/// A launcher may show each rank its own GPU alone, so the count wraps round.
inline int device_for(const GpuOptions& gpu) {
  int count = 0;
  const bool wraps = gpu.place != 0 && cudaGetDeviceCount(&count) == cudaSuccess && count != 0;
  return wraps ? static_cast<int>(gpu.device + gpu.place) % count : static_cast<int>(gpu.device);
}

template <class T>
class CudaEngine final : public EngineOn<sb::Cuda, T> {
 public:
  explicit CudaEngine(const EngineOptions& options)
      : EngineOn<sb::Cuda, T>(options, {.device = device_for(options.gpu),
                                        .memory = options.gpu.memory,
                                        .tf32 = options.gpu.tf32}) {}

  std::optional<sb::AnySampler> gpu_sampler(const sb::Graph& graph, const std::vector<int>& fanouts,
                                            bool replace) override {
    return sb::DeviceNeighborSampler(this->context(), graph, {fanouts, replace});
  }
};

}  // namespace cli

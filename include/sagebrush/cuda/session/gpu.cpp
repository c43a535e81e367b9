// Compiles Session's models for the CUDA backend.

#include <memory>
#include <vector>

#include "sagebrush/cuda/cuda.hpp"
#include "sagebrush/model/session/network_on.hpp"

namespace sagebrush::detail {
namespace {

/// A launcher may show each rank only its own GPU, so the count wraps round.
int device_for(const GpuOptions& options) {
  int count = 0;
  const bool wraps =
      options.local_rank != 0 && cudaGetDeviceCount(&count) == cudaSuccess && count != 0;
  return wraps ? static_cast<int>(options.device + options.local_rank) % count
               : static_cast<int>(options.device);
}

template <class T>
class NetworkOnGpu final : public NetworkOn<Cuda, T> {
 public:
  NetworkOnGpu(const ModelSpec& spec, const SessionOptions& options)
      : NetworkOn<Cuda, T>(spec, options,
                           {.device = device_for(options.gpu),
                            .memory = options.gpu.memory,
                            .tf32 = options.gpu.tf32}) {}

  AnySampler gpu_sampler(const Graph& graph, const std::vector<int>& fanouts,
                         bool replace) override {
    return DeviceNeighborSampler(this->context(), graph, {fanouts, replace});
  }
};

}  // namespace

std::unique_ptr<AnyNetwork> make_gpu_network(const ModelSpec& spec, const SessionOptions& options) {
  if (options.precision == Precision::bf16)
    return std::make_unique<NetworkOnGpu<bf16>>(spec, options);
  if (options.precision == Precision::fp16)
    return std::make_unique<NetworkOnGpu<fp16>>(spec, options);
  return std::make_unique<NetworkOnGpu<float>>(spec, options);
}

}  // namespace sagebrush::detail

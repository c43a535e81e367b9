#pragma once

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <array>
#include <memory>
#include <optional>

#include "sagebrush/cuda/detail/check.hpp"
#include "sagebrush/cuda/detail/device.hpp"

namespace sagebrush::detail::gpu {

/// Reads how busy the calling thread's GPU is. NVML comes with the driver and not with the toolkit,
/// so it is looked for at run time.
class UseMeter {
 public:
  explicit UseMeter(const char* library = "libnvidia-ml.so.1") {
    // NVML numbers the GPUs in its own way, and ignores CUDA_VISIBLE_DEVICES.
    std::array<char, 32> bus{};
    check(cudaDeviceGetPCIBusId(bus.data(), static_cast<int>(bus.size()), current_device()),
          "locating the GPU");
    library_.reset(::dlopen(library, RTLD_NOW | RTLD_LOCAL));
    started_ = library_ != nullptr && call("nvmlInit_v2");
    found_ = started_ && call("nvmlDeviceGetHandleByPciBusId_v2",
                              static_cast<const char*>(bus.data()), &device_);
  }
  UseMeter(const UseMeter&) = delete;
  UseMeter& operator=(const UseMeter&) = delete;
  ~UseMeter() {
    if (started_) call("nvmlShutdown");
  }

  /// The fraction of NVML's last period, from 1/6 to 1 second, in which any process's kernel ran.
  /// Nothing where NVML is absent or cannot tell. It does not wait for the device.
  std::optional<double> busy() const {
    Percentages use;
    if (!found_ || !call("nvmlDeviceGetUtilizationRates", device_, &use)) return std::nullopt;
    return use.kernels / 100.0;
  }

 private:
  struct Percentages {  // nvmlUtilization_t
    unsigned kernels = 0;
    unsigned memory = 0;
  };

  /// Whether the function exists and succeeds.
  template <class... Arguments>
  bool call(const char* name, Arguments... arguments) const {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(::dlsym(library_.get(), name));
    return function != nullptr && function(arguments...) == 0;
  }

  std::unique_ptr<void, int (*)(void*)> library_{nullptr, ::dlclose};
  void* device_ = nullptr;
  bool started_ = false;
  bool found_ = false;
};

}  // namespace sagebrush::detail::gpu

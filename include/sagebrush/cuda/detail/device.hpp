#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <string>

#include "sagebrush/core/error.hpp"
#include "sagebrush/cuda/detail/check.hpp"

namespace sagebrush::detail::gpu {

struct Device {
  int index = 0;
  std::string name{};
  int architecture = 0;  ///< 80 for sm_80.
};

/// Makes GPU `index` the calling thread's; every thread starts with GPU 0. Call it before anything
/// else, so that a machine with no driver or no card is told so.
inline Device open_device(int index = 0) {
  constexpr const char* place = "opening the GPU";
  int count = 0;
  check(cudaGetDeviceCount(&count), place);
  if (index < 0 || index >= count) {
    fail(place, ": there is no GPU ", index, "; choose one from 0 to ", count - 1);
  }
  check(cudaSetDevice(index), place);
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), place);
  return {index, properties.name, (10 * properties.major) + properties.minor};
}

inline int current_device() {
  int index = 0;
  check(cudaGetDevice(&index), "finding the current GPU");
  return index;
}

/// Makes a GPU the calling thread's, for a scope. Any failure shows in the calls within it.
class OnDevice {
 public:
  explicit OnDevice(int index) noexcept {
    if (cudaGetDevice(&before_) == cudaSuccess && before_ != index)
      changed_ = cudaSetDevice(index) == cudaSuccess;
  }
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice() {
    if (changed_) cudaSetDevice(before_);
  }

 private:
  int before_ = 0;
  bool changed_ = false;
};

/// Of the calling thread's GPU.
inline int device_attribute(cudaDeviceAttr attribute) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, attribute, current_device()), "querying the GPU");
  return value;
}

/// The bytes that no process is using on the calling thread's GPU.
inline std::size_t free_device_memory() {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "querying the GPU's memory");
  return free;
}

inline std::size_t total_device_memory() {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "querying the GPU's memory");
  return total;
}

}  // namespace sagebrush::detail::gpu

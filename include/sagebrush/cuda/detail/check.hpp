#pragma once

#include <cuda_runtime_api.h>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/error.hpp"

namespace sagebrush::detail::gpu {

inline const char* advice_for(cudaError_t status) {
  switch (status) {
    case cudaErrorInsufficientDriver:
    case cudaErrorStubLibrary:
      return "there is no NVIDIA driver, or it is too old for this build; install one for the "
             "build's version of CUDA (in a container, pass --gpus all), or use the CPU backend";
    case cudaErrorSystemDriverMismatch:
      return "the NVIDIA driver's library and kernel module differ in version; reboot, or "
             "reinstall the driver";
    case cudaErrorNoDevice:
      return "the NVIDIA driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES, or use "
             "the CPU backend";
    case cudaErrorDevicesUnavailable:
      return "another process holds the GPU exclusively; wait for it, or choose another GPU";
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorUnsupportedPtxVersion:
      return "this build has no code that the GPU can run; add the GPU's architecture to "
             "CMAKE_CUDA_ARCHITECTURES, or to SAGEBRUSH_CUDA_ARCHITECTURES if that is set";
    case cudaErrorMemoryAllocation:
      return "the GPU is out of memory; stop its other processes, or lower the batch size";
    case cudaErrorIllegalAddress:
    case cudaErrorMisalignedAddress:
    case cudaErrorLaunchFailure:
      return "an earlier kernel crashed, and this process cannot use the GPU again; run it under "
             "compute-sanitizer to find which";
    default: return cudaGetErrorString(status);
  }
}

/// The runtime also keeps an error that it has returned, and the next launch would be blamed.
inline void forget_last_error() { static_cast<void>(cudaGetLastError()); }

[[noreturn, gnu::cold, gnu::noinline]] inline void fail_call(cudaError_t status,
                                                             const char* place) {
  forget_last_error();
  const auto message = text(place, ": ", advice_for(status), " (", cudaGetErrorName(status), ")");
  if (status == cudaErrorMemoryAllocation) throw BudgetError(message);
  throw Error(message);
}

/// Throws unless a runtime call succeeded: BudgetError if memory ran out, and otherwise Error.
inline void check(cudaError_t status, const char* place) {
  if (status != cudaSuccess) fail_call(status, place);
}

}  // namespace sagebrush::detail::gpu

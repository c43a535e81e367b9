#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include "sagebrush/core/error.hpp"
#include "sagebrush/cuda/detail/check.hpp"

namespace sagebrush::detail::gpu {

/// The driver's calls for virtual memory, which the runtime lacks.
struct Driver {
  static constexpr const char* place = "mapping the GPU's memory";

  /// Found through the runtime, so that a program starts on a machine with no driver.
  template <class Function>
  static Function* find(const char* name) {
    void* function = nullptr;
#if CUDART_VERSION >= 13000
    gpu::check(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault), place);
#else
    gpu::check(cudaGetDriverEntryPoint(name, &function, cudaEnableDefault), place);
#endif
    if (function == nullptr) fail(place, ": the NVIDIA driver has no ", name, "; update it");
    return reinterpret_cast<Function*>(function);
  }

  static void check(CUresult status) {
    if (status == CUDA_ERROR_NOT_SUPPORTED) {
      fail(place, ": this GPU has no virtual memory management; on a virtual GPU, have unified ",
           "memory enabled for it");
    }
    gpu::check(static_cast<cudaError_t>(status), place);  // The two number their errors alike.
  }

  template <class Function>
  struct Entry {
    explicit Entry(const char* name) : function(find<Function>(name)) {}
    operator Function*() const { return function; }
    Function* function;
  };

  Entry<decltype(cuMemGetAllocationGranularity)> granularity_of{"cuMemGetAllocationGranularity"};
  Entry<decltype(cuMemAddressReserve)> reserve{"cuMemAddressReserve"};
  Entry<decltype(cuMemAddressFree)> free{"cuMemAddressFree"};
  Entry<decltype(cuMemCreate)> create{"cuMemCreate"};
  Entry<decltype(cuMemRelease)> let_go{"cuMemRelease"};
  Entry<decltype(cuMemMap)> map{"cuMemMap"};
  Entry<decltype(cuMemUnmap)> unmap{"cuMemUnmap"};
  Entry<decltype(cuMemSetAccess)> set_access{"cuMemSetAccess"};
  Entry<decltype(cuMemExportToShareableHandle)> export_handle{"cuMemExportToShareableHandle"};
  Entry<decltype(cuMemImportFromShareableHandle)> import_handle{"cuMemImportFromShareableHandle"};
};

}  // namespace sagebrush::detail::gpu

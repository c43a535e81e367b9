#pragma once

#include <sagebrush/cuda/kernels/launch.cuh>

namespace probes {

/// The block's `LaunchGrid::shared_bytes`, aligned to 16.
template <class T>
__device__ T* dynamic_shared() {
#ifdef __CUDACC__
  extern __shared__ __align__(16) unsigned char shared_bytes[];
  return reinterpret_cast<T*>(shared_bytes);
#else
  return static_cast<T*>(emulator::dynamic_shared());
#endif
}

}  // namespace probes

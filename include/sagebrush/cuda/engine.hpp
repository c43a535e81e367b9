#pragma once

#include <cstddef>

namespace sagebrush {

/// The options of the Cuda backend.
struct CudaOptions {
  int device = 0;  ///< Contexts on different GPUs need a thread each.
  /// The budget on the GPU, in bytes. 0: nine tenths of what is free there.
  std::size_t memory = 0;
  /// Lets products of floats use tensor cores, which round their inputs to 10 bits of mantissa.
  bool tf32 = false;
};

}  // namespace sagebrush

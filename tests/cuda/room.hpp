#pragma once

#include <cstddef>
#include <sagebrush/cuda/cuda.hpp>

namespace test {

/// A budget on the GPU that leaves `bytes` free, beside what the backend takes on this card.
inline sagebrush::CudaOptions room_for(std::size_t bytes) {
  return {.memory = sagebrush::detail::gpu::Blas::workspace_bytes(bytes) + bytes};
}

}  // namespace test

#pragma once

#include <thrust/execution_policy.h>
#include <thrust/system_error.h>

#include <cstddef>

#include "sagebrush/cuda/detail/arena.hpp"
#include "sagebrush/cuda/detail/check.hpp"
#include "sagebrush/cuda/detail/stream.hpp"

namespace sagebrush::detail::gpu {

struct ThrustScratch {
  using value_type = char;

  char* allocate(std::size_t bytes) const {
    return reinterpret_cast<char*>(arena->allocate(bytes));
  }
  void deallocate(char* /*memory*/, std::size_t /*bytes*/) const {}

  DeviceArena* arena;
};

/// Returns `body(policy)`, where Thrust's algorithms take `policy` to run on `stream`. Their
/// temporary storage stays in `scratch`, which must serve the same stream, until its next reset.
///
/// `body` runs on the host and calls only Thrust. An algorithm whose result depends on the data,
/// such as `unique` or `reduce`, waits for the device: return that result, for the emulator counts
/// a wait only when `body` returns something.
template <class Body>
auto with_thrust(const char* name, const Stream& stream, DeviceArena& scratch, const Body& body) {
  ThrustScratch allocator{&scratch};
  try {
#ifdef __CUDACC__
    return body(thrust::cuda::par_nosync(allocator).on(stream.get()));
#else
    return emulator::call_library(name, stream.get(),
                                  [&] { return body(emulator::ThrustPolicy(allocator)); });
#endif
  } catch (const thrust::system_error& error) {
    fail_call(static_cast<cudaError_t>(error.code().value()), name);
  }
}

}  // namespace sagebrush::detail::gpu

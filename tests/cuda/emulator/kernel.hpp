#pragma once

// What code that is compiled for the device calls in the emulator.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <type_traits>

#include "sagebrush/core/detail/function_ref.hpp"

namespace emulator {

/// Where the running thread is.
struct Position {
  uint3 thread{};
  uint3 block{};
  dim3 threads{};
  dim3 blocks{};
  unsigned lane = 0;
};

extern Position position;

/// What goes between `<<<` and `>>>`.
struct Configuration {
  dim3 blocks;
  dim3 threads;
  std::size_t shared_bytes = 0;
  cudaStream_t stream = nullptr;
};

/// Queues a kernel, or leaves an error for cudaGetLastError. Each thread passes `call` a copy of
/// `closure`, which is made now.
void launch_bytes(const char* name, const void* kernel, const Configuration& configuration,
                  void (*call)(const void*), std::span<const std::byte> closure);

/// For record_launches(): a launch, and then each of its arguments.
void record_launch(const char* name, const Configuration& configuration);
void record_bytes(std::span<const std::byte> bytes);

/// One at a time, since GCC 12 clears the wrong bytes of members that follow a large array.
template <class T>
void record_argument(T argument) {
#if __has_builtin(__builtin_clear_padding)  // Only GCC builds the emulator, but Clang lints it.
  __builtin_clear_padding(&argument);
#endif
  record_bytes(std::as_bytes(std::span(&argument, 1)));
}

template <class... Parameters>
void launch(const char* name, void (*kernel)(Parameters...), const Configuration& configuration,
            std::type_identity_t<Parameters>... arguments) {
  record_launch(name, configuration);
  record_argument(kernel);
  (record_argument(arguments), ...);
  const auto closure = [=] { kernel(arguments...); };
  launch_bytes(
      name, reinterpret_cast<const void*>(kernel), configuration,
      [](const void* copy) { (*static_cast<decltype(closure)*>(copy))(); },
      std::as_bytes(std::span(&closure, 1)));
}

void run_library(const char* name, cudaStream_t stream, bool waits,
                 sagebrush::detail::FunctionRef<void()> body);

/// Runs host code as one operation on `stream`, with device memory open to it. To return a result
/// is to wait for the device.
template <class Body>
auto call_library(const char* name, cudaStream_t stream, const Body& body) {
  if constexpr (std::is_void_v<decltype(body())>) {
    run_library(name, stream, false, body);
  } else {
    std::optional<decltype(body())> result;
    run_library(name, stream, true, [&] { result.emplace(body()); });
    return *result;  // NOLINT(bugprone-unchecked-optional-access): it has run
  }
}

/// For a library's call that issues more than one.
void count_more_launches(std::size_t launches);

void* dynamic_shared();

/// Waits for the block's other threads that have not exited. `line` tells barriers apart.
struct Votes {
  int yes = 0;
  int no = 0;
};
Votes sync_block(int line, bool vote);

enum class Collective : std::uint8_t { sync, shuffle, ballot, match };

/// Waits for the lanes in `mask` that have not exited. A shuffle gives the `value` of lane
/// `source`, or poison if that lane is absent. A ballot gives the lanes whose value is not zero,
/// and a match those whose value is the caller's.
std::uint64_t sync_lanes(Collective collective, unsigned mask, std::uint64_t value = 0,
                         unsigned source = 0);

/// Tells the race checker that the calling thread's accesses are atomic, or no longer are.
void set_atomic(bool atomic);

[[noreturn]] void trap(const char* reason);

}  // namespace emulator

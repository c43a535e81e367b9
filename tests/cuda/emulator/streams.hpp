#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>

namespace emulator {

inline constexpr std::size_t most_streams = 64;

/// A point in time, as the number of each stream's operations that must come before it.
using Clock = std::array<std::uint32_t, most_streams>;

/// Queues device work. `name` is for messages, and must outlive it.
void enqueue(cudaStream_t stream, const char* name, std::function<void()> work);

/// The device that was current when `stream` was created.
std::size_t device_of(cudaStream_t stream);

/// The end of the work queued so far.
Clock clock_of(cudaStream_t stream);
/// Holds back later work until `clock`.
void hold_until(cudaStream_t stream, const Clock& clock);

/// Runs the work that the host would wait for, and no more. Each counts as a host wait.
void wait_for_stream(cudaStream_t stream);
void wait_for_device(std::size_t device);

}  // namespace emulator

#pragma once

// What every emulated call shares: one lock, the machine, the counts, and the ways to fail.

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <mutex>
#include <string>

#include "cuda/emulator/control.hpp"
#include "cuda/emulator/race_checker.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/core/error.hpp"

namespace emulator {

using sagebrush::detail::FunctionRef;

/// Guards all of the emulator's state. Device work runs under it, on whichever thread needs it
/// done.
inline std::recursive_mutex device_lock;
inline Machine machine;
inline Mode current_mode = Mode::address;

/// Adds itself to a total when its thread ends.
struct ThreadCounts : Counts {
  ThreadCounts() = default;
  ThreadCounts(const ThreadCounts&) = delete;
  ThreadCounts& operator=(const ThreadCounts&) = delete;
  ~ThreadCounts();
};
inline thread_local ThreadCounts thread_counts;

inline constexpr std::size_t most_devices = 2;
inline thread_local std::size_t thread_device = 0;
/// Whether each device has enabled access to the other.
inline std::array<bool, most_devices> peer_enabled{};

/// The name of the device work in progress, if any.
inline const char* running = nullptr;

/// Runs a call of the CUDA runtime under the lock, and keeps its error for cudaGetLastError.
cudaError_t runtime_call(FunctionRef<cudaError_t()> body);

[[noreturn]] void stop(const std::string& reason);

/// Ends the process, for what a card would punish with a crash, a hang or a wrong result.
template <class... Parts>
[[noreturn]] void fault(const Parts&... parts) {
  race::trace = race::Trace::off;
  stop(sagebrush::detail::text(parts...));
}

/// They are modelled on an A100. Whatever takes an ordinal checks it here.
inline bool is_device(int ordinal) { return ordinal >= 0 && ordinal < machine.devices; }

}  // namespace emulator

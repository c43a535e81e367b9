#pragma once

// Finds two accesses to one byte, one of them a write, that no barrier, stream or event orders. It
// also finds reads of what was never written, and kernels that touch memory which is not theirs.

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "cuda/emulator/streams.hpp"

namespace emulator::race {

/// What the calling host thread is running. A library's code may use the host's memory too.
enum class Trace : std::uint8_t { off, kernel, library };
inline thread_local Trace trace = Trace::off;

class Tracing {
 public:
  explicit Tracing(Trace wanted) : before_(std::exchange(trace, wanted)) {}
  Tracing(const Tracing&) = delete;
  Tracing& operator=(const Tracing&) = delete;
  ~Tracing() { trace = before_; }

 private:
  Trace before_;
};

/// The size of the history that it keeps for each byte.
inline constexpr std::size_t shadow_scale = 24;

/// A copy is a read that may take in bytes which were never written.
enum class Use : std::uint8_t { read, copy, write };

/// An access by the running operation, which may be to any memory. Does nothing in the other mode.
void record(const void* address, std::size_t bytes, Use use);

/// An access by the running thread of a kernel.
void record_in_kernel(const void* address, std::size_t bytes, Use use);

// What orders accesses.
void begin_operation(std::size_t stream, const Clock& after);
void end_operation();
void set_parameters(std::span<const std::byte> parameters);
void begin_block();
void set_thread(unsigned thread);
void sync_block();
void sync_lanes(unsigned first_thread, unsigned mask);

}  // namespace emulator::race

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace emulator {

enum class Space : std::uint8_t { device, pinned, registered, managed };

/// Fills new memory. As a float of any width it is NaN, and as an index it is far out of bounds.
inline constexpr std::byte poison{0xFF};
/// Only this much of an allocation is poisoned, so that a sparse one of many GiB is cheap.
inline constexpr std::size_t most_poisoned = std::size_t{64} << 20U;

struct Allocation {
  std::span<std::byte> bytes;
  Space space;
  std::size_t device = 0;         ///< The one that was current.
  std::size_t foreign_bytes = 0;  ///< Those that another device holds.
  std::span<std::byte> shadow{};  ///< The race checker's, mapped on first use.
};

/// The live allocation that holds `address`, if any.
Allocation* allocation_at(const void* address);

/// Whether one live allocation holds all of these bytes.
bool is_allocated(const void* address, std::size_t bytes);

/// Whether `address` is of the kind that the runtime hands out, even if out of bounds or freed.
bool is_runtime_address(const void* address);

// For virtual memory: addresses alone, and an allocation at their start that grows.
std::byte* reserve_device_addresses(std::size_t bytes);
std::size_t free_device_bytes();
void extend_device_allocation(std::byte* start, std::size_t bytes);
/// Starts one whose bytes and shadow the caller has mapped.
void adopt_device_allocation(const Allocation& allocation);
void drop_device_allocation(std::byte* start);

/// Device memory faults when touched, except what is opened while one of these lives. They nest.
class DeviceAccess {
 public:
  DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
  ~DeviceAccess();

  /// Opens what the device's kernels may touch, and closes the rest.
  static void as_kernel_of(std::size_t device);
  /// Opens the memory around `address` too.
  static void also(const void* address);
};

}  // namespace emulator

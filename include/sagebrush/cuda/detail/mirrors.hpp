#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

namespace sagebrush::detail::gpu {

/// The copies of host arrays that a loader has made on the GPU ahead of time. Thread-safe.
///
/// Whoever adds one makes the backend's stream wait for the copy first. After removing it, they
/// record an event on that stream, and keep the device's side unchanged until it is reached.
class Mirrors {
 public:
  /// From now on, kernels find any part of `host` at the same offset from `device`. The host's side
  /// must not change meanwhile.
  void add(std::span<const std::byte> host, const void* device) {
    if (host.empty()) return;
    const std::scoped_lock lock(mutex_);
    copies_.push_back({host, static_cast<const std::byte*>(device)});
  }

  /// Withdraws the copies of arrays that start at `host`, if there are any.
  void remove(const void* host) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(copies_, [host](const Copy& copy) { return copy.host.data() == host; });
  }

  /// Null unless one copy holds all of these bytes.
  const void* find(const void* host, std::size_t bytes) const {
    const std::scoped_lock lock(mutex_);
    for (const Copy& copy : copies_) {
      const std::size_t offset = reinterpret_cast<std::uintptr_t>(host) -
                                 reinterpret_cast<std::uintptr_t>(copy.host.data());
      if (offset < copy.host.size() && bytes <= copy.host.size() - offset) {
        return copy.device + offset;
      }
    }
    return nullptr;
  }

 private:
  struct Copy {
    std::span<const std::byte> host;
    const std::byte* device;
  };

  mutable std::mutex mutex_;
  std::vector<Copy> copies_;
};

}  // namespace sagebrush::detail::gpu

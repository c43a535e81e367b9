#pragma once

#include <cstddef>
#include <cstring>

#include "sagebrush/core/detail/arena.hpp"

namespace sagebrush::detail {

/// The memory half of a backend that computes on the host.
struct HostMemory {
  using Arena = detail::Arena;

  static void copy(void* to, const void* from, std::size_t bytes) {
    if (bytes != 0) std::memcpy(to, from, bytes);
  }

  static void move(void* to, const void* from, std::size_t bytes) {
    if (bytes != 0) std::memmove(to, from, bytes);
  }

  static void zero(void* to, std::size_t bytes) {
    if (bytes != 0) std::memset(to, 0, bytes);
  }
};

}  // namespace sagebrush::detail

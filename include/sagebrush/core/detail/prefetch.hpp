#pragma once

#include <algorithm>
#include <cstddef>

namespace sagebrush::detail {

/// Hints that `address` will be read soon.
inline void prefetch(const void* address) {
  __builtin_prefetch(address);
  // GCC takes a function that only prefetches for one without effects, and deletes calls to it.
  asm volatile("");
}

/// The same for a row. Past its first lines, the processor's own prefetcher takes over.
inline void prefetch_row(const std::byte* row, std::size_t bytes) {
  constexpr std::size_t line = 64;
  bytes = std::min(bytes, 16 * line);
  for (std::size_t at = 0; at < bytes; at += line) prefetch(row + at);
  prefetch(row + bytes - 1);
}

}  // namespace sagebrush::detail

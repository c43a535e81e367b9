#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "sagebrush/core/random.hpp"

namespace sagebrush::detail {

/// Fills `out` with distinct numbers of `[first, first + count)`, every subset equally likely.
/// `out` is shorter than `count`.
inline void choose_subset(RandomKey key, std::uint64_t first, std::uint64_t count,
                          std::span<std::uint64_t> out) {
  const std::uint64_t wanted = out.size();
  if (wanted / 8 <= count / wanted) {
    // Floyd's algorithm: one draw for each number, however large `count` is.
    for (std::uint64_t i = 0; i < wanted; ++i) {
      const std::uint64_t newest = count - wanted + i;
      const std::uint64_t draw = first + key.below(i, newest + 1);
      bool taken = false;
      for (std::uint64_t j = 0; j < i; ++j) taken |= out[j] == draw;
      out[i] = taken ? first + newest : draw;
    }
    return;
  }
  // Floyd's search is quadratic, so a large share takes one pass instead (Knuth's Algorithm S).
  for (std::uint64_t i = 0, chosen = 0; chosen < wanted; ++i) {
    out[chosen] = first + i;
    chosen += static_cast<std::uint64_t>(key.below(i, count - i) < wanted - chosen);
  }
}

}  // namespace sagebrush::detail

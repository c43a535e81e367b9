#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "sagebrush/core/random.hpp"

namespace sagebrush::detail {

/// The number at `place` in a random order of `[0, count)`, with no table: a Feistel network,
/// applied again until it lands in range.
constexpr std::uint64_t permuted(RandomKey key, std::uint64_t place, std::uint64_t count) {
  // Narrower halves mix too slowly.
  const std::uint64_t half = std::max<std::uint64_t>((std::bit_width(count - 1) + 1U) / 2, 3);
  const std::uint64_t mask = (std::uint64_t{1} << half) - 1;
  do {
    for (std::uint64_t round = 0; round < 8; ++round) {
      const std::uint64_t low = place & mask;
      place = (low << half) | (((place >> half) ^ key.bits((low << 3U) | round)) & mask);
    }
  } while (place >= count);
  return place;
}

}  // namespace sagebrush::detail

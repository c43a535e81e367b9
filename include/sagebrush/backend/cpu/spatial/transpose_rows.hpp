#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "sagebrush/backend/cpu/executor.hpp"
#include "sagebrush/backend/cpu/spatial/floats.hpp"
#include "sagebrush/backend/cpu/transpose.hpp"

namespace sagebrush::detail::cpu {

/// Turns each row from `[positions, channels]` to `[channels, positions]`, a tile at a time.
[[gnu::noinline]] inline void transpose_rows(Executor& executor, const FloatReader& x,
                                             const FloatWriter& out) {
  constexpr std::size_t side = 32;
  const std::size_t positions = x.layout().positions();
  const std::size_t channels = x.layout().channels;
  const std::size_t down = ceil_div(positions, side);
  const std::size_t across = ceil_div(channels, side);
  const auto tiles = [&](std::size_t first, std::size_t end) {
    std::array<float, side * side> tile;    // NOLINT(*-member-init): filled below
    std::array<float, side * side> turned;  // NOLINT(*-member-init): filled below
    for (std::size_t i = first; i < end; ++i) {
      const std::size_t row = i / (down * across) * positions * channels;
      const std::size_t p = i / across % down * side;
      const std::size_t c = i % across * side;
      const std::size_t height = std::min(side, positions - p);
      const std::size_t width = std::min(side, channels - c);
      // A tile of whole lines moves as one.
      const std::size_t read = across == 1 ? height : 1;
      for (std::size_t j = 0; j < height; j += read) {
        x.copy(row + ((p + j) * channels) + c, read * width, &tile[j * width]);
      }
      transpose(tile.data(), width, height, width, turned.data(), height);
      const std::size_t written = down == 1 ? width : 1;
      for (std::size_t j = 0; j < width; j += written) {
        out.write(&turned[j * height], row + ((c + j) * positions) + p, written * height);
      }
    }
  };
  executor.for_ranges(x.layout().rows * down * across, side * side, tiles);
}

}  // namespace sagebrush::detail::cpu

#pragma once

// What the dense and the sparse weight gradients share.

#include <algorithm>
#include <cstddef>
#include <span>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/backend/cpu/precision.hpp"
#include "sagebrush/core/bytes.hpp"

namespace sagebrush::detail::cpu {

/// Floats. Sizes that decide an order of summation are padded to it on every instruction set.
inline constexpr std::size_t widest_vector = 16;

/// A cut of rows into slabs, each of which is summed into a partial result of its own.
struct Slabs {
  static constexpr std::size_t most = 128;
  static constexpr std::size_t most_bytes = MiB(8);  ///< Of all partials, unless one is larger.

  Slabs() = default;
  Slabs(std::size_t all_rows, std::size_t chunk_rows, std::size_t partial_size) {
    const std::size_t room = most_bytes / (partial_size * sizeof(float));
    const std::size_t chunks =
        ceil_div(ceil_div(all_rows, chunk_rows), std::clamp<std::size_t>(room, 1, most));
    rows = chunk_rows * std::max<std::size_t>(chunks, 4);
    count = ceil_div(all_rows, rows);
  }

  std::size_t rows = 0;
  std::size_t count = 0;
};

/// With the terms' input channels side by side, calls `body(term, its first channel, that channel's
/// place, count)` for those in `[first, end)`.
template <class T, class Body>
void for_channels(std::span<const kernel::Term<T>> terms, std::size_t first, std::size_t end,
                  Body body) {
  std::size_t base = 0;
  for (const auto& term : terms) {
    const std::size_t from = std::max(first, base);
    const std::size_t to = std::min(end, base + term.input.layout.channels);
    if (from < to) body(term, from - base, from, to - from);
    base += term.input.layout.channels;
  }
}

struct GradientChunk {
  std::size_t row;
  std::size_t rows;
  std::size_t column;
  std::size_t columns;
};

/// See GradientPack.
template <class T>
void pack_gradient(
    const Microkernels& micro, Rows<const T> dy, kernel::Gate<T> gate,
    // NOLINTNEXTLINE(readability-non-const-parameter): the microkernel writes to both
    const GradientChunk& chunk, float* packed, float* sums) {
  const std::size_t at = (chunk.row * dy.width) + chunk.column;
  const GradientPack<T> pack{
      .gradient = dy.data + at,
      .gate = {gate.output == nullptr ? nullptr : gate.output + at, gate.scale},
      .stride = dy.width,
      .rows = chunk.rows,
      .columns = chunk.columns,
      .packed = packed,
      .sums = sums};
  if constexpr (is_float<T>) {
    micro.pack_gradient(pack);
  } else {
    half_kernels<T>(micro).pack_gradient(pack, micro);
  }
}

}  // namespace sagebrush::detail::cpu

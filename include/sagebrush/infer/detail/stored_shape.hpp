#pragma once

// From a tensor's channels-last rows to rows as a store keeps them.

#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/core/layout.hpp"
#include "sagebrush/core/shape.hpp"

namespace sagebrush::detail {

/// The stored shape of a tensor's row: its channels, then as many spatial axes as the input had.
inline Extents stored_shape(const Layout& row, std::size_t input_rank) {
  if (row.positions() == 1) return {row.channels};
  if (input_rank > 3 || row.grid.depth > 1)
    return {row.channels, row.grid.depth, row.grid.height, row.grid.width};
  if (input_rank > 2 || row.grid.height > 1) return {row.channels, row.grid.height, row.grid.width};
  return {row.channels, row.grid.width};
}

template <class T, class U>
void to_channels_first(const Layout& row, std::span<const T> values, std::vector<U>& out) {
  out.resize(values.size());
  const std::size_t positions = row.positions();
  for (std::size_t p = 0; p < positions; ++p) {
    for (std::size_t c = 0; c < row.channels; ++c)
      out[(c * positions) + p] = static_cast<U>(values[(p * row.channels) + c]);
  }
}

}  // namespace sagebrush::detail

#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <type_traits>

#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/rows.hpp"

namespace sagebrush {

/// The spatial axes of a row. A vector has one position, a signal a width, an image a height too.
struct Grid {
  std::size_t depth = 1;
  std::size_t height = 1;
  std::size_t width = 1;

  constexpr bool operator==(const Grid&) const = default;
};

/// The shape of a tensor. Compute is channels-last, `[rows, positions, channels]`, so that a 1x1
/// convolution is one matrix product and a vector is the case of one position.
struct Layout {
  std::size_t rows = 0;
  std::size_t channels = 0;
  Grid grid{};

  /// The layout of `rows` stored rows of shape `[channels, ...]`. Axes beyond three spatial ones
  /// fold into the depth.
  static constexpr Layout of(std::size_t rows, std::span<const std::size_t> row_shape) {
    Layout layout{.rows = rows, .channels = row_shape.empty() ? 1 : row_shape[0]};
    for (std::size_t axis = 1; axis < row_shape.size(); ++axis) {
      layout.grid = {layout.grid.depth * layout.grid.height, layout.grid.width, row_shape[axis]};
    }
    return layout;
  }

  constexpr std::size_t positions() const { return grid.depth * grid.height * grid.width; }
  constexpr std::size_t row_size() const { return detail::saturating_mul(positions(), channels); }
  constexpr std::size_t size() const { return detail::saturating_mul(rows, row_size()); }

  constexpr Layout with_rows(std::size_t count) const { return {count, channels, grid}; }
  constexpr Layout with_channels(std::size_t count) const { return {rows, count, grid}; }

  constexpr bool operator==(const Layout&) const = default;
};

/// A view of a channels-last tensor in a backend's memory.
template <class T>
struct TensorView {
  T* data = nullptr;
  Layout layout{};

  std::span<T> flat() const { return {data, layout.size()}; }

  /// One row per node: `[rows, positions * channels]`.
  Rows<T> by_node() const { return {data, layout.rows, layout.row_size()}; }

  /// One row per position: `[rows * positions, channels]`.
  Rows<T> by_position() const { return {data, layout.rows * layout.positions(), layout.channels}; }

  operator TensorView<const T>() const
    requires(!std::is_const_v<T>)
  {
    return {data, layout};
  }
};

namespace detail {

/// Such as "[64 rows, 16x16 positions, 8 channels]".
SAGEBRUSH_OUT_OF_LINE std::string layout_text(const Layout& layout) {
  std::string out = text("[", layout.rows, " rows, ");
  const auto [depth, height, width] = layout.grid;
  if (depth != 1) out += text(depth, "x");
  if (depth * height != 1) out += text(height, "x");
  if (layout.positions() != 1) out += text(width, " positions, ");
  return out + text(layout.channels, " channels]");
}

}  // namespace detail
}  // namespace sagebrush

#pragma once

#include <algorithm>
#include <cstddef>

#include "sagebrush/backend/cpu/spatial/microkernels.hpp"
#include "sagebrush/backend/cpu/spatial/window_walk.hpp"

namespace sagebrush::detail::cpu {

/// Some anchors: the same part of the grid in each of a few nodes. Its planes count on through its
/// nodes.
struct Box {
  std::size_t node = 0;
  std::size_t nodes = 0;
  Triple first{};
  Triple size{};

  std::size_t planes() const { return nodes * size[0]; }
};

/// How a walk is cut into boxes. The number of nodes has no say in it, so that a node's result is
/// the same in any batch. Sizes of memory are in floats.
///
/// With Winograd's algorithm, which runs along the height alone, four lines of anchors form a band.
/// A box then has six layers, each with one line for each band, and each a convolution of its own
/// over the other two axes. Without, a band is one line, and there is one layer.
class Tiling {
 public:
  /// `room` is the scratch memory that the convolution may count on.
  Tiling(const WindowWalk& walk, std::size_t lanes, std::size_t room)
      : depth(walk.taps * walk.source.channels),
        columns(round_up(walk.target.channels, lanes)),
        size(walk.anchors()),
        walk_(walk) {
    if (suits_winograd(room)) {
      band = Winograd::outputs;
      layers = Winograd::products;
      depth /= Winograd::taps;
      size[1] = round_up(size[1], band);
    }
    // Half the room serves 16 threads. Up to 4 MiB of weights, a box then fits in half an L2 cache.
    const std::size_t floats = room / 32;
    do {
      measure();
    } while ((anchors > most_anchors || patch + product > floats) && halve());
    for (std::size_t a = 0; a < 3; ++a) counts[a] = ceil_div(walk.axes[a].anchors(), size[a]);
    if (volume(counts) > 1) return;
    nodes = std::max<std::size_t>(std::min(most_anchors / anchors, floats / (patch + product)), 1);
    measure();
  }

  bool winograd() const { return layers > 1; }
  std::size_t boxes() const { return ceil_div(walk_.source.rows, nodes) * volume(counts); }

  Box box(std::size_t index) const {
    const std::size_t node = index / volume(counts) * nodes;
    Box box{node, std::min(nodes, walk_.source.rows - node),
            unravel(index % volume(counts), counts)};
    for (std::size_t a = 0; a < 3; ++a) {
      box.first[a] *= size[a];
      box.size[a] = std::min(size[a], walk_.axes[a].anchors() - box.first[a]);
    }
    return box;
  }

  /// The row of a product at which a line of a box's anchors starts.
  std::size_t row_of(std::size_t plane, std::size_t line) const {
    const std::size_t lines = (plane * size[1]) + line;
    return (winograd() ? lines / Winograd::outputs : lines) * size[2];
  }

  /// Where in the product the layer starts that holds that line, when it is not transformed.
  std::size_t layer_of(std::size_t line) const {
    return winograd() ? line % Winograd::outputs * product_layer : 0;
  }

  /// The multiplications in a whole box.
  std::size_t products() const { return layers * anchors * depth * columns; }

  /// Enough boxes to dwarf the cost of a task's first, which nothing prefetches.
  std::size_t task_boxes() const {
    return ceil_div(1U << 22U, products() + (16 * (patch + (product * volume(walk_.phases())))));
  }

  std::size_t band = 1;
  std::size_t layers = 1;

  // A layer's product is [anchors, depth] * [depth, columns].
  std::size_t anchors = 0;
  std::size_t depth;
  std::size_t columns;

  std::size_t nodes = 1;  ///< Above 1 only if a box spans the grid.
  Triple size;            ///< A whole box's.
  Triple counts{};        ///< Of boxes in a node.

  std::size_t patch_line = 0;
  std::size_t patch_plane = 0;
  std::size_t patch_layer = 0;
  std::size_t patch = 0;
  std::size_t product_line = 0;
  std::size_t product_layer = 0;
  std::size_t product = 0;

 private:
  static constexpr std::size_t most_anchors = 256;
  static constexpr std::size_t cache_line = 16;

  /// The transforms must be repaid, a band not mostly empty, and the doubled weights must fit.
  bool suits_winograd(std::size_t room) const {
    const WalkAxis& high = walk_.axes[1];
    const bool steps_by_one = std::all_of(walk_.axes.begin(), walk_.axes.end(),
                                          [](const WalkAxis& axis) { return axis.stride == 1; });
    return steps_by_one && high.taps == Winograd::taps && high.target > 2 && depth >= 64 &&
           2 * depth * round_up(columns, 16) <= room / 4 * 3;
  }

  void measure() {
    const auto& [deep, high, wide] = walk_.axes;
    // A vast stride could overflow the first sizes tried, which must still count as too large.
    const auto times = [](std::size_t a, std::size_t b) {
      return std::min(saturating_mul(a, b), std::size_t{1} << 48U);
    };
    anchors = nodes * volume(size) / band;
    patch_line =
        round_up(times(wide.span(size[2]), walk_.source.channels), winograd() ? cache_line : 1);
    patch_plane = times(winograd() ? size[1] / band : high.span(size[1]), patch_line);
    patch_layer = round_up(times(nodes * deep.span(size[0]), patch_plane), cache_line);
    patch = layers * patch_layer;
    product_line = round_up(size[2] * columns, cache_line);
    product_layer = round_up(anchors * columns, cache_line);
    product = layers * product_layer;
  }

  /// Halves the longest side, but keeps lines long, as they copy faster. False if none is left.
  bool halve() {
    const std::size_t bands = size[1] / band;
    if (size[2] > 1 && (size[2] > 8 * std::max(size[0], bands) || size[0] * bands == 1)) {
      size[2] = ceil_div(size[2], 2);
    } else if (size[0] > 1 && (size[0] >= size[1] || bands == 1)) {
      size[0] = ceil_div(size[0], 2);
    } else if (bands > 1) {
      size[1] = ceil_div(bands, 2) * band;
    } else {
      return false;
    }
    return true;
  }

  const WindowWalk& walk_;
};

}  // namespace sagebrush::detail::cpu

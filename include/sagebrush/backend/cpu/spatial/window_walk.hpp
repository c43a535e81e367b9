#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include "sagebrush/backend/spatial.hpp"
#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/shape.hpp"

namespace sagebrush::detail::cpu {

/// One axis of a convolution, as a walk over anchors that reads a source and writes a target.
///
/// Forward, an anchor is an output. Backward, from the output's gradient to the input's, it stands
/// for `stride` inputs in a row, its phases, each of which has its own subset of the taps. So no
/// product is with a zero that the stride put in.
struct WalkAxis {
  std::size_t source = 1;  ///< Lengths.
  std::size_t target = 1;
  std::size_t taps = 1;
  std::size_t stride = 1;
  std::size_t padding = 0;
  bool backward = false;

  std::size_t step() const { return backward ? 1 : stride; }
  std::size_t phases() const { return backward ? std::min(stride, target) : 1; }
  std::size_t anchors() const { return ceil_div(target, phases()); }

  /// Where in the source the first tap of an anchor lies. It may be outside.
  std::ptrdiff_t start(std::size_t anchor) const {
    return backward ? static_cast<std::ptrdiff_t>(anchor + ceil_div(padding, stride)) -
                          static_cast<std::ptrdiff_t>(lag())
                    : static_cast<std::ptrdiff_t>((anchor * stride) - padding);
  }

  /// How much of the source `count` anchors read.
  std::size_t span(std::size_t count) const {
    return ((count - 1) * step()) + (backward ? lag() + 1 : taps);
  }

  /// The start and the length of the part of that span that is not padding.
  std::pair<std::size_t, std::size_t> inside(std::size_t anchor, std::size_t count) const {
    const auto clip = [this](std::ptrdiff_t place) {
      return place < 0 ? 0 : std::min(static_cast<std::size_t>(place), source);
    };
    const std::size_t first = clip(start(anchor));
    return {first, clip(start(anchor) + static_cast<std::ptrdiff_t>(span(count))) - first};
  }

  /// A phase's taps go from its first in steps of `tap_step()`.
  std::size_t first_tap(std::size_t phase) const {
    return backward ? (phase + padding) % stride : 0;
  }
  std::size_t tap_step() const { return backward ? stride : 1; }
  std::size_t tap_count(std::size_t phase) const {
    return ceil_div(taps - std::min(taps, first_tap(phase)), tap_step());
  }

  /// Where a tap reads, from start().
  std::size_t offset(std::size_t tap) const { return backward ? lag() - lag(tap) : tap; }

 private:
  /// Backward: how far before tap 0 a tap reads.
  std::size_t lag(std::size_t tap) const {
    return (tap + round_up(padding, stride) - padding) / stride;
  }
  std::size_t lag() const { return lag(taps - 1); }
};

using Triple = std::array<std::size_t, 3>;

/// The place of item `index` in a box of these lengths, with the last axis fastest.
inline Triple unravel(std::size_t index, const Triple& lengths) {
  return {index / lengths[2] / lengths[1], index / lengths[2] % lengths[1], index % lengths[2]};
}

inline std::size_t volume(const Triple& lengths) { return element_count(lengths); }

/// The walk of a convolution's or a pooling's window along all three axes.
struct WindowWalk {
  WindowWalk(const Layout& from, const Layout& to, const kernel::Window& window, bool is_backward)
      : source(from), target(to), taps(window.taps()), backward(is_backward) {
    std::size_t i = 0;
    for (const auto axis : {&Grid::depth, &Grid::height, &Grid::width}) {
      axes[i++] = {from.grid.*axis,     to.grid.*axis,        window.size.*axis,
                   window.stride.*axis, window.padding.*axis, backward};
    }
  }

  Triple phases() const { return {axes[0].phases(), axes[1].phases(), axes[2].phases()}; }
  Triple anchors() const { return {axes[0].anchors(), axes[1].anchors(), axes[2].anchors()}; }

  /// The index in `[out, in, taps]` of tap 0's weight between two channels.
  std::size_t weight_index(std::size_t from, std::size_t to) const {
    return (backward ? (from * target.channels) + to : (to * source.channels) + from) * taps;
  }

  Layout source;
  Layout target;
  std::size_t taps;
  bool backward;
  std::array<WalkAxis, 3> axes{};
};

}  // namespace sagebrush::detail::cpu

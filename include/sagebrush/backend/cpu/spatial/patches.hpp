#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <tuple>

#include "sagebrush/backend/cpu/executor.hpp"
#include "sagebrush/backend/cpu/spatial/floats.hpp"
#include "sagebrush/backend/cpu/spatial/microkernels.hpp"
#include "sagebrush/backend/cpu/spatial/tiling.hpp"

namespace sagebrush::detail::cpu {

/// Copies the source that a box reads, with its padding, into a patch. All patches have one layout,
/// so two tables of offsets describe every box's product.
class Patches {
 public:
  /// A step of a product's depth is a tap and a channel of the source. Steps go phase by phase.
  struct Tables {
    std::span<const std::uint32_t> anchors;  ///< Each anchor's place in a layer of a patch.
    std::span<const std::uint32_t> steps;    ///< Each step's place, from its anchor's.
    /// The number in the window of each run of steps: with Winograd's, of the top tap of three.
    std::span<const std::uint32_t> taps;
  };

  Patches(const WindowWalk& walk, const Tiling& tiling, const ConvolutionMicrokernels& micro,
          Arena& scratch)
      : walk_(walk), tiling_(tiling), micro_(micro) {
    list_anchors(scratch);
    list_steps(scratch);
  }

  const Tables& tables() const { return tables_; }

  /// Those of a layer's taps that a phase has, along each axis.
  Triple tap_counts(const Triple& phase) const {
    const auto& [deep, high, wide] = walk_.axes;
    return {deep.tap_count(phase[0]), tiling_.winograd() ? 1 : high.tap_count(phase[1]),
            wide.tap_count(phase[2])};
  }

  /// Calls `body(step, column, the index of their weight)` for source channels `[first, end)` and
  /// the first column of each panel, in an order that keeps the weights in the L1 cache.
  template <class Body>
  void for_weights(std::size_t first, std::size_t end, Body body) const {
    for (; first < end; first += block) {
      for (std::size_t column = 0; column < tiling_.columns; column += micro_.panel_width) {
        for (std::size_t run = 0; run < tables_.taps.size(); ++run) {
          for (std::size_t c = first; c < std::min(first + block, end); ++c) {
            body((run * walk_.source.channels) + c, column,
                 walk_.weight_index(c, column) + tables_.taps[run]);
          }
        }
      }
    }
  }

  /// Shares the source's channels out among tasks, in ranges that suit for_weights().
  void for_channels(Executor& executor, FunctionRef<void(std::size_t, std::size_t)> body) const {
    executor.for_ranges(ceil_div(walk_.source.channels, block),
                        block * walk_.taps * tiling_.columns,
                        [&](std::size_t first, std::size_t end) {
                          body(first * block, std::min(end * block, walk_.source.channels));
                        });
  }

  /// `patch` must be all zeros, or as an earlier call left it.
  void fill(const FloatReader& source, const Box& box, float* patch) const {
    const auto& [deep, high, wide] = walk_.axes;
    const std::size_t channels = walk_.source.channels;
    const std::size_t stride = tiling_.patch_line;
    // Places before the source wrap round to beyond it.
    const auto front = static_cast<std::size_t>(deep.start(box.first[0]));
    const auto top = static_cast<std::size_t>(high.start(box.first[1]));
    const auto [left, width] = wide.inside(box.first[2], tiling_.size[2]);
    const std::size_t lead = (left - static_cast<std::size_t>(wide.start(box.first[2]))) * channels;
    const std::size_t first = left * channels;
    const std::size_t count = width * channels;
    const std::size_t source_line = wide.source * channels;
    const std::size_t height = high.source;

    const auto fill_line = [&](float* to, bool inside, std::size_t line) {
      if (!inside || count == 0) {
        std::fill_n(to, stride, 0.0F);
        return;
      }
      source.copy((line * source_line) + first, count, to + lead);
      if (tiling_.counts[2] == 1) return;  // The margins never move, so they are still zero.
      std::fill_n(to, lead, 0.0F);
      std::fill(to + lead + count, to + stride, 0.0F);
    };
    const std::size_t planes = deep.span(box.size[0]);
    for (std::size_t p = 0; p < box.nodes * planes; ++p) {
      const std::size_t d = front + (p % planes);
      const std::size_t plane = (((box.node + (p / planes)) * deep.source) + d) * height;
      const float* const end = patch + tiling_.patch_plane;
      for (std::size_t h = top; patch != end; patch += stride, h += tiling_.band) {
        for (std::size_t layer = 0; layer < tiling_.layers; ++layer) {
          fill_line(patch + (layer * tiling_.patch_layer), d < deep.source && h + layer < height,
                    plane + h + layer);
        }
        if (tiling_.winograd()) micro_.transform_inputs(patch, tiling_.patch_layer, stride);
      }
    }
  }

  void announce_source(const AnyTensor& source, Box box, PrefetchList& upcoming) const {
    for (std::size_t a = 0; a < 3; ++a) {
      std::tie(box.first[a], box.size[a]) = walk_.axes[a].inside(box.first[a], box.size[a]);
    }
    announce(source, box, upcoming);
  }

  void announce_target(const AnyTensor& target, Box box, PrefetchList& upcoming) const {
    for (std::size_t a = 0; a < 3; ++a) {
      const WalkAxis& axis = walk_.axes[a];
      box.first[a] *= axis.phases();
      box.size[a] = std::min(box.size[a] * axis.phases(), axis.target - box.first[a]);
    }
    announce(target, box, upcoming);
  }

 private:
  static constexpr std::size_t block = 16;

  /// Here the box is of the tensor's own positions.
  static void announce(const AnyTensor& tensor, const Box& box, PrefetchList& upcoming) {
    const auto [depth, height, width] = tensor.layout().grid;
    const std::size_t channels = tensor.layout().channels;
    if (volume(box.size) == 0) return;
    const std::size_t run = box.size[2] == width ? box.size[1] : 1;
    for (std::size_t node = box.node; node < box.node + box.nodes; ++node) {
      for (std::size_t d = box.first[0]; d < box.first[0] + box.size[0]; ++d) {
        for (std::size_t h = box.first[1]; h < box.first[1] + box.size[1]; h += run) {
          const std::size_t first = (((((node * depth) + d) * height) + h) * width) + box.first[2];
          if (!upcoming.add(tensor.bytes(first * channels, run * box.size[2] * channels))) return;
        }
      }
    }
  }

  static std::span<std::uint32_t> table(Arena& scratch, std::size_t count) {
    const auto places = allocate<std::uint32_t>(scratch, count + GatheredProduct::overread);
    std::fill(places.begin(), places.end(), 0);
    return places;
  }

  std::uint32_t place(const Triple& at) const {
    return static_cast<std::uint32_t>((at[0] * tiling_.patch_plane) + (at[1] * tiling_.patch_line) +
                                      (at[2] * walk_.source.channels));
  }

  void list_anchors(Arena& scratch) {
    const std::span<std::uint32_t> places = table(scratch, tiling_.anchors);
    const auto& [deep, high, wide] = walk_.axes;
    const auto [depth, height, width] = tiling_.size;
    std::size_t listed = 0;
    for (std::size_t p = 0; p < tiling_.nodes * depth; ++p) {
      const std::size_t plane = (p / depth * deep.span(depth)) + (p % depth * deep.step());
      for (std::size_t h = 0; h < height / tiling_.band; ++h) {
        for (std::size_t w = 0; w < width; ++w) {
          places[listed++] = place({plane, h * high.step(), w * wide.step()});
        }
      }
    }
    tables_.anchors = places.first(listed);
  }

  void list_steps(Arena& scratch) {
    const std::size_t channels = walk_.source.channels;
    const std::span<std::uint32_t> places = table(scratch, tiling_.depth);
    const std::span<std::uint32_t> taps = table(scratch, tiling_.depth / channels);
    std::size_t listed = 0;
    for (std::size_t p = 0; p < volume(walk_.phases()); ++p) {
      const Triple phase = unravel(p, walk_.phases());
      const Triple counts = tap_counts(phase);
      for (std::size_t i = 0; i < volume(counts); ++i, ++listed) {
        Triple at = unravel(i, counts);
        std::size_t number = 0;
        for (std::size_t a = 0; a < 3; ++a) {
          const WalkAxis& axis = walk_.axes[a];
          const std::size_t tap = axis.first_tap(phase[a]) + (at[a] * axis.tap_step());
          number = (number * axis.taps) + tap;
          at[a] = tiling_.winograd() && a == 1 ? 0 : axis.offset(tap);
        }
        taps[listed] = static_cast<std::uint32_t>(number);
        for (std::uint32_t c = 0; c < channels; ++c)
          places[(listed * channels) + c] = place(at) + c;
      }
    }
    tables_.steps = places.first(listed * channels);
    tables_.taps = taps.first(listed);
  }

  const WindowWalk& walk_;
  const Tiling& tiling_;
  const ConvolutionMicrokernels& micro_;
  Tables tables_;
};

}  // namespace sagebrush::detail::cpu

#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "sagebrush/backend/cpu/executor.hpp"
#include "sagebrush/backend/cpu/spatial/floats.hpp"
#include "sagebrush/backend/cpu/spatial/microkernels.hpp"
#include "sagebrush/backend/cpu/spatial/window_walk.hpp"

namespace sagebrush::detail::cpu {

/// Pooling over windows, and its gradient. Either way each piece of a line of the target gathers
/// from the source, a tap at a time, so that no two tasks write to one place.
class WindowPool {
 public:
  WindowPool(const ConvolutionMicrokernels& kernels, const FloatReader& source,
             const WindowWalk& walk, Reduce reduce, const FloatWriter& target)
      : kernels_(kernels),
        source_(source),
        walk_(walk),
        reduce_(reduce),
        target_(target),
        channels_(walk.target.channels) {}

  [[gnu::noinline]] void forward(Executor& executor, std::uint32_t* winners) const {
    for_pieces(executor, [&](const Piece& piece) {
      if (reduce_ != Reduce::max) {
        for_taps(piece, [&](const TapRun& run, std::size_t /*at*/) { kernels_.add_tap(run); });
        return;
      }
      Uninitialised<std::uint32_t> unwanted;
      std::uint32_t* const taps = winners != nullptr ? winners + piece.index : unwanted.data();
      std::fill_n(taps, piece.size(), TapRun::no_tap);
      for_taps(piece, [&](const TapRun& run, std::size_t /*at*/) {
        kernels_.compete_tap(run, taps + (run.target - piece.values));
      });
    });
  }

  [[gnu::noinline]] void backward(Executor& executor, const std::uint32_t* winners) const {
    if (reduce_ == Reduce::max && is_tiled()) {
      const Layout& from = walk_.source;
      executor.for_ranges(from.rows * from.grid.depth * from.grid.height,
                          from.grid.width * channels_ * walk_.taps,
                          [&](std::size_t first, std::size_t end) {
                            for (; first < end; ++first) spread_line(first, winners);
                          });
      return;
    }
    for_pieces(executor, [&](const Piece& piece) {
      for_taps(piece, [&](const TapRun& run, std::size_t at) {
        if (reduce_ == Reduce::max) {
          kernels_.add_won_tap(run, winners + at);
        } else {
          kernels_.add_tap(run);
        }
      });
    });
  }

 private:
  /// The most floats of the source that a tap spans, since halves are converted in one go.
  static constexpr std::size_t longest_span = 2 * stretch_size;

  /// The places along an axis of the source that a place in the target reads, and their taps.
  struct Reach {
    std::size_t first = 0;
    std::size_t end = 0;
    std::size_t origin = 0;  ///< Place i has tap `origin + i * step`, modulo 2^64.
    std::size_t step = 0;
  };

  /// Some positions of a line of the target, or some channels of one position.
  struct Piece {
    std::size_t node = 0;
    Reach deep{};
    Reach high{};
    std::size_t first = 0;  ///< Along the line.
    std::size_t positions = 0;
    std::size_t channel = 0;
    std::size_t channels = 0;
    std::size_t index = 0;    ///< Of its first element in the target.
    float* values = nullptr;  ///< Its elements, until they are written.

    std::size_t size() const { return positions * channels; }
  };

  /// The positions of a piece that a tap along the line reaches: `count` of them, from these places
  /// in the source's line and the target's on.
  struct Stretch {
    std::size_t tap;
    std::size_t from;
    std::size_t to;
    std::size_t count;
  };

  /// Whether the windows cover a target of floats exactly once, as the usual 2x2 pooling's do.
  bool is_tiled() const {
    const auto tiles = [](const WalkAxis& axis) {
      return axis.padding == 0 && axis.taps == axis.stride &&
             axis.source * axis.taps == axis.target;
    };
    return std::ranges::all_of(walk_.axes, tiles) && channels_ % 4 == 0 &&
           target_.floats() != nullptr && !target_.accumulates() &&
           walk_.source.grid.width * channels_ <= longest_span;
  }

  /// For tiled windows: writes the gradient of one line of them, each element once and in order.
  void spread_line(std::size_t line, const std::uint32_t* winners) const {
    using Quad [[gnu::vector_size(16)]] = std::uint32_t;
    const auto& [deep, high, wide] = walk_.axes;
    const std::size_t channels = channels_;
    const std::size_t length = wide.source * channels;
    const std::size_t across = wide.taps;
    Uninitialised<float, longest_span> room;
    const float* const dy = source_.read(line * length, length, room.data());
    winners += line * length;
    for (std::size_t row = 0; row < deep.taps * high.taps; ++row) {
      const std::size_t plane = (line / high.source * deep.taps) + (row / high.taps);
      const std::size_t place =
          (plane * high.target) + (line % high.source * high.taps) + (row % high.taps);
      float* dx = target_.floats() + (place * length * across);
      for (std::size_t window = 0; window < length; window += channels) {
        for (std::size_t tap = row * across; tap < (row + 1) * across; ++tap) {
          for (std::size_t i = window; i < window + channels; i += 4, dx += 4) {
            Quad won;
            Quad bits;
            std::memcpy(&won, winners + i, sizeof(won));
            std::memcpy(&bits, dy + i, sizeof(bits));
            bits = won == static_cast<std::uint32_t>(tap) ? bits : Quad{};
            std::memcpy(dx, &bits, sizeof(bits));
          }
        }
      }
    }
  }

  static Reach reach(const WalkAxis& axis, std::size_t place) {
    if (axis.backward) {
      const std::size_t padded = place + axis.padding;
      const std::size_t end = (padded / axis.stride) + 1;
      std::size_t first = end - 1;  // Windows that only touch need no second division.
      if (axis.taps != axis.stride)
        first = padded < axis.taps ? 0 : ((padded - axis.taps) / axis.stride) + 1;
      return {first, std::min(axis.source, end), padded, 0 - axis.stride};
    }
    const std::size_t start = place * axis.stride;
    return {std::max(start, axis.padding) - axis.padding,
            std::min(axis.source, start + axis.taps - axis.padding), axis.padding - start, 1};
  }

  /// Writes what `body(piece)` leaves in values that start as zeros.
  void for_pieces(Executor& executor, FunctionRef<void(const Piece&)> body) const {
    const Layout& layout = walk_.target;
    const Grid& grid = layout.grid;
    const std::size_t slice = std::min(channels_, stretch_size);
    const std::size_t spanned = 1 + ((longest_span - slice) / channels_ / walk_.axes[2].step());
    const std::size_t most = std::min({grid.width, stretch_size / slice, spanned});
    const std::size_t pieces = ceil_div(grid.width, most);  // Of a line.
    const auto run = [&](std::size_t first, std::size_t end) {
      Triple place = unravel(first / pieces, {layout.rows, grid.depth, grid.height});
      Piece piece{.deep = reach(walk_.axes[0], place[1]), .first = first % pieces * most};
      piece.index = ((first / pieces * grid.width) + piece.first) * channels_;
      for (std::size_t i = first; i < end; ++i) {
        piece.node = place[0];
        piece.high = reach(walk_.axes[1], place[2]);
        piece.positions = std::min(most, grid.width - piece.first);
        write_slices(executor.micro, piece, body);
        piece.first += piece.positions;
        if (piece.first < grid.width) continue;
        piece.first = 0;
        if (++place[2] < grid.height) continue;
        place = place[1] + 1 < grid.depth ? Triple{place[0], place[1] + 1, 0}
                                          : Triple{place[0] + 1, 0, 0};
        piece.deep = reach(walk_.axes[0], place[1]);
      }
    };
    executor.for_ranges(layout.rows * grid.depth * grid.height * pieces,
                        most * channels_ * walk_.taps, run);
  }

  /// Covers every channel of a piece's positions, and leaves its index past them.
  void write_slices(const Microkernels& micro, Piece& piece,
                    FunctionRef<void(const Piece&)> body) const {
    const bool is_direct = target_.floats() != nullptr && !target_.accumulates();
    Uninitialised<float> room;
    for (piece.channel = 0; piece.channel < channels_; piece.channel += stretch_size) {
      piece.channels = std::min(stretch_size, channels_ - piece.channel);
      piece.values = is_direct ? target_.floats() + piece.index : room.data();
      std::fill_n(piece.values, piece.size(), 0.0F);
      body(piece);
      if (reduce_ == Reduce::mean)
        micro.scale({piece.values, piece.values, piece.size()}, 1 / static_cast<float>(walk_.taps));
      if (!is_direct) target_.write(piece.values, piece.index, piece.size());
      piece.index += piece.size();
    }
    piece.values = nullptr;
  }

  /// Calls `body(stretch)` for the taps along the line, in the source's order.
  template <class Body>
  void for_forward_stretches(const Piece& piece, Body body) const {
    const WalkAxis& axis = walk_.axes[2];
    for (std::size_t tap = 0; tap < axis.taps; ++tap) {
      const auto padded = [&](std::size_t place) { return (place * axis.stride) + tap; };
      std::size_t first = piece.first;
      std::size_t end = first + piece.positions;
      while (first < end && padded(first) < axis.padding) ++first;
      while (first < end && padded(end - 1) >= axis.padding + axis.source) --end;
      if (first < end) body(Stretch{tap, padded(first) - axis.padding, first, end - first});
    }
  }

  /// Positions that lie a stride apart are reached by the same taps.
  template <class Body>
  void for_backward_stretches(const Piece& piece, Body body) const {
    const WalkAxis& axis = walk_.axes[2];
    // The last window that holds a phase's first position, and that position's tap in it.
    std::size_t last = (piece.first + axis.padding) / axis.stride;
    std::size_t first_tap = (piece.first + axis.padding) % axis.stride;
    const std::size_t rounds = piece.positions / axis.stride;
    const std::size_t rest = piece.positions % axis.stride;
    for (std::size_t phase = 0; phase < std::min(axis.stride, piece.positions);
         ++phase, ++first_tap) {
      if (first_tap == axis.stride) {
        first_tap = 0;
        ++last;
      }
      const std::size_t count = rounds + (phase < rest ? 1 : 0);
      for (std::size_t tap = first_tap, back = 0; tap < axis.taps; tap += axis.stride, ++back) {
        const std::size_t skipped = back - std::min(back, last);
        const std::size_t from = last + skipped - back;
        if (skipped >= count || from >= axis.source) continue;
        body(Stretch{tap, from, piece.first + phase + (skipped * axis.stride),
                     std::min(count - skipped, axis.source - from)});
      }
    }
  }

  /// Calls `body(run, the index of its first element in the source)` for each tap.
  template <class Body>
  void for_taps(const Piece& piece, Body body) const {
    const Grid& grid = walk_.source.grid;
    const WalkAxis& wide = walk_.axes[2];
    const std::size_t source_step = wide.step() * channels_;
    const std::size_t target_step = (walk_.backward ? wide.stride : 1) * channels_;
    // Each tap skips positions, which the processor's own prefetching does not foresee.
    const std::size_t next_line = walk_.axes[1].step() * grid.width * channels_;
    Uninitialised<float, longest_span> room;
    for (std::size_t d = piece.deep.first; d < piece.deep.end; ++d) {
      for (std::size_t h = piece.high.first; h < piece.high.end; ++h) {
        const std::size_t line = (((piece.node * grid.depth) + d) * grid.height) + h;
        const std::size_t taps =
            ((piece.deep.origin + (d * piece.deep.step)) * walk_.axes[1].taps) + piece.high.origin +
            (h * piece.high.step);
        const auto run = [&](const Stretch& s) {
          const std::size_t at = (((line * grid.width) + s.from) * channels_) + piece.channel;
          const std::size_t span = ((s.count - 1) * source_step) + piece.channels;
          body(TapRun{source_.read(at, span, room.data()), source_step,
                      piece.values + ((s.to - piece.first) * channels_), target_step, s.count,
                      piece.channels, static_cast<std::uint32_t>((taps * wide.taps) + s.tap),
                      source_.lookahead(at + span, next_line)},
               at);
        };
        if (walk_.backward) {
          for_backward_stretches(piece, run);
        } else {
          for_forward_stretches(piece, run);
        }
      }
    }
  }

  const ConvolutionMicrokernels& kernels_;
  const FloatReader& source_;
  const WindowWalk& walk_;
  Reduce reduce_;
  const FloatWriter& target_;
  std::size_t channels_;
};

}  // namespace sagebrush::detail::cpu

#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "sagebrush/backend/cpu/executor.hpp"
#include "sagebrush/backend/cpu/quads.hpp"
#include "sagebrush/backend/cpu/spatial/floats.hpp"
#include "sagebrush/backend/cpu/spatial/window_walk.hpp"

namespace sagebrush::detail::cpu {

/// Pooling over windows, and its gradient. Either way each position of the target gathers from the
/// source, so that no two tasks write to one place.
class WindowPool {
 public:
  WindowPool(const FloatReader& source, const WindowWalk& walk, Reduce reduce,
             const FloatWriter& target)
      : source_(source), walk_(walk), reduce_(reduce), target_(target) {}

  [[gnu::noinline]] void forward(Executor& executor, std::uint32_t* winners) const {
    const bool max = reduce_ == Reduce::max;
    for_pieces(executor, [&](const Piece& piece, float* best) {
      Uninitialised<std::uint32_t, most_channels> unwanted;
      std::uint32_t* const taps =
          winners != nullptr && max ? winners + piece.index : unwanted.data();
      bool first = true;
      for_taps(piece, [&](const float* x, std::size_t /*at*/, std::uint32_t tap) {
        if (!max) {
          add(x, piece.count, best);
        } else if (std::exchange(first, false)) {
          start(x, tap, piece.count, best, taps);
        } else {
          compete(x, tap, piece.count, best, taps);
        }
      });
    });
  }

  [[gnu::noinline]] void backward(Executor& executor, const std::uint32_t* winners) const {
    for_pieces(executor, [&](const Piece& piece, float* sums) {
      for_taps(piece, [&](const float* dy, std::size_t at, std::uint32_t tap) {
        if (reduce_ == Reduce::max) {
          add_won(dy, winners + at, tap, piece.count, sums);
        } else {
          add(dy, piece.count, sums);
        }
      });
    });
  }

 private:
  static constexpr std::size_t most_channels = 256;

  /// The places along an axis of the source that a place in the target reads, and their taps.
  struct Reach {
    std::size_t first = 0;
    std::size_t end = 0;
    std::size_t origin = 0;  ///< Place i has tap `origin + i * step`, modulo 2^64.
    std::size_t step = 0;
  };

  /// Some channels of one position of the target.
  struct Piece {
    std::size_t node = 0;
    std::array<Reach, 3> reach{};
    std::size_t channel = 0;
    std::size_t count = 0;
    std::size_t index = 0;
  };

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

  static void add(const float* x, std::size_t count, float* sums) {
    for_each_quad(count, [=](auto c) { c.put(sums, c.get(sums) + c.get(x)); });
  }

  static void start(const float* x, std::uint32_t tap, std::size_t count, float* best,
                    std::uint32_t* taps) {
    for_each_quad(count, [=](auto c) {
      c.put(best, c.get(x));
      c.put(taps, decltype(c.get(taps)){} + tap);
    });
  }

  static void compete(const float* x, std::uint32_t tap, std::size_t count, float* best,
                      std::uint32_t* taps) {
    for_each_quad(count, [=](auto c) {
      const auto value = c.get(x);
      const auto wins =
          value > c.get(best) || value != value;  // NOLINT(misc-redundant-expression): NaN wins
      c.put(best, wins ? value : c.get(best));
      c.put(taps, wins ? decltype(c.get(taps)){} + tap : c.get(taps));
    });
  }

  static void add_won(const float* dy, const std::uint32_t* winners, std::uint32_t tap,
                      std::size_t count, float* sums) {
    for_each_quad(count, [=](auto c) {
      c.put(sums, c.get(sums) + (c.get(winners) == tap ? c.get(dy) : decltype(c.get(dy)){}));
    });
  }

  /// Writes what `body(piece, values)` leaves in values that start as zeros.
  template <class Body>
  void for_pieces(Executor& executor, Body body) const {
    const Layout& layout = walk_.target;
    const Grid& grid = layout.grid;
    const float factor = reduce_ == Reduce::mean ? 1 / static_cast<float>(walk_.taps) : 1;
    const auto positions = [&](std::size_t first, std::size_t end) {
      Piece piece;
      // The pieces are neighbours in the target, so several are written together.
      std::array<float, stretch_size> values{};
      std::size_t held = 0;
      const auto flush = [&] {
        if (factor != 1) executor.micro.scale({values.data(), values.data(), held}, factor);
        target_.write(values.data(), piece.index + piece.count - held, held);
        std::fill_n(values.begin(), std::exchange(held, 0), 0.0F);
      };
      for (std::size_t p = first, w = first % grid.width; p < end; ++p, ++w) {
        if (w == grid.width) w = 0;
        if (w == 0 || p == first) {
          const Triple line = unravel(p / grid.width, {layout.rows, grid.depth, grid.height});
          piece = {line[0], {reach(walk_.axes[0], line[1]), reach(walk_.axes[1], line[2])}};
        }
        piece.reach[2] = reach(walk_.axes[2], w);
        for (piece.channel = 0; piece.channel < layout.channels; piece.channel += most_channels) {
          piece.count = std::min(most_channels, layout.channels - piece.channel);
          piece.index = (p * layout.channels) + piece.channel;
          body(piece, &values[held]);
          held += piece.count;
          if (held + most_channels > values.size()) flush();
        }
      }
      if (held != 0) flush();
    };
    executor.for_ranges(layout.rows * layout.positions(), layout.channels * walk_.taps, positions);
  }

  /// Calls `body(the source's values, their index, the tap)` in the source's order.
  template <class Body>
  void for_taps(const Piece& piece, Body body) const {
    const auto& [deep, high, wide] = piece.reach;
    const Layout& layout = walk_.source;
    Uninitialised<float, most_channels> room;
    for (std::size_t d = deep.first; d < deep.end; ++d) {
      for (std::size_t h = high.first; h < high.end; ++h) {
        const std::size_t line = (((piece.node * layout.grid.depth) + d) * layout.grid.height) + h;
        const std::size_t taps =
            ((deep.origin + (d * deep.step)) * walk_.axes[1].taps) + high.origin + (h * high.step);
        for (std::size_t w = wide.first; w < wide.end; ++w) {
          const std::size_t at =
              (((line * layout.grid.width) + w) * layout.channels) + piece.channel;
          const std::size_t tap = (taps * walk_.axes[2].taps) + wide.origin + (w * wide.step);
          body(source_.read(at, piece.count, room.data()), at, static_cast<std::uint32_t>(tap));
        }
      }
    }
  }

  const FloatReader& source_;
  const WindowWalk& walk_;
  Reduce reduce_;
  const FloatWriter& target_;
};

}  // namespace sagebrush::detail::cpu

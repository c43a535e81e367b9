#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/backend/cpu/engine.hpp"
#include "sagebrush/backend/cpu/max_backward.hpp"

namespace sagebrush::detail::cpu {

/// One node's row as `[positions, channels]`.
template <class T>
Rows<T> positions_of(TensorView<T> x, std::size_t node) {
  return {x.by_node()[node].data(), x.layout.positions(), x.layout.channels};
}

/// Reduces `x`, which is `[positions, channels]`, to one row. Long rows are summed as a tree of
/// groups, which keeps the rounding small over the million positions of a volume.
class PositionReducer {
 public:
  static constexpr std::size_t most_channels = 64;

  PositionReducer(const Microkernels& micro, Reduce reduce, Rows<const float> x,
                  std::size_t channel)
      : reducer_((reduce == Reduce::max ? micro.max
                                        : micro.sum)[static_cast<std::size_t>(DType::float32)]),
        x_(x),
        channel_(channel),
        channels_(std::min(most_channels, x.width - channel)) {}

  // NOLINTNEXTLINE(misc-no-recursion): each level takes a sixteenth of the positions
  [[gnu::noinline]] void operator()(std::size_t first, std::size_t end, float divisor,
                                    float* out) const {
    constexpr std::size_t fan = Reduction::most_rows;
    std::size_t step = 1;
    while (step * fan < end - first) step *= fan;
    std::array<std::array<float, most_channels>, fan> parts;  // NOLINT(*-member-init): filled below
    std::array<const std::byte*, fan> rows{};
    std::size_t count = 0;
    for (std::size_t p = first; p < end; p += step, ++count) {
      if (step > 1) (*this)(p, std::min(p + step, end), 1, parts[count].data());
      rows[count] =
          reinterpret_cast<const std::byte*>(step > 1 ? parts[count].data() : &x_[p][channel_]);
    }
    reducer_({.rows = {rows.data(), count}, .length = channels_, .out = out, .divisor = divisor});
  }

 private:
  void (*reducer_)(const Reduction&);
  Rows<const float> x_;
  std::size_t channel_;
  std::size_t channels_;
};

inline void pool(Engine& engine, TensorView<const float> x, Reduce reduce, Rows<float> out) {
  const std::size_t positions = x.layout.positions();
  const float divisor = reduce == Reduce::mean ? static_cast<float>(positions) : 1;
  engine.for_ranges(out.count, x.layout.row_size(), [&](std::size_t first, std::size_t end) {
    for (std::size_t v = first; v < end; ++v) {
      for (std::size_t c = 0; c < out.width; c += PositionReducer::most_channels) {
        PositionReducer(engine.micro, reduce, positions_of(x, v), c)(0, positions, divisor,
                                                                     &out[v][c]);
      }
    }
  });
}

inline void pool_backward(Engine& engine, TensorView<const float> x, Rows<const float> y,
                          Rows<const float> dy, Reduce reduce, Sink<float> sink) {
  const float factor = reduce == Reduce::mean ? 1 / static_cast<float>(x.layout.positions()) : 1;
  engine.for_ranges(y.count, x.layout.row_size(), [&](std::size_t first, std::size_t end) {
    for (std::size_t v = first; v < end; ++v) {
      const Rows<float> dx = positions_of(sink.view, v);
      if (reduce == Reduce::max) {
        pool_max_backward(engine.micro, positions_of(x, v), y[v].data(), dy[v].data(), dx,
                          sink.accumulate);
        continue;
      }
      for (std::size_t p = 0; p < dx.count; ++p) {
        engine.micro.scale({dy[v].data(), dx[p].data(), dx.width, sink.accumulate}, factor);
      }
    }
  });
}

}  // namespace sagebrush::detail::cpu

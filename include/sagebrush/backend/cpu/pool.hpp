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

/// Gives each position of `dx` the same `row`, times `factor`. Narrow rows go several at a time.
inline void spread(const Microkernels& micro, std::span<const float> row, float factor,
                   Rows<float> dx, bool accumulate) {
  std::array<float, 1024> copies;  // NOLINT(*-member-init): filled below
  const std::size_t count = std::min(copies.size() / row.size(), dx.count);
  for (std::size_t i = 0; i < count; ++i)
    std::copy(row.begin(), row.end(), &copies[i * row.size()]);
  if (count > 1) row = std::span(copies).first(count * row.size());
  for (std::size_t at = 0; at < dx.size(); at += row.size()) {
    micro.scale({row.data(), dx.data + at, std::min(row.size(), dx.size() - at), accumulate},
                factor);
  }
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
      spread(engine.micro, dy[v], factor, dx, sink.accumulate);
    }
  });
}

}  // namespace sagebrush::detail::cpu

#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <numeric>
#include <span>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/backend/cpu/executor.hpp"
#include "sagebrush/backend/cpu/max_backward.hpp"
#include "sagebrush/backend/cpu/precision.hpp"

namespace sagebrush::detail::cpu {

/// One node's row as `[positions, channels]`.
template <class T>
Rows<T> positions_of(TensorView<T> x, std::size_t node) {
  return {x.by_node()[node].data(), x.layout.positions(), x.layout.channels};
}

/// Reduces `x`, which is `[positions, channels]`, to one row. Long rows are summed as a tree of
/// groups, which keeps the rounding small over the million positions of a volume.
template <class T>
class PositionReducer {
 public:
  static constexpr std::size_t most_channels = 64;

  PositionReducer(const Microkernels& micro, Reduce reduce, Rows<const T> x, std::size_t channel)
      : reducers_(reduce == Reduce::max ? micro.for_width(x.width).max
                                        : micro.for_width(x.width).sum),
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
      rows[count] = step > 1 ? reinterpret_cast<const std::byte*>(parts[count].data())
                             : reinterpret_cast<const std::byte*>(&x_[p][channel_]);
    }
    const DType dtype = step > 1 ? DType::float32 : dtype_of<T>;
    reducers_[static_cast<std::size_t>(dtype)](
        {.rows = {rows.data(), count}, .length = channels_, .out = out, .divisor = divisor});
  }

 private:
  const Microkernels::ByDType& reducers_;
  Rows<const T> x_;
  std::size_t channel_;
  std::size_t channels_;
};

/// Reduces some channels of `x`, from `channel` on. Where there are few, several positions go side
/// by side as one wide row, whose parts are joined at the end.
template <class T>
void reduce_positions(const Microkernels& micro, Reduce reduce, Rows<const T> x,
                      std::size_t channel, float* out) {
  constexpr std::size_t widest = PositionReducer<T>::most_channels;
  const float divisor = reduce == Reduce::mean ? static_cast<float>(x.count) : 1;
  const std::size_t abreast =
      x.width < widest ? std::gcd(x.count, std::bit_floor(widest / x.width)) : 1;
  const Rows<const T> wide{x.data, x.count / abreast, x.width * abreast};
  const PositionReducer<T> down(micro, reduce, wide, channel);
  if (abreast == 1) {
    down(0, x.count, divisor, out);
    return;
  }
  Uninitialised<float, widest> parts;
  down(0, wide.count, 1, parts.data());
  PositionReducer<float>(micro, reduce, {parts.data(), abreast, x.width}, 0)(0, abreast, divisor,
                                                                             out);
}

template <class T>
void pool(Executor& executor, TensorView<const T> x, Reduce reduce, Rows<T> out) {
  constexpr std::size_t step = PositionReducer<T>::most_channels;
  executor.for_ranges(out.count, x.layout.row_size(), [&](std::size_t first, std::size_t end) {
    for (std::size_t v = first; v < end; ++v) {
      for (std::size_t c = 0; c < out.width; c += step) {
        sum_into(executor.micro, &out[v][c], std::min(step, out.width - c), false, [&](float* to) {
          reduce_positions(executor.micro, reduce, positions_of(x, v), c, to);
        });
      }
    }
  });
}

/// Gives each position of `dx` the same `row`, times `factor`. Narrow rows go several at a time.
template <class T>
void spread(const Microkernels& micro, std::span<const T> row, float factor, Rows<T> dx,
            bool accumulate) {
  Uninitialised<T> copies;
  const std::size_t count = std::min(stretch_size / row.size(), dx.count);
  for (std::size_t i = 0; i < count; ++i)
    std::copy(row.begin(), row.end(), copies.data() + (i * row.size()));
  if (count > 1) row = {copies.data(), count * row.size()};
  for (std::size_t at = 0; at < dx.size(); at += row.size()) {
    in_floats(micro, row.data(), dx.data + at, std::min(row.size(), dx.size() - at), accumulate,
              [&](const ElementRun& part, std::size_t) { micro.scale(part, factor); });
  }
}

template <class T>
void pool_backward(Executor& executor, TensorView<const T> x, Rows<const T> y, Rows<const T> dy,
                   Reduce reduce, Sink<T> sink) {
  const float factor = reduce == Reduce::mean ? 1 / static_cast<float>(x.layout.positions()) : 1;
  executor.for_ranges(y.count, x.layout.row_size(), [&](std::size_t first, std::size_t end) {
    for (std::size_t v = first; v < end; ++v) {
      const Rows<T> dx = positions_of(sink.view, v);
      if (reduce == Reduce::max) {
        pool_max_backward(executor.micro, positions_of(x, v), y[v].data(), dy[v].data(), dx,
                          sink.accumulate);
        continue;
      }
      spread(executor.micro, dy[v], factor, dx, sink.accumulate);
    }
  });
}

}  // namespace sagebrush::detail::cpu

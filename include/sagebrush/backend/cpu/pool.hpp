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

inline void pool(Engine& engine, TensorView<const float> x, Reduce reduce, Rows<float> out) {
  const auto reducer =
      (reduce == Reduce::max ? engine.micro.max
                             : engine.micro.sum)[static_cast<std::size_t>(DType::float32)];
  engine.for_ranges(out.count, x.layout.row_size(), [&](std::size_t first, std::size_t end) {
    // Summing in groups keeps rounding small over the million positions of a volume.
    std::array<const std::byte*, 256> group{};
    for (std::size_t v = first; v < end; ++v) {
      const Rows<const float> row = positions_of(x, v);
      for (std::size_t p = 0; p < row.count; p += group.size()) {
        const std::size_t count = std::min(group.size(), row.count - p);
        for (std::size_t i = 0; i < count; ++i) group[i] = std::as_bytes(row[p + i]).data();
        const bool divide = reduce == Reduce::mean && p + count == row.count;
        reducer({.rows = std::span(group.data(), count),
                 .length = row.width,
                 .out = out[v].data(),
                 .resume = p != 0,
                 .divisor = divide ? static_cast<float>(row.count) : 1});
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

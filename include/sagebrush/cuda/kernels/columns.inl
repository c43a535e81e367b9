#include <algorithm>
#include <cmath>

#include "sagebrush/cuda/detail/kernels.hpp"
#include "sagebrush/cuda/kernels/packs.cuh"

namespace sagebrush::detail::gpu {
namespace {

/// One level of the tree, from `[matrices, rows, width]` to `[matrices, groups, width]`. Group g
/// has rows g, g + groups and so on, so that neighbouring threads read neighbouring elements.
struct Level {
  std::size_t rows;
  std::size_t groups;
  std::size_t width;
  bool is_max;
  In counted;
  float factor;
};

template <unsigned N, class T>
__device__ Floats<N> fold_column(const T* x, const Level& level, std::size_t index) {
  const std::size_t step = level.groups * level.width;
  const std::size_t matrix = index / step;
  const std::size_t size = level.rows * level.width;
  const bool counts = level.counted.data != nullptr;
  const Floats<N> wanted =
      counts ? load<N>(level.counted, (matrix * level.width) + (index % level.width)) : Floats<N>{};
  Floats<N> total = filled<N>(level.is_max ? -INFINITY : 0);
#pragma unroll 4
  for (std::size_t at = index % step; at < size; at += step) {
    const Floats<N> values = load<N>(x + (matrix * size) + at);
#pragma unroll
    for (unsigned i = 0; i < N; ++i) {
      const float term = counts ? static_cast<float>(values[i] == wanted[i]) : values[i];
      total[i] = level.is_max ? larger(total[i], term) : total[i] + term;
    }
  }
#pragma unroll
  for (unsigned i = 0; i < N; ++i) total[i] *= level.factor;
  return total;
}

template <unsigned N>
__global__ void columns_kernel(In x, Level level, std::size_t outputs, Out out) {
  for (std::size_t index = grid_index() * N; index < outputs; index += grid_size() * N) {
    Floats<N> total;
    if (x.dtype == DType::bfloat16) {
      total = fold_column<N>(static_cast<const bf16*>(x.data), level, index);
    } else if (x.dtype == DType::float16) {
      total = fold_column<N>(static_cast<const fp16*>(x.data), level, index);
    } else {
      total = fold_column<N>(static_cast<const float*>(x.data), level, index);
    }
    store(out, index, total);
  }
}

/// `ties` is null unless it is a maximum's.
template <unsigned N>
__global__ void unpool_kernel(In x, In y, In dy, const float* ties, float divisor,
                              std::size_t channels, std::size_t row_size, std::size_t size,
                              Out dx) {
  for (std::size_t index = grid_index() * N; index < size; index += grid_size() * N) {
    const std::size_t pooled = (index / row_size * channels) + (index % channels);
    Floats<N> shares = load<N>(dy, pooled);
    if (ties == nullptr) {
#pragma unroll
      for (unsigned i = 0; i < N; ++i) shares[i] /= divisor;
    } else {
      const Floats<N> values = load<N>(x, index);
      const Floats<N> maxima = load<N>(y, pooled);
      const Floats<N> counts = load<N>(ties + pooled);
#pragma unroll
      for (unsigned i = 0; i < N; ++i)
        shares[i] = values[i] == maxima[i] ? shares[i] / counts[i] : 0;
    }
    store(dx, index, shares);
  }
}

}  // namespace

std::size_t Columns::room() const {
  const std::size_t groups = groups_for(rows_);
  return groups == 1 ? 0 : (groups + groups_for(groups)) * matrices_ * width_;
}

std::size_t Columns::groups_for(std::size_t rows) const {
  constexpr std::size_t fan_in = 32;
  const std::size_t level_bytes = std::max<std::size_t>(matrices_ * width_, 1) * sizeof(float);
  return std::max<std::size_t>(
      std::min(ceil_div(rows, fan_in), engine_->work_bytes() / 2 / level_bytes), 1);
}

void Columns::run(In x, bool is_max, In counted, float factor, Out out, float* levels) const {
  if (levels == nullptr) levels = engine_->temporary<float>(room()).data();
  std::size_t rows = rows_;
  // Levels write to the room's start and past the first level's end, in turn.
  const std::size_t half = groups_for(rows) * matrices_ * width_;
  for (std::size_t depth = 0;; ++depth) {
    const std::size_t groups = groups_for(rows);
    const Out to = groups == 1 ? out : Out(levels + (depth % 2 * half));
    const bool quads = fit_quads(width_, x.data, counted.data, to.data);
    const std::size_t outputs = matrices_ * groups * width_;
    launch("reducing columns", quads ? columns_kernel<4> : columns_kernel<1>,
           grid_for(outputs / (quads ? 4 : 1), 128), engine_->stream, x,
           {rows, groups, width_, is_max, counted, groups == 1 ? factor : 1}, outputs, to);
    if (groups == 1) return;
    x = to;
    rows = groups;
    counted = {};
  }
}

void pool(Engine& engine, In x, const Layout& layout, Reduce reduce, Out out) {
  const Engine::Call call(engine, "pool");
  const std::size_t positions = layout.positions();
  const Columns columns(engine, layout.rows, positions, layout.channels);
  if (reduce == Reduce::max) {
    columns.max(x, out);
  } else {
    columns.sum(x, reduce == Reduce::mean ? 1 / static_cast<float>(positions) : 1, out);
  }
}

void pool_backward(Engine& engine, In x, In y, In dy, const Layout& layout, Reduce reduce, Out dx) {
  const Engine::Call call(engine, "pool_backward");
  const std::size_t positions = layout.positions();
  float* ties = nullptr;
  if (reduce == Reduce::max) {
    ties = engine.temporary<float>(layout.rows * layout.channels).data();
    Columns(engine, layout.rows, positions, layout.channels).count(x, y, ties);
  }
  const bool quads = fit_quads(layout.channels, x.data, y.data, dy.data, dx.data);
  launch("pool_backward", quads ? unpool_kernel<4> : unpool_kernel<1>,
         grid_for(layout.size() / (quads ? 4 : 1)), engine.stream, x, y, dy, ties,
         reduce == Reduce::mean ? static_cast<float>(positions) : 1, layout.channels,
         layout.row_size(), layout.size(), dx);
}

}  // namespace sagebrush::detail::gpu

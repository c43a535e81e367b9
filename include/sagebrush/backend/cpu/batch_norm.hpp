#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "sagebrush/backend/batch_norm_backend.hpp"
#include "sagebrush/backend/cpu/executor.hpp"
#include "sagebrush/backend/cpu/precision.hpp"
#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/detail/function_ref.hpp"

namespace sagebrush::detail::cpu {

/// Cuts `count` items of `cost` elements each into at most `most` tasks, by those numbers alone.
class FewTasks {
 public:
  static constexpr std::size_t most = 32;

  FewTasks(std::size_t count, std::size_t cost)
      : count_(count),
        step_(std::max(ceil_div(count, most), ceil_div(Executor::grain / 2, cost))) {}

  std::size_t size() const { return ceil_div(count_, step_); }

  void run(Executor& executor,
           FunctionRef<void(std::size_t slab, std::size_t first, std::size_t end)> body) const {
    executor.for_tasks(size(), [&](std::size_t slab, std::size_t /*thread*/) {
      body(slab, slab * step_, std::min(count_, (slab + 1) * step_));
    });
  }

 private:
  std::size_t count_;
  std::size_t step_;
};

/// The passes of batch normalisation over `x`, a band of channels at a time. A tile of a band is
/// summed in float, and the tiles' sums in double.
template <class T>
class BatchNormPass {
 public:
  BatchNormPass(Executor& executor, TensorView<const T> x, const T* dy = nullptr, Sink<T> out = {})
      : executor_(executor),
        micro_(executor.micro.for_width(x.layout.channels)),
        x_(x.by_position()),
        dy_(dy),
        out_(out) {}

  void sums(std::span<double> totals) const {
    for (std::size_t c = 0; c < x_.width; c += band_width) {
      sum_band(c, {}, totals, [&](NormTile& tile, Totals& to) {
        // A tile's first row is near enough to its mean to keep the digits of the variance.
        tile.mean = tile.x;
        Band first{};
        Band second{};
        micro_.norm_sums(tile, first.data(), second.data());
        const auto rows = static_cast<double>(tile.rows);
        for (std::size_t i = 0; i < tile.columns; ++i) {
          const double center = tile.x[i];
          const double sum = first[i] + (rows * center);
          to.first[i] += sum;
          to.second[i] += second[i] + (center * (sum + first[i]));
        }
      });
    }
  }

  void forward(const kernel::BatchNorm<float>& norm) const {
    for (std::size_t c = 0; c < x_.width; c += band_width) {
      const Band scales = scales_of(norm, c);
      for_tiles(c, 0, x_.count, band_of(norm, c, scales),
                [&](NormTile& tile, std::size_t) { micro_.norm_forward(tile); });
    }
  }

  void gradient_sums(const kernel::BatchNorm<float>& norm, std::span<double> totals) const {
    for (std::size_t c = 0; c < x_.width; c += band_width) {
      const Band scales = scales_of(norm, c);
      sum_band(c, band_of(norm, c, scales), totals, [&](NormTile& tile, Totals& to) {
        Band first{};
        Band second{};
        micro_.norm_gradient_sums(tile, first.data(), second.data());
        for (std::size_t i = 0; i < band_width; ++i) {
          to.first[i] += first[i];
          to.second[i] += second[i];
        }
      });
    }
    for (std::size_t c = 0; c < x_.width; ++c) {
      totals[x_.width + c] *= norm.inverse_deviation[c];
      norm.bias_gradient[c] += static_cast<float>(totals[c]);
      norm.gain_gradient[c] += static_cast<float>(totals[x_.width + c]);
    }
  }

  /// `counted` is a number of positions.
  void backward(const kernel::BatchNorm<float>& norm, const kernel::ChannelSums& sums,
                std::size_t counted) const {
    for (std::size_t c = 0; c < x_.width; c += band_width) {
      const Band scales = scales_of(norm, c);
      Band offsets{};
      Band slopes{};
      const auto body = [&](NormTile& tile, std::size_t) {
        micro_.norm_backward(tile, offsets.data(), slopes.data());
      };
      for_tiles(c, counted, x_.count, band_of(norm, c, scales), body);
      if (counted == 0) continue;
      for (std::size_t i = 0; i < columns_from(c); ++i) {
        offsets[i] = static_cast<float>(sums.values[c + i] / sums.count);
        slopes[i] = static_cast<float>(sums.values[x_.width + c + i] / sums.count *
                                       norm.inverse_deviation[c + i]);
      }
      for_tiles(c, 0, counted, band_of(norm, c, scales), body);
    }
  }

 private:
  static constexpr std::size_t band_width = 64;
  static constexpr std::size_t tile_rows = 64;
  using Band = std::array<float, band_width>;
  using TileRoom = Room<T, band_width * tile_rows>;

  struct alignas(64) Totals {
    std::array<double, band_width> first;
    std::array<double, band_width> second;
  };

  std::size_t columns_from(std::size_t c) const { return std::min(band_width, x_.width - c); }

  Band scales_of(const kernel::BatchNorm<float>& norm, std::size_t c) const {
    Band scales{};
    for (std::size_t i = 0; i < columns_from(c); ++i)
      scales[i] = norm.gain[c + i] * norm.inverse_deviation[c + i];
    return scales;
  }

  static NormTile band_of(const kernel::BatchNorm<float>& norm, std::size_t c, const Band& scales) {
    return {
        .mean = norm.mean + c, .scale = scales.data(), .bias = norm.bias + c, .relu = norm.relu};
  }

  void sum_band(std::size_t c, const NormTile& band, std::span<double> totals,
                FunctionRef<void(NormTile&, Totals&)> add_tile) const {
    std::array<Totals, FewTasks::most> slabs;  // NOLINT(*-member-init): filled below
    const std::size_t count = FewTasks(x_.count, columns_from(c)).size();
    std::fill_n(slabs.begin(), count, Totals{});
    for_tiles(c, 0, x_.count, band,
              [&](NormTile& tile, std::size_t slab) { add_tile(tile, slabs[slab]); });
    for (std::size_t i = 0; i < columns_from(c); ++i) {
      totals[c + i] = totals[x_.width + c + i] = 0;
      for (std::size_t slab = 0; slab < count; ++slab) {
        totals[c + i] += slabs[slab].first[i];
        totals[x_.width + c + i] += slabs[slab].second[i];
      }
    }
  }

  /// Calls `body(tile, slab)` for the band that starts at channel `c`, at positions `[from, to)`.
  void for_tiles(std::size_t c, std::size_t from, std::size_t to, const NormTile& band,
                 FunctionRef<void(NormTile&, std::size_t)> body) const {
    FewTasks(to - from, columns_from(c))
        .run(executor_, [&](std::size_t slab, std::size_t first, std::size_t end) {
          NormTile tile = band;
          tile.columns = columns_from(c);
          for (; first < end; first += tile_rows) {
            tile.rows = std::min(tile_rows, end - first);
            in_floats(tile, ((from + first) * x_.width) + c, [&] { body(tile, slab); });
          }
        });
  }

  /// Points `tile` at the elements from `start` on, as floats, while `body` runs.
  template <class Body>
  void in_floats(NormTile& tile, std::size_t start, Body body) const {
    T* const out = out_.view.data != nullptr ? out_.view.data + start : nullptr;
    if constexpr (is_float<T>) {
      tile.x = x_.data + start;
      tile.dy = dy_ != nullptr ? dy_ + start : nullptr;
      tile.out = out;
      tile.stride = x_.width;
      tile.accumulate = out_.accumulate;
      body();
    } else {
      const HalfKernels<T>& halves = half_kernels<T>(executor_.micro);
      const std::size_t width = tile.stride = tile.columns;
      TileRoom x;
      TileRoom dy;
      halves.widen({x_.data + start, x_.width, x.data(), width, tile.rows, width});
      if (dy_ != nullptr) halves.widen({dy_ + start, x_.width, dy.data(), width, tile.rows, width});
      tile.x = tile.out = x.data();
      tile.dy = dy.data();
      body();
      if (out != nullptr)
        halves.narrow({x.data(), width, out, x_.width, tile.rows, width}, out_.accumulate);
    }
  }

  Executor& executor_;
  const Microkernels& micro_;
  Rows<const T> x_;
  const T* dy_;
  Sink<T> out_;
};

template <class T>
double inner_product(Executor& executor, std::span<const T> a, const T* b) {
  std::array<double, FewTasks::most> sums{};
  FewTasks(a.size(), 1).run(executor, [&](std::size_t slab, std::size_t first, std::size_t end) {
    Room<T> left;
    Room<T> right;
    double sum = 0;
    for (; first < end; first += stretch_size) {
      const std::size_t count = std::min(stretch_size, end - first);
      sum += executor.micro.inner_product(widen(executor.micro, &a[first], count, left.data()),
                                          widen(executor.micro, b + first, count, right.data()),
                                          count);
    }
    sums[slab] = sum;
  });
  double total = 0;
  for (const double sum : sums) total += sum;
  return total;
}

}  // namespace sagebrush::detail::cpu

#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/backend/cpu/executor.hpp"
#include "sagebrush/backend/cpu/precision.hpp"
#include "sagebrush/backend/cpu/transpose.hpp"

namespace sagebrush::detail::cpu {

/// A block of the right operand has at most this many rows and columns: 256 KiB, half an L2 cache.
inline constexpr std::size_t block_depth = 256;
inline constexpr std::size_t block_width = 256;

/// `count` Ts as an entry of Product::upcoming.
template <class T>
std::span<const float> to_prefetch(const T* data, std::size_t count) {
  return {reinterpret_cast<const float*>(data), count * sizeof(T) / sizeof(float)};
}

/// Whether weights `[out, in]` are applied as `input * weight^T` or as `input * weight`.
enum class WeightOrder : bool { transposed, as_stored };

/// `out = epilogue(sum of tall matrices times small ones)`: a layer's output, or its input's
/// gradient. The small ones are packed once; then each task takes some rows through all of them.
template <class T>
class TallProduct {
 public:
  TallProduct(Executor& executor, std::span<const kernel::Term<T>> terms, WeightOrder weights,
              const kernel::Epilogue<T>& epilogue, Sink<T> out)
      : executor_(executor),
        micro_(executor.micro.for_width(out.view.layout.channels)),
        weights_(weights),
        epilogue_(epilogue),
        out_(out.view.by_position()),
        accumulate_(out.accumulate),
        padded_width_(round_up(out_.width, micro_.lanes)) {
    executor.scratch.reset();
    plan(terms);
    if (!epilogue.bias.empty()) {
      bias_ = allocate<float>(executor.scratch, padded_width_);
      std::fill(std::copy(epilogue.bias.begin(), epilogue.bias.end(), bias_.begin()), bias_.end(),
                0);
    }
  }

  void run() const {
    executor_.for_tasks(blocks_.size(), [&](std::size_t i, std::size_t) { pack(blocks_[i]); });
    const std::size_t rows =
        fewest_rows * ceil_div(Executor::grain_for(out_.size()),
                               fewest_rows * std::max<std::size_t>(out_.width, 1));
    const std::size_t step = blocks_.size() > 2 ? fewest_rows : rows;
    executor_.for_tasks(ceil_div(out_.count, step), [&](std::size_t task, std::size_t) {
      multiply(task * step, std::min(step, out_.count - (task * step)));
    });
  }

 private:
  using Upcoming = decltype(Product::upcoming);

  /// Enough rows to repay loading the packed weights, and a whole number of register tiles.
  static constexpr std::size_t fewest_rows = 48;
  static constexpr std::size_t band_rows = 12;

  /// A run of one term's input channels.
  struct Slice {
    Rows<const T> input;
    Rows<const float> weight;
    std::size_t first = 0;
    std::size_t depth = 0;
  };

  /// Slices that one pass of the microkernel sums in registers. Narrow terms share a block.
  struct DepthBlock {
    static constexpr std::size_t most_slices = 4;
    std::array<Slice, most_slices> slices;
    std::size_t count = 0;
    std::size_t depth = 0;
    float* packed = nullptr;
  };

  void plan(std::span<const kernel::Term<T>> terms) {
    std::size_t most = 0;
    for (const auto& term : terms) most += ceil_div(term.input.layout.channels, block_depth);
    const std::span<DepthBlock> room = allocate<DepthBlock>(executor_.scratch, most);
    std::size_t used = 0;
    for (const auto& term : terms) {
      const Rows<const T> input = term.input.by_position();
      for (std::size_t first = 0; first < input.width; first += block_depth) {
        const std::size_t depth = std::min(block_depth, input.width - first);
        if (used == 0 || room[used - 1].count == DepthBlock::most_slices ||
            room[used - 1].depth + depth > block_depth) {
          room[used++] = {};
        }
        DepthBlock& block = room[used - 1];
        block.slices[block.count++] = {input, term.weight, first, depth};
        block.depth += depth;
      }
    }
    blocks_ = room.first(used);
    for (DepthBlock& block : blocks_) {
      block.packed = allocate<float>(executor_.scratch, block.depth * padded_width_).data();
    }
  }

  void pack(const DepthBlock& block) const {
    const std::size_t panel_width = micro_.panel_width;
    for (std::size_t column = 0; column < out_.width; column += panel_width) {
      const std::size_t width = std::min(panel_width, out_.width - column);
      const std::size_t stride = std::min(panel_width, padded_width_ - column);
      float* to = block.packed + (column * block.depth);
      if (width != stride) std::fill_n(to, block.depth * stride, 0.0F);
      for (const Slice& slice : std::span(block.slices.data(), block.count)) {
        if (weights_ == WeightOrder::transposed) {
          transpose(&slice.weight[column][slice.first], slice.weight.width, width, slice.depth, to,
                    stride);
        } else {
          for (std::size_t k = 0; k < slice.depth; ++k) {
            std::copy_n(&slice.weight[slice.first + k][column], width, to + (k * stride));
          }
        }
        to += slice.depth * stride;
      }
    }
  }

  /// Up to `rows` whole rows of each term that starts in `block`. The processor does not prefetch
  /// well for a product, which reads a few short rows side by side.
  Upcoming inputs_of(const DepthBlock& block, std::size_t row, std::size_t rows) const {
    Upcoming ranges{};
    for (std::size_t i = 0; i < std::min(block.count, ranges.size()); ++i) {
      const Slice& slice = block.slices[i];
      if (slice.first != 0 || row == out_.count) continue;
      ranges[i] = to_prefetch(slice.input[row].data(),
                              std::min(rows, out_.count - row) * slice.input.width);
    }
    return ranges;
  }

  void multiply(std::size_t row, std::size_t rows) const
    requires is_float<T>
  {
    float* const out = out_[row].data();
    for (const DepthBlock& block : blocks_) {
      std::array<Strip, DepthBlock::most_slices> left;
      for (std::size_t i = 0; i < block.count; ++i) {
        const Slice& slice = block.slices[i];
        left[i] = {&slice.input[row][slice.first], slice.input.width, 1, slice.depth};
      }
      const bool last = &block == &blocks_.back();
      const Upcoming next =
          last ? inputs_of(blocks_.front(), row + rows, rows) : inputs_of(*(&block + 1), row, rows);
      for (std::size_t column = 0; column < out_.width; column += block_width) {
        micro_.multiply({.left = std::span(left.data(), block.count),
                         .right = block.packed + (column * block.depth),
                         .rows = rows,
                         .columns = std::min(block_width, out_.width - column),
                         .out = out + column,
                         .out_stride = out_.width,
                         .accumulate = accumulate_ || &block != blocks_.data(),
                         .bias = last && !bias_.empty() ? &bias_[column] : nullptr,
                         .relu = last && epilogue_.relu,
                         .upcoming = column == 0 ? next : Upcoming()});
      }
    }
    if (epilogue_.dropout.rate > 0) {
      executor_.micro.dropout({out, out, rows * out_.width}, epilogue_.dropout, row * out_.width);
    }
  }

  /// Halves are summed in a tile of floats, through the whole depth, and then rounded.
  void multiply(std::size_t first, std::size_t count) const
    requires(!is_float<T>)
  {
    Uninitialised<float, fewest_rows * block_width> tile;
    const std::size_t step = out_.width <= 32 ? 2 * fewest_rows : fewest_rows;
    for (std::size_t row = first; row < first + count; row += step) {
      for (std::size_t column = 0; column < out_.width; column += block_width) {
        const Rows<float> sums{tile.data(), std::min(step, first + count - row),
                               std::min(block_width, out_.width - column)};
        for (const DepthBlock& block : blocks_) add_block(block, row, column, sums);
        const Conversion<float, T> rounding =
            Conversion<float, T>{sums.data,  sums.width, &out_[row][column],
                                 out_.width, sums.count, sums.width}
                .joined();
        for (std::size_t r = 0; epilogue_.dropout.rate > 0 && r < rounding.rows; ++r) {
          executor_.micro.dropout({sums[r].data(), sums[r].data(), rounding.columns},
                                  epilogue_.dropout, ((row + r) * out_.width) + column);
        }
        half_kernels<T>(executor_.micro).narrow(rounding, accumulate_);
      }
    }
  }

  /// Widens the block's inputs, as many rows at a time as stay in L1.
  void add_block(const DepthBlock& block, std::size_t row, std::size_t column,
                 Rows<float> sums) const {
    Uninitialised<float, band_rows * block_depth> room;
    const std::size_t step = band_rows * (block_depth / block.depth);
    const bool last = &block == &blocks_.back();
    for (std::size_t done = 0; done < sums.count; done += step) {
      const std::size_t rows = std::min(step, sums.count - done);
      std::array<Strip, DepthBlock::most_slices> left;
      Upcoming upcoming{};
      float* to = room.data();
      for (std::size_t i = 0; i < block.count; ++i) {
        const auto& [input, weight, first, depth] = block.slices[i];
        const Conversion<T, float> band{
            &input[row + done][first], input.width, to, depth, rows, depth};
        half_kernels<T>(executor_.micro).widen(band.joined());
        left[i] = {to, depth, 1, depth};
        to += rows * depth;
        const std::size_t next = row + done + rows;
        if (i >= upcoming.size() || depth != input.width) continue;
        upcoming[i] = to_prefetch(input[next].data(), std::min(step, input.count - next) * depth);
      }
      micro_.multiply({.left = std::span(left.data(), block.count),
                       .right = block.packed + (column * block.depth),
                       .rows = rows,
                       .columns = sums.width,
                       .out = sums[done].data(),
                       .out_stride = sums.width,
                       .accumulate = &block != blocks_.data(),
                       .bias = last && !bias_.empty() ? &bias_[column] : nullptr,
                       .relu = last && epilogue_.relu,
                       .upcoming = upcoming});
    }
  }

  Executor& executor_;
  const Microkernels& micro_;
  WeightOrder weights_;
  kernel::Epilogue<T> epilogue_;
  Rows<T> out_;
  bool accumulate_;
  std::size_t padded_width_;
  std::span<DepthBlock> blocks_;
  std::span<float> bias_;
};

}  // namespace sagebrush::detail::cpu

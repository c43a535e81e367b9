#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "sagebrush/backend/cpu/executor.hpp"
#include "sagebrush/backend/cpu/gradient_slabs.hpp"
#include "sagebrush/backend/cpu/product.hpp"

namespace sagebrush::detail::cpu {

/// WeightGradient's result, for an output gradient of which ReLU or dropout has cleared much. It
/// skips the zeros, so its time follows the share that is left.
template <class T>
class SparseWeightGradient {
 public:
  SparseWeightGradient(Executor& executor, std::span<const kernel::Term<T>> terms, Rows<const T> dy,
                       kernel::Gate<T> gate, std::span<float> bias_gradient)
      : executor_(executor), terms_(terms), dy_(dy), gate_(gate), bias_gradient_(bias_gradient) {
    for (const auto& term : terms) inputs_ += term.input.layout.channels;
  }

  /// Decided by a few rows, in the same way for every instruction set and number of threads.
  bool is_faster() const {
    constexpr std::size_t probes = 32;
    if (inputs_ < 64 || dy_.width < 32 || dy_.count < 4 * chunk_rows) return false;
    std::size_t nonzeros = 0;
    for (std::size_t probe = 0; probe < probes; ++probe) {
      const std::size_t first = probe * dy_.count / probes * dy_.width;
      for (std::size_t i = first; i < first + dy_.width; ++i) {
        const bool passes = gate_.output == nullptr || static_cast<float>(gate_.output[i]) > 0;
        nonzeros += passes && static_cast<float>(dy_.data[i]) != 0 ? 1U : 0U;
      }
    }
    return 3 * nonzeros < 2 * probes * dy_.width;
  }

  void run() {
    const std::size_t lanes = executor_.micro.lanes;
    vectors_ = ceil_div(inputs_, lanes);
    strips_ = ceil_div(vectors_, executor_.micro.sparse_vectors);
    stride_ = round_up(inputs_, widest_vector);
    partial_size_ = (dy_.width * stride_) + round_up(dy_.width, widest_vector);
    slabs_ = Slabs(dy_.count, chunk_rows, partial_size_);

    executor_.scratch.reset();
    partials_ = allocate<float>(executor_.scratch, slabs_.count * partial_size_).data();
    const std::size_t packed_size = chunk_rows * std::min(block_width, round_up(dy_.width, lanes));
    float* const packed =
        allocate<float>(executor_.scratch, executor_.pool.size() * packed_size).data();

    const std::size_t down = ceil_div(inputs_, block_depth);
    const std::size_t across = ceil_div(dy_.width, block_width);
    executor_.for_tasks(slabs_.count * down * across, [&](std::size_t task, std::size_t thread) {
      const std::size_t block = task / across % down;
      sum_slab(task / (down * across), strips_ * block / down, strips_ * (block + 1) / down,
               task % across * block_width, packed + (thread * packed_size));
    });
    executor_.for_ranges(dy_.width, slabs_.count * stride_,
                         [&](std::size_t first, std::size_t end) { merge(first, end); });
  }

 private:
  static constexpr std::size_t chunk_rows = SparseProduct::most_depth;

  /// A partial has a row for each output, across all terms' inputs; then the bias's gradient.
  float* partial_row(std::size_t slab, std::size_t output) const {
    return partials_ + (slab * partial_size_) + (output * stride_);
  }

  std::size_t strip_start(std::size_t strip) const {
    return vectors_ * strip / strips_ * executor_.micro.lanes;
  }

  /// Some strips of inputs, for one block of outputs.
  // NOLINTNEXTLINE(readability-non-const-parameter): pack_gradient() writes to it
  void sum_slab(std::size_t slab, std::size_t first_strip, std::size_t end_strip,
                std::size_t column, float* packed) const {
    const std::size_t columns = std::min(block_width, dy_.width - column);
    const std::size_t begin = slab * slabs_.rows;
    const std::size_t end = std::min(begin + slabs_.rows, dy_.count);
    std::array<float, block_width> sums{};
    Uninitialised<float, chunk_rows * SparseProduct::most_width> tile;
    for (std::size_t row = begin; row < end; row += chunk_rows) {
      const std::size_t rows = std::min(chunk_rows, end - row);
      pack_gradient(executor_.micro, dy_, gate_, {row, rows, column, columns}, packed, sums.data());
      for (std::size_t strip = first_strip; strip < end_strip; ++strip) {
        const std::size_t input = strip_start(strip);
        const Rows<float> inputs{tile.data(), rows, strip_start(strip + 1) - input};
        copy_inputs(row, input, inputs);
        // Each strip prefetches its share of the next chunk.
        const auto share = [&](std::size_t i) {
          const std::size_t next_rows = std::min(chunk_rows, end - row - rows);
          return row + rows + (next_rows * (i - first_strip) / (end_strip - first_strip));
        };
        executor_.micro.multiply_sparse({.left = packed,
                                         .right = inputs.data,
                                         .rows = columns,
                                         .depth = rows,
                                         .width = inputs.width,
                                         .out = partial_row(slab, column) + input,
                                         .out_stride = stride_,
                                         .accumulate = row != begin,
                                         .upcoming = rows_to_read(share(strip), share(strip + 1))});
      }
    }
    if (first_strip == 0) std::copy_n(sums.begin(), columns, partial_row(slab, dy_.width) + column);
  }

  decltype(SparseProduct::upcoming) rows_to_read(std::size_t first, std::size_t end) const {
    const auto of = [&](const T* array, std::size_t width) {
      if (array == nullptr || width > block_width) return std::span<const float>();
      return to_prefetch(array + (first * width), (end - first) * width);
    };
    const auto input = [&](std::size_t i) {
      return i < terms_.size() ? of(terms_[i].input.data, terms_[i].input.layout.channels)
                               : std::span<const float>();
    };
    return {of(dy_.data, dy_.width), of(gate_.output, dy_.width), input(0), input(1)};
  }

  /// The terms' inputs side by side, from `row` and `input` on, padded with zeros.
  void copy_inputs(std::size_t row, std::size_t input, Rows<float> tile) const {
    for_channels(terms_, input, input + tile.width,
                 [&](const auto& term, std::size_t channel, std::size_t to, std::size_t count) {
                   const Rows<const T> x = term.input.by_position();
                   float* const out = tile.data + (to - input);
                   if constexpr (is_float<T>) {
                     for (std::size_t r = 0; r < tile.count; ++r)
                       std::copy_n(&x[row + r][channel], count, out + (r * tile.width));
                   } else {
                     half_kernels<T>(executor_.micro)
                         .widen({&x[row][channel], x.width, out, tile.width, tile.count, count});
                   }
                 });
    for (std::size_t r = 0; input + tile.width > inputs_ && r < tile.count; ++r)
      std::fill(&tile[r][inputs_ - input], tile[r].data() + tile.width, 0.0F);
  }

  /// Adds outputs `[first, end)` of every partial to the gradients.
  void merge(std::size_t first, std::size_t end) const {
    for (std::size_t output = first; output < end; ++output) {
      float* const total = partial_row(0, output);
      float& bias = partial_row(0, dy_.width)[output];
      for (std::size_t slab = 1; slab < slabs_.count; ++slab) {
        executor_.micro.scale({partial_row(slab, output), total, inputs_, true}, 1);
        bias += partial_row(slab, dy_.width)[output];
      }
      for_channels(terms_, 0, inputs_,
                   [&](const auto& term, std::size_t, std::size_t from, std::size_t count) {
                     executor_.micro.scale(
                         {total + from, term.weight_gradient[output].data(), count, true}, 1);
                   });
      if (!bias_gradient_.empty()) bias_gradient_[output] += bias;
    }
  }

  Executor& executor_;
  std::span<const kernel::Term<T>> terms_;
  Rows<const T> dy_;
  kernel::Gate<T> gate_;
  std::span<float> bias_gradient_;
  std::size_t inputs_ = 0;
  std::size_t vectors_ = 0;
  std::size_t strips_ = 0;
  std::size_t stride_ = 0;
  std::size_t partial_size_ = 0;
  Slabs slabs_;
  float* partials_ = nullptr;
};

}  // namespace sagebrush::detail::cpu

#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <utility>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/backend/cpu/executor.hpp"
#include "sagebrush/backend/cpu/gradient_slabs.hpp"
#include "sagebrush/backend/cpu/product.hpp"

namespace sagebrush::detail::cpu {

/// The gradients of a layer's weights and bias: a small product summed over very many rows.
///
/// The rows are cut into slabs, each summed into a partial result of its own, and the partials are
/// then added in order. The activation's derivative and the bias's sum ride along with the packing
/// of the output gradient, so that it is read once.
template <class T>
class WeightGradient {
 public:
  WeightGradient(Executor& executor, std::span<const kernel::Term<T>> terms, Rows<const T> dy,
                 kernel::Gate<T> gate, std::span<float> bias_gradient)
      : executor_(executor),
        micro_(executor.micro.for_width(dy.width)),
        terms_(terms),
        dy_(dy),
        gate_(gate),
        bias_gradient_(bias_gradient),
        stride_(round_up(dy.width, micro_.lanes)) {
    for (const auto& term : terms) inputs_ += term.input.layout.channels;
  }

  /// The most scratch memory for a layer of two terms whose weights are `[out, in]`, here or in a
  /// SparseWeightGradient.
  static std::size_t scratch_bytes(std::size_t out, std::size_t in, std::size_t threads) {
    const std::size_t columns = round_up(out, widest_vector);
    const std::size_t partial = (round_up(2 * in, widest_vector) + 1) * columns * sizeof(float);
    return std::min(Slabs::most * partial, std::max(partial, Slabs::most_bytes)) +
           (threads * chunk_rows * std::min(block_width, columns) * sizeof(float));
  }

  void run() {
    if (dy_.count == 0) return;
    slabs_ = Slabs(dy_.count, chunk_rows, (inputs_ + 1) * round_up(dy_.width, widest_vector));

    executor_.scratch.reset();
    partials_ = allocate<float>(executor_.scratch, slabs_.count * partial_size()).data();
    const std::size_t packed_size = chunk_rows * std::min(block_width, stride_);
    float* const packed =
        allocate<float>(executor_.scratch, executor_.pool.size() * packed_size).data();

    const std::size_t down = ceil_div(inputs_, block_depth);
    const std::size_t across = ceil_div(dy_.width, block_width);
    executor_.for_tasks(slabs_.count * down * across, [&](std::size_t task, std::size_t thread) {
      sum_slab(task / (down * across), task / across % down * block_depth,
               task % across * block_width, packed + (thread * packed_size));
    });
    executor_.for_ranges(inputs_ + 1, slabs_.count * stride_,
                         [&](std::size_t first, std::size_t end) { merge(first, end); });
  }

 private:
  static constexpr std::size_t chunk_rows = 120;

  /// A partial is the transposed gradient: a row per input channel, and a last one for the bias.
  std::size_t partial_size() const { return (inputs_ + 1) * stride_; }
  float* partial_row(std::size_t slab, std::size_t input) const {
    return partials_ + (slab * partial_size()) + (input * stride_);
  }

  /// One block of one slab's partial.
  // NOLINTNEXTLINE(readability-non-const-parameter): pack_gradient() writes to it
  void sum_slab(std::size_t slab, std::size_t input, std::size_t column, float* packed) const {
    const std::size_t columns = std::min(block_width, dy_.width - column);
    const std::size_t padded = std::min(block_width, stride_ - column);
    const std::size_t begin = slab * slabs_.rows;
    const std::size_t end = std::min(begin + slabs_.rows, dy_.count);
    std::array<float, block_width> sums{};
    for (std::size_t row = begin; row < end; row += chunk_rows) {
      const std::size_t rows = std::min(chunk_rows, end - row);
      pack_gradient(micro_, dy_, gate_, {row, rows, column, columns}, packed, sums.data());
      const std::size_t next_rows = std::min(chunk_rows, end - row - rows);
      // The terms take turns to prefetch the two arrays that the next chunk's packing reads.
      std::array<const T*, 2> wanted = {dy_.data, gate_.output};
      for_channels(terms_, input, input + block_depth,
                   [&](const auto& term, std::size_t channel, std::size_t to, std::size_t count) {
                     const Rows<const T> x = term.input.by_position();
                     const auto next = [&](const T* array, std::size_t width) {
                       if (array == nullptr || width > block_width) return std::span<const float>();
                       return to_prefetch(array + ((row + rows) * width), next_rows * width);
                     };
                     const bool last = to + count == std::min(input + block_depth, inputs_);
                     multiply(&x[row][channel], x.width, rows,
                              {.right = packed,
                               .rows = count,
                               .columns = padded,
                               .out = partial_row(slab, to) + column,
                               .out_stride = stride_,
                               .accumulate = row != begin,
                               .upcoming = {next(x.data, x.width),
                                            next(std::exchange(wanted[0], nullptr), dy_.width),
                                            next(last ? wanted[1] : nullptr, dy_.width)}});
                   });
    }
    if (input == 0) std::copy_n(sums.begin(), padded, partial_row(slab, inputs_) + column);
  }

  /// `product`, whose left operand is the transpose of `depth` rows that start at `x`.
  void multiply(const T* x, std::size_t stride, std::size_t depth, Product product) const {
    Strip left{.row_step = 1, .step = stride, .depth = depth};
    product.left = std::span(&left, 1);
    if constexpr (is_float<T>) {
      left.data = x;
      micro_.multiply(product);
    } else {
      constexpr std::size_t band = 48;  // Channels that are widened at a time.
      Uninitialised<float, chunk_rows * band> room;
      left.data = room.data();
      const std::size_t channels = product.rows;
      const auto upcoming = product.upcoming;
      for (std::size_t first = 0; first < channels; first += band) {
        left.step = product.rows = std::min(band, channels - first);
        const Conversion<T, float> part{x + first, stride, room.data(),
                                        left.step, depth,  left.step};
        half_kernels<T>(micro_).widen(part.joined());
        for (std::size_t i = 0; i < upcoming.size(); ++i) {
          const std::size_t share = upcoming[i].size() / channels;
          product.upcoming[i] = upcoming[i].subspan(first * share, product.rows * share);
        }
        micro_.multiply(product);
        product.out += product.rows * product.out_stride;
      }
    }
  }

  /// Adds rows `[first, end)` of every partial to the gradients.
  void merge(std::size_t first, std::size_t end) const {
    for (std::size_t slab = 1; slab < slabs_.count; ++slab) {
      micro_.scale({partial_row(slab, first), partial_row(0, first), (end - first) * stride_, true},
                   1);
    }
    for_channels(terms_, first, end,
                 [&](const auto& term, std::size_t channel, std::size_t from, std::size_t count) {
                   for (std::size_t o = 0; o < dy_.width; ++o) {
                     float* const to = &term.weight_gradient[o][channel];
                     for (std::size_t i = 0; i < count; ++i) to[i] += partial_row(0, from + i)[o];
                   }
                 });
    if (end > inputs_ && !bias_gradient_.empty()) {
      micro_.scale({partial_row(0, inputs_), bias_gradient_.data(), dy_.width, true}, 1);
    }
  }

  Executor& executor_;
  const Microkernels& micro_;
  std::span<const kernel::Term<T>> terms_;
  Rows<const T> dy_;
  kernel::Gate<T> gate_;
  std::span<float> bias_gradient_;
  std::size_t stride_;
  std::size_t inputs_ = 0;
  Slabs slabs_;
  float* partials_ = nullptr;
};

}  // namespace sagebrush::detail::cpu

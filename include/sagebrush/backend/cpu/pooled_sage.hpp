#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/backend/cpu/aggregate.hpp"
#include "sagebrush/backend/cpu/executor.hpp"
#include "sagebrush/backend/cpu/gradient_slabs.hpp"
#include "sagebrush/backend/cpu/precision.hpp"

namespace sagebrush::detail::cpu {

/// Computes a kernel::PooledSage one node at a time, so that the hidden image never leaves the
/// processor's cache.
///
/// A node's slopes are the product of its inputs with ReLU's derivative, summed over the positions.
/// That is the weight gradient's own arithmetic, done while the inputs are at hand.
template <class T>
class PooledSage {
  using Layer = kernel::PooledSage;

 public:
  PooledSage(Executor& executor, const Layer& layer, Rows<T> out)
      : executor_(executor),
        micro_(executor.micro.for_width(out.width)),
        layer_(layer),
        out_(out),
        channels_(layer.rows.layout.channels),
        positions_(layer.rows.layout.positions()),
        span_(std::min(positions_, tile_size / channels_)),
        // Whole lines apart, but not a power of two, so that the channels use different cache sets.
        stride_(span_ == positions_ ? span_ : span_ + floats_per_line),
        width_(round_up(out.width, micro_.lanes)),
        chunk_(std::min(RectifiedSum::most_positions,
                        layer.dropout.rate > 0 ? mask_size / width_ : mask_size)),
        own_(executor.micro, SourceRows(layer.rows), nullptr, Reduce::sum, span_),
        neighbors_(executor.micro, SourceRows(layer.rows), &layer.edges, layer.reduce, span_) {
    executor.scratch.reset();
    pack(allocate<float>(executor.scratch, ((2 * channels_) + 2) * width_));
  }

  void run() const {
    executor_.for_ranges(out_.count, positions_ * width_ / 2,
                         [&](std::size_t first, std::size_t end) {
                           Workspace room(layer_.rows);
                           for (std::size_t v = first; v < end; ++v) run_node(v, room);
                         });
  }

 private:
  static constexpr std::size_t floats_per_line = 16;
  static constexpr std::size_t tile_size = RowReducer::tile_size;
  static constexpr std::size_t mask_size = 8 * Layer::most_outputs;
  /// Slopes are summed in blocks of about this many positions, and the blocks are then added. One
  /// running sum of floats would drift over a large volume.
  static constexpr std::size_t block_positions = 1U << 15U;

  using Totals = std::array<double, Layer::most_outputs>;

  /// Some positions of one node.
  struct Chunk {
    std::size_t node = 0;
    std::size_t position = 0;
    std::size_t count = 0;
    const float* inputs = nullptr;  ///< Once they have been read.
  };

  struct Workspace {
    explicit Workspace(const StoredRows& rows)
        : scaling({rows.centers, rows.scales}, rows.layout.positions()) {}

    RowReducer::Scaling scaling;
    /// The node's own channels over one span of positions, and then its neighbours'.
    Uninitialised<float, 2 * (tile_size + (Layer::most_channels * floats_per_line))> inputs;
    Uninitialised<float, mask_size> mask;
    Uninitialised<float, RectifiedSum::room_size> derivatives;
  };

  /// A row for each input channel, one for the bias, and one of ones.
  void pack(std::span<float> room) {
    std::ranges::fill(room, 0.0F);
    packed_ = {room.data(), room.size() / width_, width_};
    for (std::size_t o = 0; o < out_.width; ++o) {
      for (std::size_t c = 0; c < channels_; ++c) {
        packed_[c][o] = layer_.self[o][c];
        packed_[channels_ + c][o] = layer_.neighbors[o][c] * layer_.neighbor_factor;
      }
    }
    std::ranges::copy(layer_.bias, packed_[2 * channels_].begin());
    std::ranges::fill(ones(), 1.0F);
  }

  std::span<float> ones() const { return packed_[packed_.count - 1]; }

  void run_node(std::size_t v, Workspace& room) const {
    Totals total;  // NOLINT(*-member-init): filled below
    std::fill_n(total.begin(), out_.width, 0.0);
    const Rows<float> slopes = layer_.slopes.empty() ? Rows<float>() : layer_.slopes_of(v);
    std::ranges::fill(slopes.flat(), 0.0F);
    const std::size_t block =
        slopes.data == nullptr ? positions_ : round_up(block_positions, span_);
    run_spans({v, 0, std::min(block, positions_)}, slopes, room, total);
    for (std::size_t first = block; first < positions_; first += block)
      add_block({v, first, std::min(block, positions_ - first)}, slopes, room, total);
    for (std::size_t o = 0; o < out_.width; ++o)
      out_[v][o] = T(static_cast<float>(total[o] / static_cast<double>(positions_)));
  }

  /// Out of line, so that only large rows touch this much of the stack.
  [[gnu::noinline]] void add_block(const Chunk& block, Rows<float> slopes, Workspace& room,
                                   Totals& total) const {
    Uninitialised<float, ((2 * Layer::most_channels) + 1) * Layer::most_outputs> own;
    std::fill_n(own.data(), slopes.size(), 0.0F);
    run_spans(block, {own.data(), slopes.count, slopes.width}, room, total);
    micro_.scale({own.data(), slopes.data, slopes.size(), true}, 1);
  }

  void run_spans(const Chunk& block, Rows<float> slopes, Workspace& room, Totals& total) const {
    std::array<float, Layer::most_outputs> sums;  // NOLINT(*-member-init): filled below
    const std::size_t end = block.position + block.count;
    for (std::size_t position = block.position; position < end; position += span_) {
      const std::size_t length = std::min(span_, end - position);
      read(block.node, position, length, room);
      std::fill_n(sums.begin(), width_, 0.0F);
      for (std::size_t done = 0; done < length; done += chunk_) {
        run_chunk({block.node, position + done, std::min(chunk_, length - done),
                   room.inputs.data() + done},
                  slopes, room, sums.data());
      }
      for (std::size_t o = 0; o < out_.width; ++o) total[o] += sums[o];
    }
  }

  void read(std::size_t v, std::size_t position, std::size_t length, Workspace& room) const {
    const std::size_t together = span_ == positions_ ? channels_ : 1;
    for (std::size_t c = 0; c < channels_; c += together) {
      const std::size_t first = (c * positions_) + position;
      float* const to = room.inputs.data() + (c * stride_);
      own_.reduce(v, {first, together * length, to}, room.scaling);
      neighbors_.reduce(v, {first, together * length, to + (channels_ * stride_)}, room.scaling);
    }
  }

  // NOLINTNEXTLINE(readability-non-const-parameter): the microkernel adds to it
  void run_chunk(const Chunk& chunk, Rows<float> slopes, Workspace& room, float* sums) const {
    const bool drops = layer_.dropout.rate > 0;
    if (drops) draw_mask(chunk, room.mask.data());
    micro_.sum_rectified({.inputs = chunk.inputs,
                          .input_stride = stride_,
                          .depth = 2 * channels_,
                          .positions = chunk.count,
                          .width = width_,
                          .weights = packed_.data,
                          .bias = packed_[2 * channels_].data(),
                          .factors = drops ? room.mask.data() : ones().data(),
                          .factor_stride = drops ? width_ : 0,
                          .sums = sums,
                          .slopes = slopes.data,
                          .slope_stride = slopes.width,
                          .room = room.derivatives.data()});
  }

  /// What dropout multiplies each output by.
  void draw_mask(const Chunk& chunk, float* mask) const {
    std::fill_n(mask, chunk.count * width_, 1.0F);
    const std::size_t together = width_ == out_.width ? chunk.count : 1;
    for (std::size_t p = 0; p < chunk.count; p += together) {
      float* const row = mask + (p * width_);
      executor_.micro.dropout({row, row, together * out_.width}, layer_.dropout,
                              ((chunk.node * positions_) + chunk.position + p) * out_.width);
    }
  }

  Executor& executor_;
  const Microkernels& micro_;
  const Layer& layer_;
  Rows<T> out_;
  std::size_t channels_;
  std::size_t positions_;
  std::size_t span_;    // The positions that are read at a time.
  std::size_t stride_;  // Between the channels of Workspace::inputs.
  std::size_t width_;   // The outputs, in whole vectors.
  std::size_t chunk_;   // The positions that are multiplied at a time.
  RowReducer own_;
  RowReducer neighbors_;
  Rows<float> packed_{};
};

/// Each slab of nodes is summed into a partial result of its own, and those are added in order.
template <class T>
void pooled_sage_gradient(Executor& executor, const kernel::PooledSage& layer, Rows<const T> dy,
                          const kernel::PooledSage::Gradients& out) {
  if (dy.count == 0) return;
  const std::size_t size = layer.slopes_per_node();
  const Slabs slabs(dy.count, 8, size);
  executor.scratch.reset();
  const Rows<float> partials{allocate<float>(executor.scratch, slabs.count * size).data(),
                             slabs.count, size};
  executor.for_tasks(slabs.count, [&](std::size_t slab, std::size_t /*thread*/) {
    std::ranges::fill(partials[slab], 0.0F);
    Room<T, kernel::PooledSage::most_outputs> room;
    for (std::size_t v = slab * slabs.rows; v < std::min((slab + 1) * slabs.rows, dy.count); ++v) {
      const float* const gradient = widen(executor.micro, dy[v].data(), dy.width, room.data());
      const Rows<float> slopes = layer.slopes_of(v);
      for (std::size_t input = 0; input < slopes.count; ++input) {
        executor.micro.scale_each({gradient, &partials[slab][input * slopes.width], dy.width, true},
                                  slopes[input].data());
      }
    }
  });
  for (std::size_t slab = 1; slab < slabs.count; ++slab)
    executor.micro.scale({partials[slab].data(), partials.data, size, true}, 1);

  const std::size_t channels = layer.rows.layout.channels;
  const Rows<float> total{partials.data, (2 * channels) + 1, size / ((2 * channels) + 1)};
  const auto positions = static_cast<float>(layer.rows.layout.positions());
  for (std::size_t o = 0; o < dy.width; ++o) {
    for (std::size_t c = 0; c < channels; ++c) {
      out.self[o][c] += total[c][o] / positions;
      out.neighbors[o][c] += total[channels + c][o] / positions * layer.neighbor_factor;
    }
    if (!out.bias.empty()) out.bias[o] += total[2 * channels][o] / positions;
  }
}

}  // namespace sagebrush::detail::cpu

#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/backend/cpu/engine.hpp"
#include "sagebrush/backend/cpu/transpose.hpp"

namespace sagebrush::detail::cpu {

/// A block of the right operand has at most this many rows and columns: 256 KiB, half an L2 cache.
inline constexpr std::size_t block_depth = 256;
inline constexpr std::size_t block_width = 256;

/// `out = epilogue(sum of tall matrices times small ones)`: a layer's output, or its input's
/// gradient. The small ones are packed once; then each task takes some rows through all of them.
class TallProduct {
 public:
  /// Whether weights `[out, in]` are applied as `input * weight^T` or as `input * weight`.
  enum class Weights : bool { transposed, as_stored };

  TallProduct(Engine& engine, std::span<const kernel::Term<float>> terms, Weights weights,
              const kernel::Epilogue<float>& epilogue, Sink<float> out)
      : engine_(engine),
        weights_(weights),
        epilogue_(epilogue),
        out_(out.view.by_position()),
        accumulate_(out.accumulate),
        padded_width_(round_up(out_.width, engine.micro.lanes)) {
    engine.scratch.reset();
    plan(terms);
    if (!epilogue.bias.empty()) {
      bias_ = allocate<float>(engine.scratch, padded_width_);
      std::fill(std::copy(epilogue.bias.begin(), epilogue.bias.end(), bias_.begin()), bias_.end(),
                0);
    }
  }

  void run() const {
    engine_.for_tasks(blocks_.size(), [&](std::size_t i, std::size_t) { pack(blocks_[i]); });
    // Enough rows to repay loading the packed weights, and a whole number of register tiles.
    constexpr std::size_t fewest_rows = 48;
    const std::size_t rows =
        fewest_rows * ceil_div(Engine::grain, fewest_rows * std::max<std::size_t>(out_.width, 1));
    const std::size_t step = blocks_.size() > 2 ? fewest_rows : rows;
    engine_.for_tasks(ceil_div(out_.count, step), [&](std::size_t task, std::size_t) {
      multiply(task * step, std::min(step, out_.count - (task * step)));
    });
  }

 private:
  /// A run of one term's input channels.
  struct Slice {
    Rows<const float> input;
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

  void plan(std::span<const kernel::Term<float>> terms) {
    std::size_t most = 0;
    for (const auto& term : terms) most += ceil_div(term.input.layout.channels, block_depth);
    const std::span<DepthBlock> room = allocate<DepthBlock>(engine_.scratch, most);
    std::size_t used = 0;
    for (const auto& term : terms) {
      const Rows<const float> input = term.input.by_position();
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
      block.packed = allocate<float>(engine_.scratch, block.depth * padded_width_).data();
    }
  }

  void pack(const DepthBlock& block) const {
    const std::size_t panel_width = engine_.micro.panel_width;
    for (std::size_t column = 0; column < out_.width; column += panel_width) {
      const std::size_t width = std::min(panel_width, out_.width - column);
      const std::size_t stride = std::min(panel_width, padded_width_ - column);
      float* to = block.packed + (column * block.depth);
      if (width != stride) std::fill_n(to, block.depth * stride, 0.0F);
      for (const Slice& slice : std::span(block.slices.data(), block.count)) {
        if (weights_ == Weights::transposed) {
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

  void multiply(std::size_t row, std::size_t rows) const {
    float* const out = out_[row].data();
    for (const DepthBlock& block : blocks_) {
      std::array<Strip, DepthBlock::most_slices> left;
      for (std::size_t i = 0; i < block.count; ++i) {
        const Slice& slice = block.slices[i];
        left[i] = {&slice.input[row][slice.first], slice.input.width, 1, slice.depth};
      }
      const bool last = &block == &blocks_.back();
      for (std::size_t column = 0; column < out_.width; column += block_width) {
        engine_.micro.multiply({.left = std::span(left.data(), block.count),
                                .right = block.packed + (column * block.depth),
                                .rows = rows,
                                .columns = std::min(block_width, out_.width - column),
                                .out = out + column,
                                .out_stride = out_.width,
                                .accumulate = accumulate_ || &block != blocks_.data(),
                                .bias = last && !bias_.empty() ? &bias_[column] : nullptr,
                                .relu = last && epilogue_.relu});
      }
    }
    if (epilogue_.dropout.rate > 0) {
      engine_.micro.dropout({out, out, rows * out_.width}, epilogue_.dropout, row * out_.width);
    }
  }

  Engine& engine_;
  Weights weights_;
  kernel::Epilogue<float> epilogue_;
  Rows<float> out_;
  bool accumulate_;
  std::size_t padded_width_;
  std::span<DepthBlock> blocks_;
  std::span<float> bias_;
};

}  // namespace sagebrush::detail::cpu

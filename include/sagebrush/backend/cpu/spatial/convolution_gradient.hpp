#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "sagebrush/backend/cpu/spatial/patches.hpp"
#include "sagebrush/backend/cpu/spatial/workers.hpp"

namespace sagebrush::detail::cpu {

/// The gradients of a convolution's weights and bias: each patch, transposed, times its part of the
/// output's gradient. As in WeightGradient, slabs of boxes sum into partial results, which are then
/// added in order.
class ConvolutionGradient {
 public:
  /// The output's gradient, and a kernel::Gate for it.
  struct Gated {
    FloatReader gradient;
    FloatReader output;
    float scale = 1;
  };

  ConvolutionGradient(Executor& executor, const ConvolutionMicrokernels& micro,
                      const FloatReader& x, const WindowWalk& walk, const Gated& dy,
                      Rows<float> weight_gradient, std::span<float> bias_gradient)
      : executor_(executor),
        micro_(micro),
        x_(x),
        walk_(walk),
        dy_(dy),
        weight_gradient_(weight_gradient),
        bias_gradient_(bias_gradient),
        workers_(executor, weight_gradient),
        tiling_(walk, micro.lanes, workers_.assured()),
        patches_(walk, tiling_, micro, executor.scratch),
        depth_(tiling_.depth),
        columns_(tiling_.columns),
        partial_size_(((tiling_.layers * depth_) + 1) * columns_) {}

  [[gnu::noinline]] void run() {
    if (tiling_.boxes() == 0) return;
    const std::size_t room = workers_.assured() / 2 / partial_size_;
    slab_boxes_ = std::max(ceil_div(tiling_.boxes(), std::clamp<std::size_t>(room, 1, most_slabs)),
                           tiling_.task_boxes());
    slabs_ = ceil_div(tiling_.boxes(), slab_boxes_);
    partials_ = allocate<float>(executor_.scratch, slabs_ * partial_size_).data();

    // Large weights leave room for few slabs, so tasks share one, and each makes its own patches.
    const std::size_t parts = std::min(ceil_div(16, slabs_), ceil_div(depth_, 192));
    const std::size_t part = round_up(ceil_div(depth_, parts), 24);
    const std::size_t floats =
        tiling_.patch + tiling_.product + (2 * tiling_.product_line) + columns_;
    workers_.run(slabs_ * ceil_div(depth_, part), floats, (slabs_ * partial_size_) + (2 * depth_),
                 [&](std::size_t task, float* buffer) {
                   const std::size_t first = task / slabs_ * part;
                   sum_slab(task % slabs_, first, std::min(part, depth_ - first), buffer);
                 });

    patches_.for_channels(executor_,
                          [&](std::size_t first, std::size_t end) { merge(first, end); });
    if (bias_gradient_.empty()) return;
    executor_.micro.scale(
        {total(tiling_.layers * depth_, 1), bias_gradient_.data(), bias_gradient_.size(), true}, 1);
  }

 private:
  static constexpr std::size_t most_slabs = 64;

  /// A partial has a row for each layer and step, and a last one for the bias.
  float* partial_row(std::size_t slab, std::size_t row) const {
    return partials_ + (slab * partial_size_) + (row * columns_);
  }

  /// Steps `[first, first + count)` of one slab's partial.
  void sum_slab(std::size_t slab, std::size_t first, std::size_t count, float* patch) const {
    const std::size_t stride = tiling_.product_layer;
    float* const packed = patch + tiling_.patch;
    float* const room = packed + tiling_.product;
    float* const sums = room + (2 * tiling_.product_line);
    const std::size_t begin = slab * slab_boxes_;
    const std::size_t end = std::min(begin + slab_boxes_, tiling_.boxes());
    for (std::size_t i = begin; i < end; ++i) {
      PrefetchList upcoming(tiling_.products() / depth_ * count);
      if (i + 1 < end) announce(tiling_.box(i + 1), upcoming);
      const Box box = tiling_.box(i);
      const std::size_t rows = tiling_.row_of(box.planes(), 0);
      patches_.fill(x_, box, patch);
      std::fill_n(sums, columns_, 0.0F);
      pack(box,
           {.channels = walk_.target.channels,
            .panel_rows = rows,
            .rows = tiling_.size[2],
            .sums = sums},
           packed, room);
      if (tiling_.winograd()) micro_.transform_output_gradients(packed, stride, rows * columns_);
      for (std::size_t layer = 0; layer < tiling_.layers; ++layer) {
        micro_.multiply({.data = patch + (layer * tiling_.patch_layer),
                         .rows = patches_.tables().steps.subspan(first, count),
                         .steps = patches_.tables().anchors.first(rows),
                         .right = packed + (layer * stride),
                         .panel_rows = rows,
                         .columns = columns_,
                         .out = partial_row(slab, (layer * depth_) + first),
                         .accumulate = i != begin,
                         .upcoming = &upcoming});
      }
      if (first != 0) continue;
      executor_.micro.scale(
          {sums, partial_row(slab, tiling_.layers * depth_), columns_, i != begin}, 1);
    }
  }

  void announce(const Box& box, PrefetchList& upcoming) const {
    patches_.announce_source(x_, box, upcoming);
    patches_.announce_target(dy_.gradient, box, upcoming);
    if (dy_.output) patches_.announce_target(dy_.output, box, upcoming);
  }

  /// A box's part of the gradient, with zeros for anchors beyond the output. `room` takes two
  /// lines.
  void pack(const Box& box, LinePack line, float* packed, float* room) const {
    const Grid& grid = walk_.target.grid;
    const std::size_t length = box.size[2] * line.channels;
    for (std::size_t plane = 0; plane < box.planes(); ++plane) {
      const std::size_t node = box.node + (plane / box.size[0]);
      const std::size_t d = box.first[0] + (plane % box.size[0]);
      for (std::size_t h = 0; h < tiling_.size[1]; ++h) {
        line.packed = packed + tiling_.layer_of(h);
        line.first_row = tiling_.row_of(plane, h);
        line.count = h < box.size[1] ? box.size[2] : 0;
        if (line.count != 0) {
          const std::size_t y = (((node * grid.depth) + d) * grid.height) + box.first[1] + h;
          const std::size_t at = ((y * grid.width) + box.first[2]) * line.channels;
          line.gradient = dy_.gradient.read(at, length, room);
          if (dy_.output) line.gate = {dy_.output.read(at, length, room + length), dy_.scale};
        }
        micro_.pack_line(line);
      }
    }
  }

  /// Adds some rows of every partial to the first's, and returns those.
  const float* total(std::size_t row, std::size_t count) const {
    for (std::size_t slab = 1; slab < slabs_; ++slab) {
      executor_.micro.scale({partial_row(slab, row), partial_row(0, row), count * columns_, true},
                            1);
    }
    return partial_row(0, row);
  }

  /// Adds every partial's rows for input channels `[first, end)` to the weights' gradient.
  void merge(std::size_t first, std::size_t end) const {
    for (std::size_t row = first; row < depth_; row += walk_.source.channels) {
      for (std::size_t layer = 0; layer < tiling_.layers; ++layer) {
        total((layer * depth_) + row, end - first);
      }
      if (!tiling_.winograd()) continue;
      micro_.transform_weight_gradients(partial_row(0, row), depth_ * columns_,
                                        (end - first) * columns_);
    }
    const std::size_t apart = weight_gradient_.width;
    patches_.for_weights(first, end, [&](std::size_t step, std::size_t column, std::size_t index) {
      const std::size_t used = std::min(micro_.panel_width, weight_gradient_.count - column);
      for (std::size_t tap = 0; tap < (tiling_.winograd() ? Winograd::taps : 1); ++tap) {
        const float* const from = partial_row(0, (tap * depth_) + step) + column;
        float* const to = weight_gradient_.data + index + (tap * walk_.axes[2].taps);
        for (std::size_t i = 0; i < used; ++i) to[i * apart] += from[i];
      }
    });
  }

  Executor& executor_;
  const ConvolutionMicrokernels& micro_;
  const FloatReader& x_;
  const WindowWalk& walk_;
  const Gated& dy_;
  Rows<float> weight_gradient_;
  std::span<float> bias_gradient_;
  Workers workers_;
  Tiling tiling_;
  Patches patches_;
  std::size_t depth_;
  std::size_t columns_;
  std::size_t partial_size_;
  std::size_t slab_boxes_ = 0;
  std::size_t slabs_ = 0;
  float* partials_ = nullptr;
};

}  // namespace sagebrush::detail::cpu

#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "sagebrush/backend/cpu/spatial/patches.hpp"
#include "sagebrush/backend/cpu/spatial/workers.hpp"

namespace sagebrush::detail::cpu {

/// A convolution's output, or its input's gradient. The weights are packed once; then each task
/// takes some boxes through a patch, a product for each phase or layer, and the epilogue.
class Convolution {
 public:
  Convolution(Executor& executor, const ConvolutionMicrokernels& micro, const FloatReader& source,
              Rows<const float> weight, const WindowWalk& walk,
              const kernel::Epilogue<float>& epilogue, const FloatWriter& target)
      : executor_(executor),
        micro_(micro),
        source_(source),
        weight_(weight),
        walk_(walk),
        epilogue_(epilogue),
        target_(target),
        workers_(executor, weight),
        tiling_(walk, micro.lanes, workers_.assured()),
        patches_(walk, tiling_, micro, executor.scratch) {}

  [[gnu::noinline]] void run() {
    if (tiling_.boxes() == 0) return;
    const std::size_t columns = tiling_.columns;
    const std::size_t depth = patches_.tables().steps.size();
    const std::size_t packed_size = tiling_.layers * depth * columns;
    packed_ = allocate<float>(executor_.scratch, packed_size + columns).data();
    bias_ = packed_ + packed_size;
    std::fill(std::copy(epilogue_.bias.begin(), epilogue_.bias.end(), bias_), bias_ + columns,
              0.0F);
    patches_.for_channels(executor_, [&](std::size_t first, std::size_t end) { pack(first, end); });

    const std::size_t boxes = tiling_.boxes();
    const std::size_t run = tiling_.task_boxes();
    workers_.run(ceil_div(boxes, run), tiling_.patch + tiling_.product + tiling_.product_line,
                 packed_size + (2 * tiling_.depth), [&](std::size_t task, float* buffer) {
                   convolve(task * run, std::min(boxes, (task + 1) * run), buffer);
                 });
  }

 private:
  /// The rows of each layer's right operand that belong to source channels `[first, end)`.
  void pack(std::size_t first, std::size_t end) const {
    const std::size_t depth = patches_.tables().steps.size();
    const std::size_t apart = walk_.weight_index(0, 1);
    const std::size_t below = walk_.axes[2].taps;
    patches_.for_weights(first, end, [&](std::size_t step, std::size_t column, std::size_t index) {
      const std::size_t width = std::min(micro_.panel_width, tiling_.columns - column);
      const std::size_t used = std::min(width, walk_.target.channels - column);
      const std::size_t stride = tiling_.columns * depth;
      float* const to = packed_ + (column * depth) + (step * width);
      const std::size_t taps = tiling_.winograd() ? Winograd::taps : 1;
      for (std::size_t tap = 0; tap < taps; ++tap) {
        const float* const from = weight_.data + index + (tap * below);
        float* const row = to + ((walk_.backward ? taps - 1 - tap : tap) * stride);
        for (std::size_t i = 0; i < used; ++i) row[i] = from[i * apart];
        std::fill(row + used, row + width, 0.0F);
      }
      if (tiling_.winograd()) micro_.transform_weights(to, stride, width);
    });
  }

  void convolve(std::size_t first, std::size_t end, float* patch) const {
    for (std::size_t i = first; i < end; ++i) {
      const Box box = tiling_.box(i);
      PrefetchList upcoming(tiling_.products());
      if (i + 1 < end) patches_.announce_source(source_, tiling_.box(i + 1), upcoming);
      patches_.announce_target(target_, box, upcoming);
      patches_.fill(source_, box, patch);
      multiply(box, patch, patch + tiling_.patch, upcoming);
    }
  }

  void multiply(const Box& box, const float* patch, float* product, PrefetchList& upcoming) const {
    const std::size_t columns = tiling_.columns;
    const std::size_t rows = tiling_.row_of(box.planes(), 0);
    const std::size_t stride = tiling_.product_layer;
    const Triple phases = walk_.phases();
    for (std::size_t p = 0, first_step = 0; p < volume(phases); ++p) {
      const Triple phase = unravel(p, phases);
      const std::size_t depth = volume(patches_.tap_counts(phase)) * walk_.source.channels;
      if (depth == 0) std::fill_n(product, stride, 0.0F);
      for (std::size_t layer = 0; depth != 0 && layer < tiling_.layers; ++layer) {
        micro_.multiply({.data = patch + (layer * tiling_.patch_layer),
                         .rows = patches_.tables().anchors.first(rows),
                         .steps = patches_.tables().steps.subspan(first_step, depth),
                         .right = packed_ + (layer * columns * patches_.tables().steps.size()),
                         .panel_rows = patches_.tables().steps.size(),
                         .first_step = first_step,
                         .columns = columns,
                         .out = product + (layer * stride),
                         .upcoming = &upcoming});
      }
      first_step += depth;
      if (tiling_.winograd()) micro_.transform_products(product, stride, rows * columns);
      store(box, phase, product);
    }
  }

  void store(const Box& box, const Triple& phase, float* product) const {
    const Grid& grid = walk_.target.grid;
    const Triple phases = walk_.phases();
    const std::size_t w = (box.first[2] * phases[2]) + phase[2];
    if (w >= grid.width) return;
    const std::size_t count = std::min(box.size[2], ceil_div(grid.width - w, phases[2]));
    for (std::size_t plane = 0; plane < box.planes(); ++plane) {
      const std::size_t node = box.node + (plane / box.size[0]);
      const std::size_t d = ((box.first[0] + (plane % box.size[0])) * phases[0]) + phase[0];
      for (std::size_t line = 0; d < grid.depth && line < box.size[1]; ++line) {
        const std::size_t h = ((box.first[1] + line) * phases[1]) + phase[1];
        if (h >= grid.height) break;
        store_line(
            product + tiling_.layer_of(line) + (tiling_.row_of(plane, line) * tiling_.columns),
            (((((node * grid.depth) + d) * grid.height) + h) * grid.width) + w, count, phases[2],
            product + tiling_.product);
      }
    }
  }

  /// To `count` positions of the target, `step` apart. Halves go by way of `room`.
  void store_line(const float* from, std::size_t position, std::size_t count, std::size_t step,
                  float* room) const {
    const std::size_t channels = walk_.target.channels;
    const std::size_t first = position * channels;
    const bool direct = target_.floats() != nullptr;
    float* const to = direct ? target_.floats() + first : room;
    micro_.store_line({.from = from,
                       .to = to,
                       .to_stride = direct ? step * channels : channels,
                       .count = count,
                       .channels = channels,
                       .bias = bias_,
                       .relu = epilogue_.relu,
                       .accumulate = direct && target_.accumulates()});
    if (epilogue_.dropout.rate > 0) {
      executor_.micro.dropout({to, to, count * channels}, epilogue_.dropout, first);
    }
    const std::size_t run = step == 1 ? count * channels : channels;
    for (std::size_t i = 0; !direct && i < count * channels; i += run) {
      target_.write(room + i, first + (i * step), run);
    }
  }

  Executor& executor_;
  const ConvolutionMicrokernels& micro_;
  const FloatReader& source_;
  Rows<const float> weight_;
  const WindowWalk& walk_;
  const kernel::Epilogue<float>& epilogue_;
  const FloatWriter& target_;
  Workers workers_;
  Tiling tiling_;
  Patches patches_;
  float* packed_ = nullptr;
  float* bias_ = nullptr;
};

}  // namespace sagebrush::detail::cpu

#pragma once

// A parameter's gradient is a sum over every position. Blocks sum slabs of the positions, and then
// a tree adds the slabs' sums, so the order depends on the shapes alone.

#include <algorithm>
#include <cstddef>
#include <span>

#include "sagebrush/cuda/detail/kernels.hpp"

namespace sagebrush::detail::gpu::layers {

/// A row of sums for each slab, within Engine::work_bytes() unless there is only one.
class Slabs {
 public:
  /// There are `pieces` of work to share out, and `blocks` blocks work on each slab.
  Slabs(Engine& engine, std::size_t width, std::size_t pieces, std::size_t blocks = 1)
      : engine_(engine),
        width_(width),
        count_(std::min({pieces, ceil_div(enough_blocks, blocks),
                         std::max<std::size_t>(engine.work_bytes() / sizeof(float) / width, 1)})),
        sums_(engine.temporary<float>(count_ * width).data()) {}

  unsigned count() const { return static_cast<unsigned>(count_); }
  float* sums() const { return sums_; }

  /// Adds the totals of the first columns to `first`, and those of the next ones to `second`.
  void add_to(std::span<float> first, std::span<float> second = {}) const {
    float* const totals = engine_.temporary<float>(width_).data();
    Columns(engine_, 1, count_, width_).sum(sums_, 1, totals);
    SubmatrixCopies copies(engine_, "adding gradients");
    copies.add({{totals, 1, first.size()}, {first.data(), 1, first.size()}, true});
    copies.add(
        {{totals + first.size(), 1, second.size()}, {second.data(), 1, second.size()}, true});
    copies.flush();
  }

 private:
  static constexpr std::size_t enough_blocks = 1024;

  Engine& engine_;
  std::size_t width_;
  std::size_t count_;
  float* sums_;
};

}  // namespace sagebrush::detail::gpu::layers

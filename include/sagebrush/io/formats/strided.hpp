#pragma once

// Puts the elements of a transposed, sliced or Fortran-order array in C order as they are read.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/shape.hpp"
#include "sagebrush/io/detail/blob.hpp"

namespace sagebrush::detail {

inline constexpr std::size_t most_axes = 32;

/// A Blob::Reader. It gathers a block at a time, going through the source forwards, and keeps two
/// blocks, for those who read two rows side by side.
class StridedReader {
 public:
  /// `strides` are in bytes. The array is not empty, has an axis, and lies within `source`.
  StridedReader(Blob source, std::size_t width, Extents shape, Extents strides)
      : source_(std::move(source)),
        width_(width),
        shape_(std::move(shape)),
        strides_(std::move(strides)),
        cut_(shape_.size() - 1),
        slab_(width) {
    while (cut_ > 0 && slab_ * shape_[cut_] <= block_bytes) slab_ *= shape_[cut_--];
  }

  void operator()(std::size_t offset, std::span<std::byte> out) {
    while (!out.empty()) {
      if (!blocks_[0].holds(offset)) std::swap(blocks_[0], blocks_[1]);
      if (!blocks_[0].holds(offset)) gather(offset / slab_, blocks_[0]);
      const auto held = std::span(blocks_[0].bytes).subspan(offset - blocks_[0].start);
      const std::size_t count = std::min(held.size(), out.size());
      std::memcpy(out.data(), held.data(), count);
      offset += count;
      out = out.subspan(count);
    }
  }

 private:
  static constexpr std::size_t block_bytes = MiB(1);

  struct CachedBytes {
    bool holds(std::size_t offset) const { return offset - start < bytes.size(); }

    std::size_t start = 0;
    std::vector<std::byte> bytes;
  };

  struct Axis {
    std::size_t length;
    std::size_t from;  ///< Its stride in the source.
    std::size_t to;    ///< Its stride in the block.
    std::size_t index;
  };

  /// A block is a run of slabs: of indices along the axis `cut_`, each with all of the later axes.
  void gather(std::size_t first_slab, CachedBytes& block) const {
    const std::size_t slabs =
        std::min(block_bytes / slab_, shape_[cut_] - (first_slab % shape_[cut_]));
    std::size_t from = 0;
    for (std::size_t axis = cut_ + 1, rest = first_slab; axis-- > 0; rest /= shape_[axis])
      from += rest % shape_[axis] * strides_[axis];

    std::vector<Axis> axes;  // Nearest elements first.
    for (std::size_t axis = shape_.size(), to = width_; axis-- > cut_; to *= shape_[axis]) {
      const auto wider = [&](const Axis& other) { return other.from > strides_[axis]; };
      axes.insert(std::find_if(axes.begin(), axes.end(), wider),
                  {axis == cut_ ? slabs : shape_[axis], strides_[axis], to, 0});
    }
    block.bytes.clear();
    block = {first_slab * slab_, copy(axes, from, slabs * slab_)};
  }

  std::vector<std::byte> copy(std::span<Axis> axes, std::size_t from, std::size_t size) const {
    // One read takes a run of elements, and passes over gaps of up to a page.
    std::size_t reach = width_;
    for (const Axis& axis : axes) {
      if (axis.from <= reach + KiB(4)) reach += (axis.length - 1) * axis.from;
    }
    std::vector<std::byte> out(size);
    CachedBytes run;
    for (std::size_t done = 0, to = 0; done < size; done += width_) {
      if (!run.holds(from)) {
        run.start = from;
        run.bytes.resize(std::min({reach, KiB(64), source_.size() - from}));
        source_.read(from, run.bytes);
      }
      std::memcpy(&out[to], &run.bytes[from - run.start], width_);
      for (Axis& axis : axes) {
        from += axis.from;
        to += axis.to;
        if (++axis.index < axis.length) break;
        from -= axis.length * axis.from;
        to -= axis.length * axis.to;
        axis.index = 0;
      }
    }
    return out;
  }

  Blob source_;
  std::size_t width_;
  Extents shape_;
  Extents strides_;
  std::size_t cut_;
  std::size_t slab_;  ///< In bytes.
  std::array<CachedBytes, 2> blocks_;
};

/// The elements of `source` that lie `strides` elements apart along each axis, in C order.
[[gnu::noinline]] inline Blob in_c_order(const Blob& source, std::size_t width,
                                         const Extents& shape, Extents strides) {
  const std::size_t size = saturating_mul(element_count(shape), width);
  if (size == 0) return source.leading(0);
  std::size_t end = width;
  bool in_order = true;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = shape[axis] == 1 ? 0 : saturating_mul(strides[axis], width);
    in_order = in_order && (shape[axis] == 1 || strides[axis] == end);
    end = saturating_add(end, saturating_mul(shape[axis] - 1, strides[axis]));
  }
  Blob used = source.leading(end);
  if (size > std::max(end, GiB(16))) {
    fail(source.path(), ": it repeats ", end, " bytes to fill the shape ", shape_text(shape),
         ", and the limit for that is 16 GiB; save a contiguous copy");
  }
  if (in_order) return used;
  return {source.path(), size, StridedReader(used, width, shape, std::move(strides))};
}

}  // namespace sagebrush::detail

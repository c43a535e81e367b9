#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <limits>

#include "sagebrush/core/shape.hpp"

namespace sagebrush::detail {

/// A place or a size. A 2-D image has a third axis of length 1.
using Voxel = std::array<std::size_t, 3>;

inline Voxel voxel_of(const Extents& extents, std::size_t padding = 1) {
  return {extents.at(0), extents.at(1), extents.size() > 2 ? extents[2] : padding};
}

inline std::size_t volume_of(const Voxel& size) { return size[0] * size[1] * size[2]; }

/// Where the patches of one image lie. They are all inside it. Each has a place on the grid, and a
/// cell, which numbers the places in the order of the image's file.
struct PatchGrid {
  static constexpr std::size_t uncovered = std::numeric_limits<std::size_t>::max();

  /// The patch fits in the image.
  PatchGrid(const Extents& image_size, const Extents& patch_size, const Extents& stride_size,
            bool first_axis_is_fastest)
      : axes(image_size.size()),
        size(voxel_of(image_size)),
        patch(voxel_of(patch_size)),
        stride(voxel_of(stride_size)),
        fastest(first_axis_is_fastest ? Voxel{0, 1, 2} : Voxel{2, 1, 0}) {
    std::size_t cells = 1;
    for (const std::size_t axis : fastest) {
      count[axis] = ((size[axis] - patch[axis]) / stride[axis]) + 1;
      core[axis] = std::min(patch[axis], stride[axis]);
      margin[axis] = (patch[axis] - core[axis]) / 2;
      step[axis] = cells;
      cells *= count[axis];
    }
  }

  std::size_t cells() const { return volume_of(count); }

  Voxel place_of(std::size_t cell) const {
    return {cell / step[0] % count[0], cell / step[1] % count[1], cell / step[2] % count[2]};
  }

  /// The patch's first voxel.
  Voxel corner_of(std::size_t cell) const {
    const Voxel place = place_of(cell);
    return {place[0] * stride[0], place[1] * stride[1], place[2] * stride[2]};
  }

  /// How many of the following patches share voxels with a patch, along an axis.
  std::size_t overlaps(std::size_t axis) const {
    return std::min((patch[axis] - 1) / stride[axis], count[axis] - 1);
  }

  /// Along an axis, the place of the patch whose core has a voxel. Near the image's border it is
  /// the outermost patch, if that covers the voxel.
  std::size_t place_over(std::size_t axis, std::size_t voxel) const {
    const std::size_t place =
        std::min((voxel - std::min(voxel, margin[axis])) / stride[axis], count[axis] - 1);
    return voxel < (place * stride[axis]) + patch[axis] ? place : uncovered;
  }

  std::size_t axes;
  Voxel size;
  Voxel patch;
  Voxel stride;
  Voxel fastest;  ///< The axes, from the one whose cells are consecutive.
  Voxel count{};
  Voxel core{};
  Voxel margin{};  ///< From a patch's corner to its core's.
  Voxel step{};    ///< From a cell to its neighbour's.
};

}  // namespace sagebrush::detail

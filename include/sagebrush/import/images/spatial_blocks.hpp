#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/import/images/patch_grid.hpp"

namespace sagebrush::detail {

/// Cuts the part of a grid that has labels into about 64 blocks, as near to cubes as it can.
class SpatialBlocks {
 public:
  /// `low` and `high` are the least and the greatest places that have a label.
  SpatialBlocks(const PatchGrid& grid, const Voxel& low, const Voxel& high)
      : grid_(grid), low_(low) {
    for (std::size_t axis = 0; axis < 3; ++axis) extent_[axis] = high[axis] - low[axis] + 1;
    while (size() < 64) {
      std::size_t longest = 3;
      for (std::size_t axis = 0; axis < 3; ++axis) {
        // At least half of a block's patches along an axis should lie wholly inside it.
        const std::size_t least = std::max<std::size_t>(2 * grid.overlaps(axis), 1);
        if (extent_[axis] / (count_[axis] + 1) < least) continue;
        if (longest == 3 || voxels(axis) > voxels(longest)) longest = axis;
      }
      if (longest == 3) break;
      ++count_[longest];
    }
  }

  std::size_t size() const { return volume_of(count_); }

  /// Sets `blocks` to those that a labelled patch has voxels in.
  void find(std::size_t cell, std::vector<std::size_t>& blocks) const {
    const Voxel place = grid_.place_of(cell);
    blocks.assign(1, 0);
    for (std::size_t axis = 0; axis < 3; ++axis) {
      const std::size_t first = block_of(axis, place[axis]);
      for (std::size_t& block : blocks) block = (block * count_[axis]) + first;
      if (block_of(axis, place[axis] + grid_.overlaps(axis)) == first) continue;
      for (std::size_t i = blocks.size(); i-- > 0;) blocks.push_back(blocks[i] + 1);
    }
  }

 private:
  std::size_t voxels(std::size_t axis) const {
    return ceil_div(extent_[axis] * grid_.stride[axis], count_[axis]);
  }

  std::size_t block_of(std::size_t axis, std::size_t place) const {
    return std::min((place - low_[axis]) * count_[axis] / extent_[axis], count_[axis] - 1);
  }

  PatchGrid grid_;
  Voxel low_;
  Voxel extent_{};
  Voxel count_{1, 1, 1};
};

}  // namespace sagebrush::detail

#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "sagebrush/core/ids.hpp"
#include "sagebrush/import/images/scan_index.hpp"
#include "sagebrush/io/npy.hpp"

namespace sagebrush::detail {

/// Finds the patch that stands for a voxel of one scan of a prepared folder.
class PatchFinder {
 public:
  static PatchGrid grid_of(const IndexedScan& scan) {
    return {scan.info.size, scan.patch, scan.stride, false};
  }

  static std::size_t bytes(const IndexedScan& scan) {
    const PatchGrid grid = grid_of(scan);
    return (grid.cells() * sizeof(NodeId)) +
           ((grid.size[0] + grid.size[1] + grid.size[2]) * sizeof(std::size_t));
  }

  PatchFinder(const std::filesystem::path& folder, const IndexedScan& scan)
      : grid_(grid_of(scan)), patches_(grid_.cells(), no_node) {
    for (std::size_t axis = 0; axis < 3; ++axis) {
      places_[axis].resize(grid_.size[axis]);
      for (std::size_t voxel = 0; voxel < grid_.size[axis]; ++voxel)
        places_[axis][voxel] = grid_.place_over(axis, voxel);
    }
    const Array corners = open_npy_file(folder / patch_corners_name);
    if (corners.shape().size() != 2 || corners.shape()[1] != grid_.axes)
      fail_scan_index(corners.path());
    constexpr std::size_t piece = 4096;
    std::vector<std::uint32_t> held;
    for (NodeId patch = 0; patch < scan.info.nodes; ++patch) {
      if (patch % piece == 0) {
        held.resize(std::min(piece, scan.info.nodes - patch) * grid_.axes);
        corners.read((std::size_t{scan.info.first_node} + patch) * grid_.axes, std::span(held));
      }
      std::size_t cell = 0;
      for (std::size_t axis = 0; axis < grid_.axes; ++axis) {
        const std::size_t place = held[(patch % piece * grid_.axes) + axis] / grid_.stride[axis];
        if (place >= grid_.count[axis]) fail_scan_index(corners.path());
        cell += place * grid_.step[axis];
      }
      patches_[cell] = patch;
    }
  }

  const PatchGrid& grid() const { return grid_; }

  /// As PatchGrid::place_over().
  std::size_t place_over(std::size_t axis, std::size_t voxel) const { return places_[axis][voxel]; }

  /// Counts from the scan's first node. It is `no_node` for background.
  NodeId patch_over(const Voxel& voxel) const {
    std::size_t cell = 0;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      const std::size_t place = place_over(axis, voxel[axis]);
      if (place == PatchGrid::uncovered) return no_node;
      cell += place * grid_.step[axis];
    }
    return patches_[cell];
  }

 private:
  PatchGrid grid_;
  std::vector<NodeId> patches_;  ///< By cell.
  std::array<std::vector<std::size_t>, 3> places_;
};

}  // namespace sagebrush::detail

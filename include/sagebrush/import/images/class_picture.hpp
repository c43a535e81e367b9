#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <numbers>
#include <span>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/import/images/patch_finder.hpp"

namespace sagebrush::detail {

/// Draws a scan's classes in colour over its own brightness, which comes from the patches' middle
/// channel. A volume is shown as three slices, side by side.
class ClassPicture {
 public:
  static std::size_t bytes(const IndexedScan& scan) {
    return MiB(5) + (element_count(scan.patch) * sizeof(float));
  }

  /// `values` has each patch's value in the label map. The arguments must outlive this object.
  ClassPicture(const std::filesystem::path& folder, const IndexedScan& scan,
               const PatchFinder& finder, std::span<const std::int32_t> values)
      : scan_(scan),
        finder_(finder),
        values_(values),
        features_(open_npy_file(folder / "features.npy")),
        row_(element_count(scan.patch)) {
    if (is_present(folder / positions_name))
      positions_.push_back(open_npy_file(folder / positions_name));
    const std::vector<Slice> slices = choose_slices();
    for (const Slice& slice : slices) {
      height_ = std::max(height_, slice.rows.size());
      width_ += slice.columns.size();
    }
    pixels_.resize(height_ * width_);
    std::size_t left = 0;
    for (const Slice& slice : slices) {
      draw(slice, ((height_ - slice.rows.size()) / 2 * width_) + left);
      left += slice.columns.size();
    }
  }

  Extents size() const { return {height_, width_}; }

  /// Red, green and blue for each pixel.
  void line(std::size_t y, std::uint8_t* out) const {
    for (const Pixel& pixel : std::span(pixels_).subspan(y * width_, width_)) {
      const double range = static_cast<double>(brightest_) - darkest_;
      const double shade =
          range > 0 ? (static_cast<double>(pixel.brightness) - darkest_) / range : 1;
      for (std::size_t channel = 0; channel < 3; ++channel, ++out) {
        const double value =
            pixel.patch == no_node ? 0 : colour(values_[pixel.patch], channel, shade);
        *out = static_cast<std::uint8_t>(255 * std::clamp(value, 0.0, 1.0));
      }
    }
  }

 private:
  struct Pixel {
    NodeId patch = no_node;
    float brightness = 0;
  };

  struct Slice {
    Voxel through;
    std::size_t down;  ///< An axis.
    std::size_t across;
    std::vector<std::size_t> rows;  ///< The voxel of each, along `down`.
    std::vector<std::size_t> columns;
  };

  /// Steps of the golden angle keep the hues of consecutive values far apart. The value that means
  /// no label is grey.
  double colour(std::int32_t value, std::size_t channel, double shade) const {
    if (value == scan_.unlabelled) return 0.8 * shade;
    const double turn = (value * std::numbers::phi) + (static_cast<double>(channel) / 3);
    const double depth = 0.44 - (0.08 * std::abs(value % 3));
    return (1 - depth + (depth * std::cos(2 * std::numbers::pi * turn))) * (0.3 + (0.8 * shade));
  }

  /// The slices pass just beside the middle, because a brain has a gap there. NIfTI's first axis
  /// goes across and its others go up, as in a viewer.
  std::vector<Slice> choose_slices() const {
    const PatchGrid& grid = finder_.grid();
    const auto found = scan_.geometry.find("spacing");
    const bool is_nifti = found != scan_.geometry.end() && found->second.size() == 3;
    std::array<double, 3> lengths{};
    for (std::size_t axis = 0; axis < grid.axes; ++axis) {
      const double spacing = is_nifti ? std::abs(found->second[axis]) : 1;
      lengths[axis] = static_cast<double>(grid.size[axis]) * (std::isnormal(spacing) ? spacing : 1);
    }
    const double zoom =
        (grid.axes == 2 ? 768 : 400) / std::max({lengths[0], lengths[1], lengths[2]});
    const auto voxels = [&](std::size_t axis, bool is_reversed) {
      std::vector<std::size_t> list(
          static_cast<std::size_t>(std::max(1.0, std::round(zoom * lengths[axis]))));
      for (std::size_t i = 0; i < list.size(); ++i) list[i] = i * grid.size[axis] / list.size();
      if (is_reversed) std::reverse(list.begin(), list.end());
      return list;
    };
    Voxel middle{};
    for (std::size_t axis = 0; axis < 3; ++axis)
      middle[axis] = (grid.count[axis] * 9 / 20 * grid.stride[axis]) + (grid.patch[axis] / 2);
    std::vector<Slice> slices;
    for (std::size_t i = 0; i < (grid.axes == 2 ? 1U : 3U); ++i) {
      const std::size_t first = i / 2;
      const std::size_t second = i == 0 ? 1 : 2;
      const std::size_t down = is_nifti ? second : first;
      const std::size_t across = is_nifti ? first : second;
      slices.push_back({middle, down, across, voxels(down, is_nifti), voxels(across, false)});
    }
    return slices;
  }

  /// Where the run of pixels that one patch covers ends.
  std::size_t end_of_run(std::size_t axis, const std::vector<std::size_t>& voxels,
                         std::size_t first) const {
    const std::size_t place = finder_.place_over(axis, voxels[first]);
    while (first < voxels.size() && finder_.place_over(axis, voxels[first]) == place) ++first;
    return first;
  }

  /// Goes patch by patch, so that each is read once. `origin` is the slice's first pixel.
  void draw(const Slice& slice, std::size_t origin) {
    Voxel voxel = slice.through;
    for (std::size_t top = 0, bottom = 0; top < slice.rows.size(); top = bottom) {
      bottom = end_of_run(slice.down, slice.rows, top);
      for (std::size_t left = 0, right = 0; left < slice.columns.size(); left = right) {
        right = end_of_run(slice.across, slice.columns, left);
        for (std::size_t i = 0; i < (bottom - top) * (right - left); ++i) {
          const std::size_t y = top + (i / (right - left));
          const std::size_t x = left + (i % (right - left));
          voxel[slice.down] = slice.rows[y];
          voxel[slice.across] = slice.columns[x];
          pixels_[origin + (y * width_) + x] = pixel_at(voxel);
        }
      }
    }
  }

  Pixel pixel_at(const Voxel& voxel) {
    const NodeId patch = finder_.patch_over(voxel);
    if (patch == no_node) return {};
    if (patch != held_) read_patch(patch);
    const PatchGrid& grid = finder_.grid();
    std::size_t index = 0;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      const std::size_t corner = finder_.place_over(axis, voxel[axis]) * grid.stride[axis];
      index = (index * grid.patch[axis]) + voxel[axis] - corner;
    }
    darkest_ = std::min(darkest_, row_[index]);
    brightest_ = std::max(brightest_, row_[index]);
    return {patch, row_[index]};
  }

  void read_patch(NodeId patch) {
    held_ = patch;
    NodeId row = scan_.info.first_node + patch;
    if (!positions_.empty()) positions_[0].read(row, std::span(&row, 1));
    const std::size_t channels = features_.shape().at(1);
    features_.read(((row * channels) + (channels / 2)) * row_.size(), std::span(row_));
  }

  const IndexedScan& scan_;
  const PatchFinder& finder_;
  std::span<const std::int32_t> values_;
  Array features_;
  std::vector<Array> positions_;  ///< One if the rows were reordered.
  std::vector<float> row_;
  NodeId held_ = no_node;
  std::size_t height_ = 0;
  std::size_t width_ = 0;
  std::vector<Pixel> pixels_;
  float darkest_ = INFINITY;
  float brightest_ = -INFINITY;
};

}  // namespace sagebrush::detail

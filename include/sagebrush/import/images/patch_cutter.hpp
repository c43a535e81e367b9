#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/graph/build.hpp"
#include "sagebrush/import/images.hpp"
#include "sagebrush/import/images/patch_labels.hpp"
#include "sagebrush/import/images/patch_list.hpp"
#include "sagebrush/import/images/raster.hpp"

namespace sagebrush::detail {

/// Cuts one image into patches, in the order of their cells. It reads a box of patches at a time.
class PatchCutter {
 public:
  /// Takes a patch, and its row as [channels, ...] in the image's type. A patch of background has
  /// an empty row.
  using Take = FunctionRef<void(const KeptPatch&, std::span<const std::byte> row)>;

  /// The most that cutting takes: the boxes, a row, and the numbers of a core.
  static std::size_t bytes(const Raster& image, const PatchGrid& grid) {
    const std::size_t row = volume_of(grid.patch) * image.layout.channels * image.type.size;
    return (2 * box_bytes) + (2 * row) + (8 * volume_of(grid.patch)) + (64 * volume_of(grid.core));
  }

  /// `mask` may be null. All the arguments must outlive this object.
  PatchCutter(const Raster& image, const Raster* mask, const PatchGrid& grid,
              const PatchOptions& options, PatchLabels& labels)
      : image_(image),
        mask_(mask),
        grid_(grid),
        options_(options),
        labels_(labels),
        image_box_(image),
        mask_box_(mask != nullptr ? *mask : image),
        row_(volume_of(grid.patch) * image.layout.channels * image.type.size) {}

  void cut(Take take, Progress progress) {
    const Voxel most = patches_in_a_box();
    for (std::size_t cell = 0; cell < grid_.cells();) {
      const Voxel place = grid_.place_of(cell);
      Voxel patches{};
      for (std::size_t axis = 0; axis < 3; ++axis)
        patches[axis] = std::min(most[axis], grid_.count[axis] - place[axis]);
      image_box_.load(grid_.corner_of(cell), extent_of(patches));
      if (mask_ != nullptr) mask_box_.load(grid_.corner_of(cell), extent_of(patches));
      for (const std::size_t end = cell + volume_of(patches); cell < end; ++cell) cut(cell, take);
      progress(cell, grid_.cells());
    }
  }

 private:
  static constexpr std::size_t box_bytes = MiB(1);

  Voxel extent_of(const Voxel& patches) const {
    Voxel extent{};
    for (std::size_t axis = 0; axis < 3; ++axis)
      extent[axis] = ((patches[axis] - 1) * grid_.stride[axis]) + grid_.patch[axis];
    return extent;
  }

  /// A box grows along an axis only once it spans the faster ones, so its cells are consecutive.
  Voxel patches_in_a_box() const {
    const std::size_t voxel_bytes = std::max(image_.layout.channels * image_.type.size,
                                             mask_ != nullptr ? mask_->type.size : 0);
    Voxel patches{1, 1, 1};
    for (const std::size_t axis : grid_.fastest) {
      const std::size_t slab = volume_of(extent_of(patches)) / grid_.patch[axis] * voxel_bytes;
      const std::size_t length = std::max(box_bytes / slab, grid_.patch[axis]);
      patches[axis] =
          std::min(((length - grid_.patch[axis]) / grid_.stride[axis]) + 1, grid_.count[axis]);
      if (patches[axis] != grid_.count[axis]) break;
    }
    return patches;
  }

  void cut(std::size_t cell, Take take) {
    const Voxel corner = grid_.corner_of(cell);
    Voxel core = corner;
    for (std::size_t axis = 0; axis < 3; ++axis) core[axis] += grid_.margin[axis];
    const KeptPatch patch{cell, mask_ != nullptr ? commonest_value(core) : KeptPatch::no_mask};
    if (is_background(core)) {
      take(patch, {});
      return;
    }
    const std::size_t channels = image_.layout.channels;
    for (std::size_t channel = 0; channel < channels; ++channel)
      image_box_.copy(channel, corner, grid_.patch, &row_[channel * (row_.size() / channels)]);
    clear_no_data();
    take(patch, row_);
  }

  /// A value such as -9999 would swamp the measurements beside it. A byte cannot.
  void clear_no_data() {
    if (!image_.layout.no_data || image_.type.size == 1) return;
    const double no_data = *image_.layout.no_data;
    image_.type.visit([&]<class T>(T) {
      for (T& value : std::span(reinterpret_cast<T*>(row_.data()), row_.size() / sizeof(T))) {
        if (static_cast<double>(Arithmetic<T>(value)) == no_data) value = T{};
      }
    });
  }

  bool is_background(const Voxel& core) {
    if (!options_.background) return false;
    const float background = *options_.background;
    is_foreground_.assign(volume_of(grid_.core), 0);
    const double needed =
        std::max(1.0, options_.min_foreground * static_cast<double>(is_foreground_.size()));
    const std::size_t channels = image_.layout.channels - (image_.layout.has_alpha ? 1 : 0);
    for (std::size_t channel = 0; channel < channels; ++channel) {
      const std::span<const double> values = image_box_.values(channel, core, grid_.core);
      std::size_t found = 0;
      for (std::size_t i = 0; i < values.size(); ++i) {
        if (static_cast<float>(values[i]) != background && !std::isnan(values[i]) &&
            values[i] != image_.layout.no_data)
          is_foreground_[i] = 1;
        found += is_foreground_[i];
      }
      if (static_cast<double>(found) >= needed) return false;
    }
    return true;
  }

  /// Of values that are equally common, the smallest.
  std::int64_t commonest_value(const Voxel& core) {
    runs_.clear();
    double last = NAN;
    for (const double value : mask_box_.values(0, core, grid_.core)) {
      if (std::exchange(last, value) != value) runs_.emplace_back(label_of(value), 0);
      ++runs_.back().second;
    }
    std::sort(runs_.begin(), runs_.end());
    std::pair<std::int64_t, std::size_t> best = runs_[0];
    labels_.notice(best.first);
    for (std::size_t i = 1; i < runs_.size(); ++i) {
      if (runs_[i].first == runs_[i - 1].first) {
        runs_[i].second += runs_[i - 1].second;
      } else {
        labels_.notice(runs_[i].first);
      }
      if (runs_[i].second > best.second) best = runs_[i];
    }
    return best.first;
  }

  std::int64_t label_of(double value) const {
    if (std::isnan(value)) return options_.unlabelled.value_or(0);
    if (value == mask_->layout.no_data) return KeptPatch::no_mask;
    if (value == std::floor(value) && value >= INT32_MIN && value <= INT32_MAX)
      return static_cast<std::int32_t>(value);
    fail(mask_->bytes.path(), ": the mask holds ", value, ", but a label is a whole number of 32 ",
         "bits; round it, or resample it with nearest-neighbour interpolation");
  }

  const Raster& image_;
  const Raster* mask_;
  const PatchGrid& grid_;
  const PatchOptions& options_;
  PatchLabels& labels_;
  VoxelBox image_box_;
  VoxelBox mask_box_;
  std::vector<std::byte> row_;
  std::vector<std::uint8_t> is_foreground_;
  std::vector<std::pair<std::int64_t, std::size_t>> runs_;  ///< A value, and how often it repeats.
};

}  // namespace sagebrush::detail

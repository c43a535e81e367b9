#pragma once

// Compares where a scan lies with its mask, and with other scans.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <string_view>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/core/shape.hpp"
#include "sagebrush/import/images/raster.hpp"

namespace sagebrush::detail {

/// Throws unless each voxel of the mask lies where that of the image does. A format that has no
/// geometry is taken to share the other's.
inline void check_mask_fits(const Raster& mask, const Raster& image) {
  constexpr const char* cure =
      "; resample the mask to the image, with nearest-neighbour interpolation";
  if (const Extents& size = mask.layout.size; size != image.layout.size) {
    const bool is_transposed = Extents(size.rbegin(), size.rend()) == image.layout.size;
    fail(mask.bytes.path(), ": the mask has the size ", shape_text(mask.layout.size), ", but ",
         image.bytes.path(), " has ", shape_text(image.layout.size),
         is_transposed ? "; reverse the order of its axes (mask.T in NumPy)" : cure);
  }
  for (const char* name : {"affine", "ModelPixelScale", "ModelTiepoint", "ModelTransformation"}) {
    const auto ours = mask.layout.geometry.find(name);
    const auto theirs = image.layout.geometry.find(name);
    if (ours == mask.layout.geometry.end() || theirs == image.layout.geometry.end()) continue;
    // NIfTI-1 holds floats, and a rotation that was saved as a quaternion loses more digits.
    const double slack = std::string_view(name) == "affine" ? 1e-4 : 1e-9;
    for (std::size_t i = 0; i < std::min(ours->second.size(), theirs->second.size()); ++i) {
      const double a = ours->second[i];
      const double b = theirs->second[i];
      if (std::abs(a - b) <= slack * std::max(1.0, std::abs(b))) continue;
      fail(mask.bytes.path(), ": the mask lies elsewhere than ", image.bytes.path(), ": element ",
           i, " of its ", name, " is ", a, ", which is ", a - b, " from the image's", cure,
           ", or if only its header is wrong, save it with the image's");
    }
  }
}

/// NIfTI's first axis is across, and that of TIFF and PNG is down. A square hides the difference.
inline bool may_be_transposed(const ImageLayout& mask, const ImageLayout& image) {
  const bool has_array = mask.type.empty() || image.type.empty();
  return !has_array && mask.geometry.contains("affine") != image.geometry.contains("affine") &&
         mask.size.front() == mask.size.back();
}

/// Whether a step along some axis is flipped, turned or stretched by more than 30% of its length.
inline bool have_other_axes(const ImageGeometry& first, const ImageGeometry& second) {
  if (!first.contains("affine") || !second.contains("affine")) return false;
  const std::vector<double>& a = first.at("affine");
  const std::vector<double>& b = second.at("affine");
  for (std::size_t i = 0; i < 3; ++i) {
    const double change = std::hypot(a[i] - b[i], a[i + 4] - b[i + 4], a[i + 8] - b[i + 8]);
    if (change > 0.3 * std::hypot(a[i], a[i + 4], a[i + 8])) return true;
  }
  return false;
}

}  // namespace sagebrush::detail

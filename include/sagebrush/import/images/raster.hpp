#pragma once

// Reads boxes of voxels from an unpacked image, in whatever order its axes lie.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/convert.hpp"
#include "sagebrush/import/images/patch_grid.hpp"
#include "sagebrush/import/plugins/image_interface.hpp"
#include "sagebrush/io/detail/blob.hpp"
#include "sagebrush/io/formats/npy_type.hpp"

namespace sagebrush::detail {

/// An image whose voxels can be read in any order.
struct Raster {
  bool first_axis_is_fastest() const { return layout.strides.front() < layout.strides.back(); }

  Blob bytes;  ///< It has the image's name.
  NpyType type;
  ImageLayout layout;
};

/// Holds one box of a raster at a time, with all its channels.
class VoxelBox {
 public:
  explicit VoxelBox(const Raster& raster) : raster_(raster), width_(raster.type.size) {
    const Voxel strides = voxel_of(raster.layout.strides, 0);
    from_ = {strides[0], strides[1], strides[2], raster.layout.channel_stride};
    for (std::size_t i = 1; i < order_.size(); ++i) {
      for (std::size_t j = i; j > 0 && from_[order_[j]] < from_[order_[j - 1]]; --j)
        std::swap(order_[j], order_[j - 1]);
    }
  }

  void load(const Voxel& start, const Voxel& size) {
    start_ = start;
    Axes count = {size[0], size[1], size[2], raster_.layout.channels};
    std::size_t elements = 1;
    std::size_t run = 1;  // Elements that are consecutive in the file.
    for (const std::size_t axis : order_) {
      to_[axis] = elements;
      elements *= count[axis];
      if (run == to_[axis] && (count[axis] == 1 || from_[axis] == run)) {
        run = elements;
        count[axis] = 1;
      }
    }
    bytes_.reserve(elements * width_);  // Or else it may double.
    bytes_.resize(elements * width_);
    const std::size_t first = (start[0] * from_[0]) + (start[1] * from_[1]) + (start[2] * from_[2]);
    for (std::size_t i = 0; i < elements / run; ++i) {
      std::size_t at = first;
      std::size_t rest = i;
      for (const std::size_t axis : order_) {
        at += rest % count[axis] * from_[axis];
        rest /= count[axis];
      }
      raster_.bytes.read(at * width_, std::span(bytes_).subspan(i * run * width_, run * width_));
    }
  }

  /// Copies one channel of a part of the box, in C order. `start` is in the image.
  void copy(std::size_t channel, const Voxel& start, const Voxel& size, std::byte* out) const {
    std::size_t first = channel * to_[3];
    for (std::size_t axis = 0; axis < 3; ++axis) first += (start[axis] - start_[axis]) * to_[axis];
    const std::byte* const in = &bytes_[first * width_];
    switch (width_) {
      case 1: copy_elements<1>(in, size, out); break;
      case 2: copy_elements<2>(in, size, out); break;
      case 4: copy_elements<4>(in, size, out); break;
      default: copy_elements<8>(in, size, out);
    }
  }

  /// The same, as numbers. They last until the next call.
  std::span<const double> values(std::size_t channel, const Voxel& start, const Voxel& size) {
    values_.resize(volume_of(size));
    stored_.resize(values_.size() * width_);
    copy(channel, start, size, stored_.data());
    raster_.type.visit([&]<class T>(T) {
      const T* const stored = reinterpret_cast<const T*>(stored_.data());
      for (std::size_t i = 0; i < values_.size(); ++i)
        values_[i] = static_cast<double>(Arithmetic<T>(stored[i]));
    });
    return values_;
  }

 private:
  using Axes = std::array<std::size_t, 4>;  ///< The last is that of the channels.

  template <std::size_t Width>
  void copy_elements(const std::byte* in, Voxel size, std::byte* out) const {
    Voxel step = {to_[0] * Width, to_[1] * Width, to_[2] * Width};
    if (size[2] == 1) {  // The inner loop should be a long one.
      size = {1, size[0], size[1]};
      step = {0, step[0], step[1]};
    }
    for (std::size_t i = 0; i < size[0]; ++i) {
      for (std::size_t j = 0; j < size[1]; ++j) {
        const std::byte* const line = in + (i * step[0]) + (j * step[1]);
        for (std::size_t k = 0; k < size[2]; ++k, out += Width)
          std::memcpy(out, line + (k * step[2]), Width);
      }
    }
  }

  const Raster& raster_;
  std::size_t width_;
  Axes from_{};             ///< Strides in the raster.
  Axes to_{};               ///< Strides in the box.
  Axes order_{0, 1, 2, 3};  ///< From the smallest stride.
  Voxel start_{};
  std::vector<std::byte> bytes_;
  std::vector<std::byte> stored_;
  std::vector<double> values_;
};

}  // namespace sagebrush::detail

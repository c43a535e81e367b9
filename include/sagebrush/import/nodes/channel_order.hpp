#pragma once

// A row is [channels, height, width], as in PyTorch. Image libraries put the channels last.

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>

#include "sagebrush/io/formats/array.hpp"

namespace sagebrush::detail {

/// Whether the row of an image or a volume ends in a few channels, as [32, 32, 3] does, or starts
/// with equal sides, as [9, 9, 200] does.
inline bool suggests_channels_last(std::span<const std::size_t> row) {
  if (row.size() != 3 && row.size() != 4) return false;
  const auto sides = row.first(row.size() - 1);
  if (std::ranges::min(sides.last(2)) <= 4 || row[0] <= 4) return false;
  return row.back() <= 4 ||
         (row.back() != row[0] && std::ranges::count(sides, row[0]) == std::ssize(sides));
}

/// Throws if nobody has said where the channels are, and the shape suggests that they are last.
inline Array with_channels_first(const Array& array, std::optional<bool> are_last) {
  Extents shape = array.shape();
  if (!are_last && suggests_channels_last(std::span(shape).subspan(1))) {
    fail(array.path(), ": the shape is ", shape_text(shape),
         ", so the channels may be the last axis ",
         "of a row, or the first; say which with --channels first or last");
  }
  if (are_last != true || shape.size() < 3) return array;
  Extents strides(shape.size(), 1);
  for (std::size_t axis = shape.size() - 1; axis > 0; --axis)
    strides[axis - 1] = strides[axis] * shape[axis];
  std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  std::rotate(strides.begin() + 1, strides.end() - 1, strides.end());
  return {array.bytes(), array.type(), shape, strides};
}

}  // namespace sagebrush::detail

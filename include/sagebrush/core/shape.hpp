#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/core/error.hpp"

namespace sagebrush {

/// The lengths of an array's axes, known at run time.
using Extents = std::vector<std::size_t>;

/// An axis of a Shape whose length comes from the file.
inline constexpr std::size_t dyn = std::dynamic_extent;

namespace detail {

/// The number of elements; `too_large` on overflow.
constexpr std::size_t element_count(std::span<const std::size_t> extents) {
  std::size_t count = 1;
  for (const std::size_t extent : extents) count = saturating_mul(count, extent);
  return count;
}

}  // namespace detail

/// Formats a shape for people, such as "[8, dyn, 16]".
SAGEBRUSH_OUT_OF_LINE std::string shape_text(std::span<const std::size_t> extents) {
  std::string out = "[";
  for (const std::size_t extent : extents) {
    if (out.size() > 1) out += ", ";
    out += extent == dyn ? "dyn" : detail::text(extent);
  }
  return out + "]";
}

/// What the program requires of one row: `Shape<100>`, `Shape<8, 16, 16>`, `Shape<3, dyn, dyn>`.
/// The first axis holds the channels, as in PyTorch.
template <std::size_t... Lengths>
struct Shape {
  static constexpr std::size_t rank = sizeof...(Lengths);
  static constexpr std::array<std::size_t, rank> extents = {Lengths...};

  /// Elements in a row, or `dyn` if any axis is.
  static constexpr std::size_t size = ((Lengths == dyn) || ...) ? dyn : (Lengths * ... * 1U);

  static constexpr bool matches(std::span<const std::size_t> actual) {
    return std::equal(extents.begin(), extents.end(), actual.begin(), actual.end(),
                      [](std::size_t want, std::size_t got) { return want == dyn || want == got; });
  }
};

/// Rows of any rank and any lengths.
struct AnyShape {
  static constexpr std::size_t rank = dyn;
  static constexpr std::array<std::size_t, 0> extents = {};
  static constexpr std::size_t size = dyn;

  static constexpr bool matches(std::span<const std::size_t> /*actual*/) { return true; }
};

}  // namespace sagebrush

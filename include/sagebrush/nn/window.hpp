#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <string>
#include <utility>

#include "sagebrush/backend/spatial.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/shape.hpp"

namespace sagebrush {

/// One number for every spatial axis, `3`, or a list with one for each, `{3, 5}`, in the stored
/// row's order.
class PerAxis {
 public:
  PerAxis(std::size_t every) : every_(every) {}
  PerAxis(std::initializer_list<std::size_t> each) : each_(each) {}
  PerAxis(Extents each) : each_(std::move(each)) {}

  /// The length of the list; 0 for one number.
  std::size_t axes() const { return each_.size(); }
  std::size_t operator[](std::size_t axis) const { return each_.empty() ? every_ : each_[axis]; }

  bool operator==(const PerAxis&) const = default;

 private:
  std::size_t every_ = 0;
  Extents each_;
};

namespace detail {

/// The fewest spatial axes that a row with this grid can have had.
inline std::size_t fewest_axes(const Grid& grid) {
  if (grid.depth != 1) return 3;
  return grid.height != 1 ? 2 : 1;
}

/// A window as its user gave it, checked. It lies along the last `axes()` of a grid's three.
class CheckedWindow {
 public:
  /// `axes` may be 0: then the lists decide, and if there are none, `usual_axes`.
  [[gnu::noinline]] CheckedWindow(const char* operation, const PerAxis& size, const PerAxis& stride,
                                  const PerAxis& padding, std::size_t axes, std::size_t usual_axes)
      : operation_(operation), axes_(axes) {
    for (const PerAxis* option : {&size, &stride, &padding}) {
      if (axes_ == 0) axes_ = option->axes();
      if (option->axes() != 0 && option->axes() != axes_) {
        fail(operation, ": a list of ", option->axes(), " lengths for ", axes_,
             " spatial axes; give each option one number, or one for each axis");
      }
    }
    if (axes_ == 0) axes_ = usual_axes;
    if (axes_ > 3) fail(operation, ": ", axes_, " spatial axes; give 1, 2 or 3");
    window_ = {grid_of(size, "a window", 1), grid_of(stride, "a stride", 1),
               grid_of(padding, "padding", 0)};
    if (element_count(extents(window_.size)) > longest) {
      fail(operation, ": a window of ", shape_text(extents(window_.size)), "; keep it within ",
           longest, " positions");
    }
  }

  std::size_t axes() const { return axes_; }
  const kernel::Window& get() const { return window_; }

  /// A grid's lengths along the window's axes.
  Extents extents(const Grid& grid) const {
    const Extents all = {grid.depth, grid.height, grid.width};
    return {all.end() - static_cast<std::ptrdiff_t>(axes_), all.end()};
  }

  /// The input's layout with the output's grid. Throws if the window does not suit it.
  [[gnu::noinline]] Layout output(const Layout& input) const {
    if (fewest_axes(input.grid) > axes_) {
      fail(operation_, ": the input is ", layout_text(input), ", but the window is ", axes_,
           "-D; give it .axes = ", fewest_axes(input.grid));
    }
    for (const auto axis : {&Grid::depth, &Grid::height, &Grid::width}) {
      if (window_.size.*axis <= input.grid.*axis + (2 * window_.padding.*axis)) continue;
      fail(operation_, ": a window of ", shape_text(extents(window_.size)),
           " is larger than the input, ", shape_text(extents(input.grid)), " with padding ",
           shape_text(extents(window_.padding)),
           "; shrink it, add padding, or check its number of axes");
    }
    const Grid grid = window_.output(input.grid);
    const std::size_t plane = saturating_mul(grid.height, grid.width);
    if (saturating_mul(saturating_mul(grid.depth, plane), input.channels) == too_large) {
      fail(operation_, ": an output of ", shape_text(extents(grid)), "; give less padding");
    }
    return {input.rows, input.channels, grid};
  }

 private:
  static constexpr std::size_t longest = 1U << 30U;

  /// Axes that the window lacks get `least`.
  Grid grid_of(const PerAxis& lengths, const char* what, std::size_t least) const {
    Grid grid{least, least, least};
    for (std::size_t axis = 0; axis < axes_; ++axis) {
      if (lengths[axis] < least || lengths[axis] > longest) {
        fail(operation_, ": ", what, " of ", static_cast<std::ptrdiff_t>(lengths[axis]),
             "; give from ", least, " to ", longest);
      }
      grid = {grid.height, grid.width, lengths[axis]};
    }
    return grid;
  }

  const char* operation_;
  std::size_t axes_;
  kernel::Window window_;
};

}  // namespace detail
}  // namespace sagebrush

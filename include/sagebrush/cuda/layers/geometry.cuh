#pragma once

#include <algorithm>
#include <cstddef>

#include "sagebrush/core/error.hpp"
#include "sagebrush/cuda/kernels/launch.cuh"
#include "sagebrush/cuda/layers/calls.hpp"

namespace sagebrush::detail::gpu::layers {

/// A place in a row, or its extents. A place in the padding before the row has wrapped around, so
/// one comparison for each axis tells whether a place is inside.
struct Box {
  unsigned depth;
  unsigned height;
  unsigned width;

  constexpr unsigned size() const { return depth * height * width; }

  constexpr Box place(unsigned index) const {
    return {index / width / height, index / width % height, index % width};
  }
  constexpr unsigned index(const Box& at) const {
    return (((at.depth * height) + at.height) * width) + at.width;
  }
  constexpr bool holds(const Box& at) const {
    return at.depth < depth && at.height < height && at.width < width;
  }
};

/// `f` of the boxes' depths, of their heights and of their widths.
template <class F, class... Boxes>
constexpr Box each_axis(F f, const Boxes&... boxes) {
  return {f(boxes.depth...), f(boxes.height...), f(boxes.width...)};
}

constexpr Box operator+(const Box& a, const Box& b) {
  return {a.depth + b.depth, a.height + b.height, a.width + b.width};
}
constexpr Box operator-(const Box& a, const Box& b) {
  return {a.depth - b.depth, a.height - b.height, a.width - b.width};
}
constexpr Box operator*(const Box& a, const Box& b) {
  return {a.depth * b.depth, a.height * b.height, a.width * b.width};
}

/// A WindowShape in 32 bits, since a GPU divides those far faster. Offsets into tensors stay in 64.
struct Geometry {
  explicit Geometry(const WindowShape& shape)
      : rows(shape.in.rows),
        in(box(shape.in.grid)),
        out(box(shape.window.output(shape.in.grid))),
        size(box(shape.window.size)),
        stride(box(shape.window.stride)),
        padding(box(shape.window.padding)),
        in_channels(static_cast<unsigned>(shape.in.channels)),
        out_channels(static_cast<unsigned>(shape.out)) {
    const Layout output{rows, shape.out, shape.window.output(shape.in.grid)};
    check(std::max(shape.in.positions(), output.positions()), "positions in a row");
    check(std::max(shape.in.channels, shape.out), "channels");
  }

  static void check(std::size_t count, const char* what) {
    constexpr std::size_t most = std::size_t{1} << 30U;
    if (count > most) {
      fail("a sliding window on the GPU: ", count, " ", what, "; keep them within ", most);
    }
  }

  std::size_t rows;
  Box in;
  Box out;
  Box size;
  Box stride;
  Box padding;
  unsigned in_channels;
  unsigned out_channels;

 private:
  static Box box(const Grid& grid) {
    return {static_cast<unsigned>(grid.depth), static_cast<unsigned>(grid.height),
            static_cast<unsigned>(grid.width)};
  }
};

}  // namespace sagebrush::detail::gpu::layers

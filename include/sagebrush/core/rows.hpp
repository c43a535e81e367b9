#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <span>
#include <type_traits>

#include "sagebrush/core/shape.hpp"

namespace sagebrush {

/// A view of `count` rows of `width` elements, one after the other: a row-major matrix.
template <class T>
struct Rows {
  T* data = nullptr;
  std::size_t count = 0;
  std::size_t width = 0;

  std::size_t size() const { return count * width; }
  std::span<T> flat() const { return {data, size()}; }
  std::span<T> operator[](std::size_t row) const { return {data + (row * width), width}; }

  operator Rows<const T>() const
    requires(!std::is_const_v<T>)
  {
    return {data, count, width};
  }
};

/// A view of one stored row, with its axes in C order. Indexing is unchecked, as a span's is.
template <class T, class S = AnyShape>
class RowView {
 public:
  RowView(const T* data, std::span<const std::size_t> shape) : data_(data), shape_(shape) {}

  const T* data() const { return data_; }
  std::span<const std::size_t> shape() const { return shape_; }
  std::size_t size() const { return S::size == dyn ? detail::element_count(shape_) : S::size; }
  std::span<const T, S::size> flat() const { return std::span<const T, S::size>(data_, size()); }

  std::size_t extent(std::size_t axis) const {
    if constexpr (!S::extents.empty()) {
      if (S::extents[axis] != dyn) return S::extents[axis];
    }
    return shape_[axis];
  }

  /// One index per axis: `row(channel, y, x)`.
  template <std::integral... Index>
    requires(S::rank == dyn || S::rank == sizeof...(Index))
  const T& operator()(Index... index) const {
    const std::array<std::size_t, sizeof...(Index)> indices = {static_cast<std::size_t>(index)...};
    std::size_t offset = 0;
    for (std::size_t axis = 0; axis != indices.size(); ++axis)
      offset = (offset * extent(axis)) + indices[axis];
    return data_[offset];
  }

 private:
  const T* data_;
  std::span<const std::size_t> shape_;
};

}  // namespace sagebrush

#pragma once

// Eigen maps over Sagebrush's views. Not in the umbrella header, because Eigen is slow to compile.

#ifndef EIGEN_NO_CUDA
#define EIGEN_NO_CUDA  // Without it, device compilers silently turn Eigen's host SIMD off.
#endif
#include <Eigen/Core>
#include <cstddef>
#include <type_traits>

#include "sagebrush/core/half.hpp"
#include "sagebrush/core/rows.hpp"

#if !EIGEN_VERSION_AT_LEAST(3, 4, 0)
#error "Sagebrush needs Eigen 3.4 or later"
#endif

namespace sagebrush {
namespace detail {

template <class T>
using EigenScalar =
    std::conditional_t<std::is_same_v<T, fp16>, Eigen::half,
                       std::conditional_t<std::is_same_v<T, bf16>, Eigen::bfloat16, T>>;

template <class T>
using RowMajor = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

}  // namespace detail

/// Rows or weights as a `[count, width]` matrix, without a copy. Writable unless T is const.
/// fp16 and bf16 appear as Eigen's own half types.
template <class T>
auto as_matrix(Rows<T> rows) {
  using Scalar = detail::EigenScalar<std::remove_const_t<T>>;
  using Matrix = detail::RowMajor<Scalar>;
  using Map = Eigen::Map<std::conditional_t<std::is_const_v<T>, const Matrix, Matrix>>;
  return Map(reinterpret_cast<typename Map::PointerArgType>(rows.data),
             static_cast<Eigen::Index>(rows.count), static_cast<Eigen::Index>(rows.width));
}

/// One stored row as a read-only `[channels, positions]` matrix, without a copy.
template <class T, class S>
auto as_matrix(const RowView<T, S>& row) {
  const std::size_t channels = row.shape().empty() ? 1 : row.extent(0);
  return as_matrix(Rows<const T>{row.data(), channels, row.size() / channels});
}

}  // namespace sagebrush

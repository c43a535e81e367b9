#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <span>
#include <string>

#include "sagebrush/core/dtype.hpp"
#include "sagebrush/core/shape.hpp"

namespace sagebrush {

/// An array that may exceed memory, such as a model's embedding. It stays in its file or its table,
/// and is read in pieces. It keeps the values that it had when it was made; copies share them.
struct StreamedArray {
  std::string source{};  ///< Where it comes from, for messages.
  DType dtype = DType::float32;
  Extents shape{};  ///< The last axis varies fastest.
  /// Fills `out` with the array's bytes from `offset` on. They must lie within bytes().
  std::function<void(std::size_t offset, std::span<std::byte> out)> read{};

  std::size_t bytes() const { return detail::element_count(shape) * size_of(dtype); }
};

using StreamedArrays = std::map<std::string, StreamedArray>;

}  // namespace sagebrush

#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sagebrush/core/schema.hpp"
#include "sagebrush/core/shape.hpp"
#include "sagebrush/io/streamed_array.hpp"

namespace sagebrush {

/// An array on the host, with its last axis varying fastest.
struct FloatArray {
  Extents shape{};
  std::vector<float> values{};

  bool operator==(const FloatArray&) const = default;
};

/// Arrays by name, as in a PyTorch state dict.
struct Weights : std::map<std::string, FloatArray> {
  using map::map;

  /// For a model's weights: the data that they were trained on, if that is known.
  std::optional<Schema> schema;
  /// If they are only a part of a trained model: the number of parameters in all of it.
  std::size_t part_of = 0;
  /// The arrays that may exceed memory: an embedding's rows, and the record of its nodes.
  StreamedArrays streamed;
};

}  // namespace sagebrush

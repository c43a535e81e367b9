#pragma once

#include <limits>
#include <optional>
#include <span>

#include "sagebrush/core/ids.hpp"

namespace sagebrush {

/// A node that the stored graph does not have, for a Predictor to score. It is only a view.
///
///     predictor.predict_new({.row = row, .neighbors = ids});
struct NewNode {
  /// Among `neighbors`, this gives the node an edge from itself.
  static constexpr NodeId itself = std::numeric_limits<NodeId>::max() - 1;

  /// Its features before any scaling, with the dataset's columns in the dataset's order, channels
  /// first. A model that reads no features ignores it.
  std::span<const float> row{};
  /// The stored nodes that have an edge into it, in any order. There may be none.
  std::span<const NodeId> neighbors{};

  std::span<const float> edge_weights{};   ///< One for each neighbour, if the graph has weights.
  std::span<const float> edge_features{};  ///< A row for each neighbour, if the model takes them.
  /// Its row of the model's embedding. By default, the mean of its neighbours' rows, or else zeros.
  std::span<const float> embedding{};

  /// Whether each neighbour also gets an edge from it, with the same weight and features. By
  /// default they do if every edge in a sample of the stored graph has its reverse.
  std::optional<bool> undirected{};
};

}  // namespace sagebrush

#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/core/ids.hpp"

namespace sagebrush::detail {

/// Either `k` or `radius` is positive.
struct NeighborQuery {
  std::string origin;  ///< Of the points, for messages.
  std::size_t dimensions = 0;
  std::size_t k = 0;
  double radius = 0;

  /// What the search takes for each point, with its coordinates.
  std::size_t bytes_per_point() const { return (dimensions * sizeof(double)) + 40; }
};

/// Visits each point in order, with its neighbours. They do not include the point itself.
void find_neighbors(std::span<const double> points, const NeighborQuery& query,
                    FunctionRef<void(NodeId point, std::span<const NodeId> neighbors)> visit);

}  // namespace sagebrush::detail

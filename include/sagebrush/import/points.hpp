#pragma once

// Graphs from coordinates, such as those of a point cloud or of cells. A program that calls these
// links sagebrush::import, which must have been built with nanoflann.
//
//     const std::vector<double> xy = {0, 0, 1, 0, 0, 2};
//     const Graph graph = knn_graph(xy, 2, 1);

#include <cstddef>
#include <span>

#include "sagebrush/graph/graph.hpp"

namespace sagebrush {

/// Gives each point an edge from each of the `k` other points that are nearest to it, or from all
/// if there are fewer. `points` is `[nodes, dimensions]`. Distances are Euclidean, and of points
/// that are equally far, any may be chosen.
Graph knn_graph(std::span<const double> points, std::size_t dimensions, std::size_t k);

/// Joins each two points that are at most `radius` apart, both ways.
Graph radius_graph(std::span<const double> points, std::size_t dimensions, double radius);

}  // namespace sagebrush

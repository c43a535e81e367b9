#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/graph/graph.hpp"

namespace sagebrush::detail {

/// The most that a sampler can draw from a seed. The planner derives the largest sample of any one
/// seed from it, so that no hub can stop a run that has started.
struct Expansion {
  Graph graph;
  std::vector<int> fanouts;  ///< For each hop, from the seeds out.
  bool replace = false;
  /// If set, gives a node's fanout in place of the hop's.
  std::function<int(NodeId node, std::size_t degree, std::size_t hop)> fanout_of{};

  // Limits on a whole batch, which therefore hold for each of its seeds.
  std::vector<std::size_t> most_rows{};  ///< After each hop. Empty if there is no limit.
  std::size_t most_edges = too_large;    ///< In one hop.

  // The sampler's scratch space.
  std::size_t bytes_per_neighbor = 0;  ///< Of the node whose edges it is reading.
  bool lists_candidates = false;       ///< See SampleLimits.
  std::size_t bytes_per_row = 0;       ///< Of the sample, for a sampler that copies it.
  std::size_t bytes_per_edge = 0;      ///< The same for each of its edges.

  /// If not 0, the planner's seeds stand for groups of this many nodes, which may be any.
  std::size_t group = 0;
};

/// For Expansion::bytes_per_neighbor: Graph::sources() copies the edges of a graph that is not in
/// memory, into a vector that may have twice the room it needs.
inline std::size_t buffer_per_neighbor(const Graph& graph) {
  return graph.is_in_memory() ? 0 : 2 * sizeof(NodeId);
}

}  // namespace sagebrush::detail

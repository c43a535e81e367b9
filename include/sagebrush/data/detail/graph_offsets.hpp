#pragma once

// Checks that offsets cut a graph into a set of graphs.

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <span>

#include "sagebrush/core/error.hpp"
#include "sagebrush/graph/detail/edge_scan.hpp"

namespace sagebrush::detail {

[[gnu::cold]] inline void check_graph_offsets(const std::filesystem::path& name,
                                              std::span<const NodeId> offsets, std::size_t nodes) {
  if (offsets.size() < 2 || offsets.front() != 0 || offsets.back() != nodes) {
    fail(name, ": the graphs' offsets must go from 0 to the number of nodes, ", nodes,
         "; list each graph's first node, and then that number");
  }
  const auto empty = std::adjacent_find(offsets.begin(), offsets.end(), std::greater_equal<>());
  if (empty == offsets.end()) return;
  fail(name, ": graph ", empty - offsets.begin(), " has the nodes from ", empty[0], " up to ",
       empty[1], "; give each graph at least one node, after those of the graph before it");
}

/// Reads every edge. The offsets must be valid.
[[gnu::cold]] inline void check_graphs_are_apart(const std::filesystem::path& name,
                                                 std::span<const NodeId> offsets,
                                                 const Graph& graph) {
  std::size_t own = 0;
  for_each_edge(graph, [&](NodeId source, NodeId destination) {
    while (destination >= offsets[own + 1]) ++own;
    if (source >= offsets[own] && source < offsets[own + 1]) return;
    fail(name, ": an edge leads from node ", source, " to node ", destination, " of graph ", own,
         ", which has the nodes ", offsets[own], " to ", offsets[own + 1] - 1,
         "; number the nodes through the whole set, and join no two graphs");
  });
}

}  // namespace sagebrush::detail

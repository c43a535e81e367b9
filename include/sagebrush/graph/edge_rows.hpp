#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "sagebrush/graph/detail/edge_index.hpp"
#include "sagebrush/graph/graph.hpp"

namespace sagebrush {
namespace detail {

inline std::vector<NodeId> edge_rows(const Graph& graph, const std::string& origin,
                                     std::size_t listed, EdgeScan scan) {
  if (listed != graph.num_edges() || listed >= no_node) {
    fail(origin, ": it lists ", listed, " edges, and the graph has ", graph.num_edges(),
         "; give the graph's own list, of fewer than ", no_node, " edges");
  }
  std::vector<NodeId> rows(listed, no_node);
  NodeId row = 0;
  scan([&](auto from, auto to) {
    for (std::size_t i = 0; i < from.size(); ++i, ++row) {
      const EdgeRange edges = graph.edges_between(from[i], to[i]);
      const auto places = std::span(rows).subspan(edges.first, edges.count);
      const auto free = std::lower_bound(places.begin(), places.end(), no_node);
      if (free == places.end()) {
        fail(origin, ": edge ", row, ", from ", id_text(from[i]), " to ", id_text(to[i]),
             ", is not in the graph; give the list that the graph was built from");
      }
      *free = row;
    }
  });
  return rows;
}

}  // namespace detail

/// For each edge id, the place of that edge in the list that the graph was built from. A graph
/// sorts its edges, so this puts weights in its order, and is the `positions` of a store of edge
/// features. Parallel edges keep their order.
inline std::vector<NodeId> edge_rows(const Graph& graph, std::span<const NodeId> sources,
                                     std::span<const NodeId> destinations) {
  detail::check_both_ends("edge_rows", sources, destinations);
  return detail::edge_rows(graph, "edge_rows", sources.size(),
                           [&](detail::EdgeChunkVisitor visit) { visit(sources, destinations); });
}

/// The same for a `[2, E]` .npy file.
inline std::vector<NodeId> edge_rows(const Graph& graph, const std::filesystem::path& edge_index) {
  const detail::EdgeIndex list(edge_index);
  return detail::edge_rows(graph, edge_index.native(), list.size(),
                           [&](detail::EdgeChunkVisitor visit) { list.scan(visit); });
}

}  // namespace sagebrush

#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/graph/graph.hpp"

namespace sagebrush::detail {

/// Calls `visit(source)` for a run of edges. The buffer stays small however long the run is.
template <class Visit>
void for_each_source(const Graph& graph, EdgeRange edges, std::vector<NodeId>& buffer,
                     Visit visit) {
  constexpr std::size_t chunk = 1U << 14U;
  for (EdgeId done = 0; done < edges.count; done += chunk) {
    const EdgeRange part{edges.first + done, std::min<EdgeId>(chunk, edges.count - done)};
    for (const NodeId source : graph.sources(part, buffer)) visit(source);
  }
}

/// Calls `visit(source, destination)` for every edge, in the order of their ids.
template <class Visit>
void for_each_edge(const Graph& graph, Visit visit) {
  std::vector<NodeId> buffer;
  EdgeCursor cursor(graph);
  NodeId next_node = 0;
  EdgeId left = 0;
  for_each_source(graph, {0, graph.num_edges()}, buffer, [&](NodeId source) {
    while (left == 0) left = cursor.in_edges(next_node++).count;
    --left;
    visit(source, next_node - 1);
  });
}

}  // namespace sagebrush::detail

#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/graph/detail/node_index.hpp"
#include "sagebrush/graph/graph.hpp"

namespace sagebrush {

/// Some nodes of a graph, with the edges among them. `store.gather<float>(subgraph.nodes)` fetches
/// their features in the order of their local ids.
struct Subgraph {
  std::vector<NodeId> nodes;  ///< The original id of each local id.
  Graph graph;                ///< In local ids.
};

/// Local ids follow the order of `nodes`, which must be distinct. The cost follows their degrees.
inline Subgraph induced_subgraph(const Graph& graph, std::span<const NodeId> nodes) {
  detail::NodeIndex index;
  index.reset(nodes);
  std::vector<NodeId> buffer;
  std::vector<NodeId> sources;
  std::vector<NodeId> destinations;
  for (NodeId local = 0; local < nodes.size(); ++local) {
    const std::span<const NodeId> neighbors = graph.neighbors(nodes[local], buffer);
    if (index.find(nodes[local]) != local) {
      detail::fail("induced_subgraph: node ", nodes[local], " is listed twice; list each once");
    }
    for (const NodeId neighbor : neighbors) {
      const NodeId source = index.find(neighbor);
      if (source == detail::no_node) continue;
      sources.push_back(source);
      destinations.push_back(local);
    }
  }
  return {{nodes.begin(), nodes.end()},
          Graph::from_edges(sources, destinations, {.num_nodes = nodes.size()})};
}

}  // namespace sagebrush

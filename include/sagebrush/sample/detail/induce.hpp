#pragma once

// What the subgraph samplers share.

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/graph/detail/edge_scan.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/sample/detail/expansion.hpp"
#include "sagebrush/sample/detail/hop_writer.hpp"
#include "sagebrush/sample/fanouts.hpp"
#include "sagebrush/sample/sampler.hpp"

namespace sagebrush::detail {

/// The size of a subgraph: what was `asked`, or else one `nth` of the graph, and at most 20,000.
inline std::size_t subgraph_nodes(const Graph& graph, std::size_t asked, std::size_t nth) {
  constexpr std::size_t most = 20'000;
  if (asked == 0) asked = std::min(ceil_div(graph.num_nodes(), nth), most);
  return std::clamp<std::size_t>(asked, 1, std::max<std::size_t>(graph.num_nodes(), 1));
}

inline void check_has_nodes(const char* sampler, const Graph& graph) {
  if (graph.num_nodes() == 0) fail(sampler, ": the graph has no nodes; give it its num_nodes");
}

/// Sizes that no batch's subgraph exceeds.
struct SubgraphSize {
  std::size_t nodes = 0;
  std::size_t edges = 0;
};

inline Expansion subgraph_expansion(const Graph& graph, std::size_t layers, SubgraphSize largest) {
  return {.graph = graph,
          .fanouts = std::vector<int>(layers, all_neighbors),
          .most_rows = std::vector<std::size_t>(layers, largest.nodes),
          .most_edges = largest.edges};
}

/// Builds the seeds' blocks from the edges whose source `is_inside`. Means are over those edges.
template <class IsInside>
void induce(const Graph& graph, const SampleRequest& request, std::size_t layers, Sample& out,
            IsInside is_inside) {
  graph.check_file();
  out.start(request.seeds, graph.num_nodes());
  out.add_hop(
      [&](std::span<const NodeId> destinations, Hop& hop) {
        const HopWriter writer(graph, request, hop);
        for_each_destination(graph, destinations, [&](NodeId, EdgeRange edges) {
          EdgeId edge = edges.first;
          for_each_source(graph, edges, out.scratch().neighbors, [&](NodeId source) {
            if (is_inside(source)) writer.add(edge, source);
            ++edge;
          });
          writer.end_destination();
        });
      },
      layers);
}

}  // namespace sagebrush::detail

#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <vector>

#include "sagebrush/graph/detail/edge_scan.hpp"
#include "sagebrush/graph/detail/page_array.hpp"
#include "sagebrush/graph/graph.hpp"

namespace sagebrush {

/// The `count` nodes that are most often a source, and so most often sampled: most first, ties by
/// id. All the nodes, if there are fewer. Reads every edge, and needs 4 bytes a node meanwhile.
inline std::vector<NodeId> nodes_by_degree(const Graph& graph, std::size_t count) {
  std::vector<NodeId> best(std::min(count, graph.num_nodes()));
  if (best.empty()) return best;
  const detail::PageArray<std::uint32_t> degrees(graph.num_nodes());
  std::vector<NodeId> buffer;
  detail::for_each_source(graph, {0, graph.num_edges()}, buffer, [&](NodeId source) {
    if (degrees[source] != std::numeric_limits<std::uint32_t>::max()) ++degrees[source];
  });

  const auto before = [&](NodeId a, NodeId b) {
    return degrees[a] != degrees[b] ? degrees[a] > degrees[b] : a < b;
  };
  std::iota(best.begin(), best.end(), NodeId{0});
  std::make_heap(best.begin(), best.end(), before);
  for (auto node = static_cast<NodeId>(best.size()); node < graph.num_nodes(); ++node) {
    if (!before(node, best.front())) continue;
    std::pop_heap(best.begin(), best.end(), before);
    best.back() = node;
    std::push_heap(best.begin(), best.end(), before);
  }
  std::sort_heap(best.begin(), best.end(), before);
  return best;
}

}  // namespace sagebrush

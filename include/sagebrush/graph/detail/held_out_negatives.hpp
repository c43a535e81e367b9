#pragma once

// Draws the negatives that held-out links are scored against.

#include <cstddef>
#include <cstdint>
#include <span>
#include <unordered_set>
#include <vector>

#include "sagebrush/core/random.hpp"
#include "sagebrush/graph/detail/link_edges.hpp"
#include "sagebrush/graph/detail/nodes_by_time.hpp"
#include "sagebrush/graph/links.hpp"

namespace sagebrush::detail {

/// For each link, `each` other nodes of its target's type that exist by its time. Without times,
/// it avoids those that are linked to the source.
inline std::vector<NodeId> wrong_targets(const Graph& graph, std::span<const LinkEdge> links,
                                         std::size_t each, RandomKey key) {
  const NodesByTime nodes(graph);
  std::vector<NodeId> found(links.size() * each);
  for (std::size_t i = 0; i < links.size(); ++i) {
    const Link ends = links[i].ends;
    const RandomKey own = key.derive(i);
    const NodeRange targets = nodes.rivals_of(ends.to, links[i].time);
    std::uint64_t draws = 0;
    for (NodeId& node : std::span(found).subspan(i * each, each)) {
      for (int tries = 0; tries < 64; ++tries) {
        node = nodes.at(targets.first + own.below(draws++, targets.size()));
        if (node == ends.from || node == ends.to) continue;
        if (graph.has_times() || !are_linked(graph, ends.from, node)) break;
      }
    }
  }
  return found;
}

/// `wanted` different pairs of nodes that no edge joins, in a graph that has `links` links.
inline std::vector<Link> unlinked_pairs(const Graph& graph, std::size_t links, std::size_t wanted,
                                        RandomKey key) {
  const std::size_t nodes = graph.num_nodes();
  if (const std::size_t unlinked = (nodes * (nodes - 1) / 2) - links; wanted > unlinked) {
    fail("LinkSplit: ", wanted, " held-out links need as many negatives, but only ", unlinked,
         " pairs of nodes have no edge; hold out fewer");
  }
  std::unordered_set<std::uint64_t> taken;
  std::vector<Link> pairs;
  pairs.reserve(wanted);
  for (std::uint64_t draws = 0; pairs.size() < wanted;) {
    const auto a = static_cast<NodeId>(key.below(draws++, nodes));
    const auto b = static_cast<NodeId>(key.below(draws++, nodes));
    if (a == b || are_linked(graph, a, b)) continue;
    if (taken.insert(link_key(a, b)).second) pairs.push_back({a, b});
  }
  return pairs;
}

}  // namespace sagebrush::detail

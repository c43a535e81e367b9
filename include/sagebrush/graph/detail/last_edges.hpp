#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "sagebrush/graph/links.hpp"

namespace sagebrush::detail {

/// Keeps a random split from taking the last edge of a node that has no features.
///
/// Nothing could be learnt of such a node, so its held-out links would test nothing. Worse, its
/// untrained embedding would later meet its edges, and could put it first in anybody's top k.
class LastEdges {
 public:
  /// `featureless` has a flag for each node type, or one for a graph without types, or none.
  /// Both must outlive it.
  LastEdges(const Graph& graph, const std::vector<bool>& featureless)
      : graph_(graph), featureless_(featureless) {
    if (std::ranges::count(featureless, true) == 0) return;
    const std::size_t types = graph.types() != nullptr ? graph.types()->node_types().size() : 1;
    if (featureless.size() != types) {
      fail("LinkSplit: `featureless` has ", featureless.size(), " flags for ", types,
           " node types; give one for each, or none");
    }
    left_.resize(graph.num_nodes());
    for_each_edge(graph, [&](NodeId from, NodeId to) {
      if (from == to) return;
      ++left_[from];
      ++left_[to];
    });
  }

  /// Removes so many edges between the link's ends, unless they are such a node's last.
  bool try_remove(Link link, std::size_t edges) {
    if (left_.empty()) return true;
    if (are_last(link.from, edges) || are_last(link.to, edges)) return false;
    left_[link.from] -= edges;
    left_[link.to] -= edges;
    return true;
  }

  /// The same for all the edges between them.
  bool try_remove(Link link) {
    return left_.empty() || try_remove(link, graph_.edges_between(link.from, link.to).count +
                                                 graph_.edges_between(link.to, link.from).count);
  }

 private:
  bool are_last(NodeId node, std::size_t edges) const {
    const GraphTypes* const types = graph_.types();
    return left_[node] <= edges && featureless_[types != nullptr ? types->type_of(node) : 0];
  }

  const Graph& graph_;
  const std::vector<bool>& featureless_;
  std::vector<EdgeId> left_;  // For each node, the edges that it still has.
};

}  // namespace sagebrush::detail

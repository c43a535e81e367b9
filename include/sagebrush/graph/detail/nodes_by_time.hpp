#pragma once

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <span>
#include <vector>

#include "sagebrush/graph/detail/link_relations.hpp"
#include "sagebrush/graph/graph.hpp"

namespace sagebrush::detail {

/// Gives each node a place within its type's run, so that those which exist at a time come first.
/// If the nodes have no times, a node's place is its id.
class NodesByTime {
 public:
  explicit NodesByTime(const Graph& graph) : graph_(graph), nodes_(graph.node_times().size()) {
    std::iota(nodes_.begin(), nodes_.end(), NodeId{0});
    const std::span<const Time> times = graph.node_times();
    for (NodeRange run; run.end < nodes_.size();) {
      run = nodes_like(graph, run.end);
      std::sort(nodes_.begin() + run.first, nodes_.begin() + run.end, [&](NodeId a, NodeId b) {
        return times[a] != times[b] ? times[a] < times[b] : a < b;
      });
    }
  }

  /// The places of the nodes that a link at `time` could have in place of `target`, and its own.
  NodeRange rivals_of(NodeId target, Time time) const {
    const NodeRange all = nodes_like(graph_, target);
    if (nodes_.empty()) return all;
    const std::span<const Time> times = graph_.node_times();
    const auto end = std::upper_bound(nodes_.begin() + all.first, nodes_.begin() + all.end,
                                      std::max(time, times[target]),
                                      [&](Time last, NodeId node) { return last < times[node]; });
    return {all.first, static_cast<NodeId>(end - nodes_.begin())};
  }

  NodeId at(std::size_t place) const {
    return nodes_.empty() ? static_cast<NodeId>(place) : nodes_[place];
  }
  std::size_t bytes() const { return std::span(nodes_).size_bytes(); }

 private:
  Graph graph_;
  std::vector<NodeId> nodes_;
};

}  // namespace sagebrush::detail

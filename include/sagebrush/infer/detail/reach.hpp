#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/graph/detail/edge_cursor.hpp"
#include "sagebrush/graph/graph.hpp"

namespace sagebrush::detail {

/// The nodes within some hops of the targets, as one byte for each node of the graph.
class Reach {
 public:
  Reach(Budget& budget, const Graph& graph, std::size_t nodes, std::span<const NodeId> targets,
        std::size_t hops)
      : held_(budget, "the nodes' distances", nodes), distance_(nodes, far) {
    search(graph, targets, hops);
  }

  /// The number of nodes in the graph.
  std::size_t bound() const { return distance_.size(); }
  bool is_within(std::size_t hops, NodeId node) const { return distance_[node] <= hops; }
  /// The number of nodes within `hops`.
  std::size_t count(std::size_t hops) const { return counts_.at(hops); }

  /// Up to `most` of those within `hops`, ascending, from node `from` on.
  SAGEBRUSH_OUT_OF_LINE std::vector<NodeId> within(std::size_t hops, std::size_t from,
                                                   std::size_t most) const {
    std::vector<NodeId> nodes;
    nodes.reserve(most);
    for (; from < distance_.size() && nodes.size() < most; ++from) {
      if (distance_[from] <= hops) nodes.push_back(static_cast<NodeId>(from));
    }
    return nodes;
  }

  /// The first node within `hops`, from `from` on, or else bound().
  std::size_t next_within(std::size_t hops, std::size_t from) const {
    while (from < distance_.size() && distance_[from] > hops) ++from;
    return from;
  }

  /// Visits the nodes within `hops`, in rising order.
  SAGEBRUSH_OUT_OF_LINE void for_each(std::size_t hops, FunctionRef<void(NodeId)> visit) const {
    for (std::size_t node = 0; (node = next_within(hops, node)) < bound(); ++node)
      visit(static_cast<NodeId>(node));
  }

  /// The number of edges into the nodes within `hops`.
  SAGEBRUSH_OUT_OF_LINE std::size_t edges_into(const Graph& graph, std::size_t hops) const {
    if (count(hops) == bound()) return graph.num_edges();
    EdgeCursor cursor(graph);
    std::size_t edges = 0;
    for_each(hops, [&](NodeId node) { edges += cursor.in_edges(node).count; });
    return edges;
  }

 private:
  static constexpr std::uint8_t far = 255;

  SAGEBRUSH_OUT_OF_LINE void search(const Graph& graph, std::span<const NodeId> targets,
                                    std::size_t hops) {
    if (hops >= far) fail("inference: a model of ", hops + 1, " layers; give it at most ", far);
    std::size_t count = 0;
    const auto mark = [&](NodeId node, std::size_t distance) {
      if (distance_[node] != far) return;
      distance_[node] = static_cast<std::uint8_t>(distance);
      ++count;
    };
    for (const NodeId node : targets) {
      if (node >= bound()) {
        fail("inference: there is no node ", id_text(node), " among the dataset's ", bound(),
             "; ids count from 0");
      }
      mark(node, 0);
    }
    counts_.push_back(count);
    EdgeCursor cursor(graph);
    for (std::size_t hop = 0; hop < hops; ++hop) {
      for (NodeId node = 0; node < bound() && count < bound(); ++node) {
        if (distance_[node] != hop) continue;
        cursor.for_each_source(cursor.in_edges(node),
                               [&](NodeId source) { mark(source, hop + 1); });
      }
      counts_.push_back(count);
    }
  }

  Reservation held_;
  std::vector<std::uint8_t> distance_;
  std::vector<std::size_t> counts_;
};

}  // namespace sagebrush::detail

#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/core/detail/out_of_line.hpp"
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

  /// Visits the nodes within `hops`, in rising order.
  SAGEBRUSH_OUT_OF_LINE void for_each(std::size_t hops, FunctionRef<void(NodeId)> visit) const {
    for (std::size_t node = 0; node < bound(); ++node) {
      if (distance_[node] <= hops) visit(static_cast<NodeId>(node));
    }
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

/// The nodes that one rank runs a pass for: those within some hops, among a range of ids.
class NodeRun {
 public:
  NodeRun(const Reach& reach, std::size_t hops) : NodeRun(reach, hops, 0, reach.bound()) {}
  NodeRun(const Reach& reach, std::size_t hops, std::size_t first, std::size_t end)
      : reach_(&reach), hops_(hops), first_(first), end_(end), count_(reach.count(hops)) {
    if (end - first == reach.bound()) return;
    count_ = 0;
    for (std::size_t node = first; (node = next(node)) < end; ++node) ++count_;
  }

  const Reach& reach() const { return *reach_; }
  std::size_t count() const { return count_; }
  std::size_t end() const { return end_; }
  bool contains(NodeId node) const {
    return node >= first_ && node < end_ && reach_->is_within(hops_, node);
  }

  /// The first of them from `from` on, or else end().
  std::size_t next(std::size_t from) const {
    from = std::max(from, first_);
    while (from < end_ && !reach_->is_within(hops_, static_cast<NodeId>(from))) ++from;
    return from;
  }

  /// Up to `most` of them, from `from` on.
  SAGEBRUSH_OUT_OF_LINE std::vector<NodeId> list(std::size_t from, std::size_t most) const {
    std::vector<NodeId> nodes;
    nodes.reserve(std::min(most, count_));
    for (; nodes.size() < most && (from = next(from)) < end_; ++from)
      nodes.push_back(static_cast<NodeId>(from));
    return nodes;
  }

  SAGEBRUSH_OUT_OF_LINE std::size_t edges_into(const Graph& graph) const {
    if (count_ == reach_->bound()) return graph.num_edges();
    EdgeCursor cursor(graph);
    std::size_t edges = 0;
    for (std::size_t node = 0; (node = next(node)) < end_; ++node)
      edges += cursor.in_edges(static_cast<NodeId>(node)).count;
    return edges;
  }

 private:
  const Reach* reach_;
  std::size_t hops_;
  std::size_t first_;
  std::size_t end_;
  std::size_t count_;
};

}  // namespace sagebrush::detail

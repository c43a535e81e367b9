#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <numeric>
#include <span>
#include <vector>

#include "sagebrush/graph/build.hpp"
#include "sagebrush/graph/detail/edge_scan.hpp"
#include "sagebrush/graph/detail/page_array.hpp"
#include "sagebrush/graph/detail/reverse.hpp"
#include "sagebrush/graph/graph.hpp"

namespace sagebrush::detail {

/// Lists a graph's nodes so that neighbours lie close, whichever way their edges point.
class NodeWalk {
 public:
  /// `memory` is for the reverse of a directed graph.
  NodeWalk(const Graph& graph, std::size_t memory, const std::filesystem::path& scratch)
      : directions_{graph}, seen_(graph.num_nodes()) {
    if (!is_symmetric(graph)) directions_.push_back(reversed(graph, memory, memory, scratch));
  }

  /// Each component starts at its lowest id.
  void breadth_first(std::span<NodeId> order, Progress progress) {
    for (NodeId start = 0; start < order.size(); ++start) {
      walk(start, order, progress, [](std::span<NodeId>) {});
    }
  }

  /// Cuthill and McKee (1969), reversed. Each component starts at a node of its least degree. It
  /// needs 8 more bytes a node.
  void reverse_cuthill_mckee(std::span<NodeId> order, Progress progress) {
    const PageArray<std::uint32_t> degrees(order.size());
    for (const Graph& graph : directions_) {
      for_each_source(graph, {0, graph.num_edges()}, buffer_,
                      [&](NodeId node) { ++degrees[node]; });
    }
    const auto by_degree = [&](std::span<NodeId> nodes) {
      std::sort(nodes.begin(), nodes.end(), [&](NodeId a, NodeId b) {
        return degrees[a] != degrees[b] ? degrees[a] < degrees[b] : a < b;
      });
    };
    const PageArray<NodeId> storage(order.size());
    const std::span<NodeId> starts = storage.span();
    std::iota(starts.begin(), starts.end(), NodeId{0});
    by_degree(starts);
    for (const NodeId start : starts) walk(start, order, progress, by_degree);
    std::reverse(order.begin(), order.end());
  }

 private:
  /// `order` is also the queue. `arrange` sorts the nodes that one node is the first to reach.
  void walk(NodeId start, std::span<NodeId> order, Progress progress,
            FunctionRef<void(std::span<NodeId>)> arrange) {
    const auto reach = [&](NodeId node) {
      if (seen_[node]) return;
      seen_[node] = true;
      order[listed_++] = node;
    };
    std::size_t head = listed_;
    for (reach(start); head < listed_; ++head) {
      const std::size_t first = listed_;
      for (const Graph& graph : directions_) {
        for_each_source(graph, graph.in_edges(order[head]), buffer_, reach);
      }
      arrange(order.subspan(first, listed_ - first));
      if (head % 4096 == 0) progress(head, order.size());
    }
  }

  std::vector<Graph> directions_;
  std::vector<bool> seen_;
  std::vector<NodeId> buffer_;
  std::size_t listed_ = 0;
};

}  // namespace sagebrush::detail

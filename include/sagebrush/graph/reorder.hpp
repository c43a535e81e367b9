#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <numeric>
#include <span>
#include <vector>

#include "sagebrush/graph/build.hpp"
#include "sagebrush/graph/edge_scan.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/graph/page_array.hpp"

namespace sagebrush::detail {

/// Whether every edge has its reverse, by a 64-bit checksum. A collision would only cost locality.
inline bool is_symmetric(const Graph& graph) {
  const auto hash = [](std::uint64_t a, std::uint64_t b) {
    std::uint64_t word = ((a << 32U) | b) * 0x9E3779B97F4A7C15U;
    word = (word ^ (word >> 30U)) * 0xBF58476D1CE4E5B9U;
    return word ^ (word >> 27U);
  };
  std::uint64_t sum = 0;
  for_each_edge(graph, [&](NodeId from, NodeId to) { sum += hash(from, to) - hash(to, from); });
  return sum == 0;
}

/// The graph with its edges turned around, in a scratch file.
inline Graph reversed(const Graph& graph, std::size_t memory,
                      const std::filesystem::path& scratch) {
  return scratch_graph(scratch, memory, [&](WriteAt write) {
    EdgeSorter sorter(graph.num_edges(), memory, scratch);
    for_each_edge(graph, [&](NodeId from, NodeId to) { sorter.add(to, from); });
    GraphWriter writer(write, graph_header(graph.num_nodes(), graph.num_edges(), false, false));
    sorter.drain([&](NodeId from, NodeId to) { writer.add(from, to); });
    return writer.finish();
  });
}

/// Lists a graph's nodes so that neighbours lie close, whichever way their edges point.
class NodeWalk {
 public:
  /// `memory` is for the reverse of a directed graph.
  NodeWalk(const Graph& graph, std::size_t memory, const std::filesystem::path& scratch)
      : directions_{graph}, seen_(graph.num_nodes()) {
    if (!is_symmetric(graph)) directions_.push_back(reversed(graph, memory, scratch));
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

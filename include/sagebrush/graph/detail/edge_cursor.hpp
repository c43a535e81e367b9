#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/graph/graph.hpp"

namespace sagebrush::detail {

/// Reads the edges of nodes that come in rising order. For a graph on the disk, it reads a few
/// kilobytes ahead, so that a node costs no system call of its own. `graph` must outlive it.
class EdgeCursor {
 public:
  explicit EdgeCursor(const Graph& graph) : graph_(graph), csr_(GraphAccess::csr(graph)) {}

  EdgeRange in_edges(NodeId node) {
    if (!csr_.offsets.empty() || node >= csr_.nodes) return graph_.in_edges(node);
    if (node < first_node_ || node + std::size_t{1} >= first_node_ + offsets_.size()) {
      first_node_ = node;
      offsets_.resize(std::min(window / 2, csr_.nodes + 1 - node));
      csr_.reader->read_offsets(node, offsets_);
    }
    const EdgeId first = offsets_[node - first_node_];
    const EdgeId end = offsets_[node - first_node_ + 1];
    if (first > end || end > csr_.edges) return graph_.in_edges(node);  // It says what is damaged.
    return {first, end - first};
  }

  /// Calls `visit(source)` for each of the edges.
  template <class Visit>
  void for_each_source(EdgeRange edges, Visit visit) {
    while (edges.count != 0) {
      const std::span<const NodeId> sources = next_sources(edges);
      for (const NodeId source : sources) visit(source);
      edges = {edges.first + sources.size(), edges.count - sources.size()};
    }
  }

 private:
  static constexpr std::size_t window = 2048;

  /// The sources of the first few of those edges.
  std::span<const NodeId> next_sources(EdgeRange edges) {
    if (graph_.is_in_memory()) return graph_.sources(edges, sources_);
    if (edges.first < first_edge_ || edges.first >= first_edge_ + sources_.size()) {
      first_edge_ = edges.first;
      graph_.sources({edges.first, std::min<EdgeId>(window, csr_.edges - edges.first)}, sources_);
    }
    const std::span<const NodeId> rest = std::span(sources_).subspan(edges.first - first_edge_);
    return rest.first(std::min<std::size_t>(rest.size(), edges.count));
  }

  const Graph& graph_;
  const Csr& csr_;
  std::size_t first_node_ = 0;
  std::vector<EdgeId> offsets_;
  EdgeId first_edge_ = 0;
  std::vector<NodeId> sources_;
};

}  // namespace sagebrush::detail

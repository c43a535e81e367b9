#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <tuple>
#include <vector>

#include "sagebrush/graph/graph.hpp"

namespace sagebrush::detail {

/// Goes through the in-edges of several nodes in the order of their sources. It keeps one cursor
/// for each of those nodes, so a hub takes no more memory than any other.
class SourceMerge {
 public:
  /// `graph` must outlive it.
  SourceMerge(const Graph& graph, std::span<const NodeId> destinations) : graph_(graph) {
    heap_.reserve(destinations.size());
    for (std::size_t place = 0; place < destinations.size(); ++place) {
      const EdgeRange edges = graph.in_edges(destinations[place]);
      if (edges.count != 0)
        heap_.push_back({graph.source(edges.first), static_cast<NodeId>(place), 0, edges});
    }
    std::make_heap(heap_.begin(), heap_.end(), comes_later);
  }

  bool done() const { return heap_.empty(); }
  NodeId source() const { return heap_.front().source; }

  /// Of the present edge's destination. A source's edges come in the order of the destinations.
  std::size_t degree() const { return heap_.front().edges.count; }

  void next() {
    std::pop_heap(heap_.begin(), heap_.end(), comes_later);
    Cursor& cursor = heap_.back();
    if (++cursor.done == cursor.edges.count) {
      heap_.pop_back();
      return;
    }
    cursor.source = graph_.source(cursor.edges.first + cursor.done);
    std::push_heap(heap_.begin(), heap_.end(), comes_later);
  }

 private:
  struct Cursor {
    NodeId source = 0;
    NodeId place = 0;
    EdgeId done = 0;
    EdgeRange edges;
  };

  static bool comes_later(const Cursor& a, const Cursor& b) {
    return std::tie(a.source, a.place) > std::tie(b.source, b.place);
  }

  const Graph& graph_;
  std::vector<Cursor> heap_;
};

}  // namespace sagebrush::detail

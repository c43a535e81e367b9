#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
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
    Cursor& cursor = heap_.front();
    if (++cursor.done != cursor.edges.count) {
      cursor.source = graph_.source(cursor.edges.first + cursor.done);
    } else {
      cursor = heap_.back();
      heap_.pop_back();
    }
    sink_first();
  }

 private:
  struct Cursor {
    NodeId source = 0;
    NodeId place = 0;
    EdgeId done = 0;
    EdgeRange edges;
  };

  static bool comes_later(const Cursor& a, const Cursor& b) {
    return a.source != b.source ? a.source > b.source : a.place > b.place;
  }

  /// Mends the heap from its top. A hub's cursor mostly stays there, and std::pop_heap would take
  /// it to the bottom for each edge.
  void sink_first() {
    for (std::size_t at = 0, child = 1; child < heap_.size(); at = child, child = (2 * at) + 1) {
      if (child + 1 < heap_.size() && comes_later(heap_[child], heap_[child + 1])) ++child;
      if (!comes_later(heap_[at], heap_[child])) return;
      std::swap(heap_[at], heap_[child]);
    }
  }

  const Graph& graph_;
  std::vector<Cursor> heap_;
};

}  // namespace sagebrush::detail

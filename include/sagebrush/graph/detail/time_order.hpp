#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <tuple>
#include <vector>

#include "sagebrush/core/detail/huge_pages.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/graph_types.hpp"
#include "sagebrush/core/ids.hpp"

namespace sagebrush::detail {

struct TimedEdge {
  Time time;  ///< The later of the edge's own and its source's.
  NodeId source;
  std::uint32_t place;  ///< Its edge id, less that of its destination's first edge.
};

/// A graph's edges with each node's in-edges sorted by relation, and then by time. A node's edges
/// have the same range here as in the graph. Copies of the graph share it.
///
/// G is Graph, whose header includes this one.
class TimeOrder {
 public:
  struct Sorted {
    std::span<const TimedEdge> edges;
    std::span<const TypeId> relations;  ///< Of those edges. Empty without types.
  };

  template <class G>
  explicit TimeOrder(const G& graph)
      : bytes_(graph.num_edges() *
               (sizeof(TimedEdge) + (graph.types() != nullptr ? sizeof(TypeId) : 0))),
        is_dated_(graph.types() != nullptr ? graph.types()->node_types().size() : 1) {
    const std::span<const Time> times = graph.node_times();
    for (NodeId node = 0; node < times.size(); ++node) {
      if (std::isfinite(times[node]))
        is_dated_[graph.types() != nullptr ? graph.types()->type_of(node) : 0] = true;
    }
  }

  /// Once it is sorted.
  std::size_t bytes() const { return bytes_; }

  /// Whether any node of the type has a time. A graph without types has only type 0.
  bool is_dated(TypeId type) const { return is_dated_[type]; }

  /// The first call sorts, so that a budget can refuse the graph beforehand. Thread-safe.
  template <class G>
  Sorted sorted(const G& graph) {
    const std::lock_guard lock(mutex_);
    if (!is_sorted_) sort(graph);
    is_sorted_ = true;
    return {edges_, relations_};
  }

 private:
  template <class G>
  [[gnu::noinline]] void sort(const G& graph) {
    resize_on_huge_pages(edges_, graph.num_edges());
    if (graph.types() != nullptr) relations_.resize(graph.num_edges());
    const std::span<const Time> edge_times = graph.edge_times();
    const std::span<const Time> node_times = graph.node_times();
    typename G::Cursor cursor(graph);
    for (NodeId node = 0; node < graph.num_nodes(); ++node) {
      const auto range = cursor.in_edges(node);
      if (range.count > UINT32_MAX)
        fail("TemporalSampler: node ", node, " has over ", UINT32_MAX, " in-edges; drop some");
      EdgeId edge = range.first;
      cursor.for_each_source(range, [&](NodeId source) {
        edges_[edge] = {std::max(edge_times.empty() ? -HUGE_VAL : edge_times[edge],
                                 node_times.empty() ? -HUGE_VAL : node_times[source]),
                        source, static_cast<std::uint32_t>(edge - range.first)};
        if (!relations_.empty()) relations_[edge] = graph.relation_of(edge, source, node);
        ++edge;
      });
      sort_node(range.first, range.count);
    }
  }

  /// Edges of one time stay in the graph's order, which no later edge can change.
  void sort_node(EdgeId first, EdgeId count) {
    const auto rank = [&](const TimedEdge& edge) {
      return std::tuple(relations_.empty() ? TypeId{0} : relations_[first + edge.place], edge.time,
                        edge.place);
    };
    std::sort(edges_.data() + first, edges_.data() + first + count,
              [&](const TimedEdge& a, const TimedEdge& b) { return rank(a) < rank(b); });
    if (!relations_.empty())
      std::sort(relations_.data() + first, relations_.data() + first + count);
  }

  std::size_t bytes_;
  std::vector<bool> is_dated_;
  std::mutex mutex_;
  bool is_sorted_ = false;
  std::vector<TimedEdge> edges_;
  std::vector<TypeId> relations_;
};

}  // namespace sagebrush::detail

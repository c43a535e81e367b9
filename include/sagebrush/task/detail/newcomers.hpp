#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <numeric>
#include <span>
#include <vector>

#include "sagebrush/core/random.hpp"
#include "sagebrush/data/dataset.hpp"
#include "sagebrush/graph/detail/link_relations.hpp"
#include "sagebrush/sample/sample.hpp"

namespace sagebrush::detail {

/// Swaps the sources that are new in a period of training for each other.
///
/// A newcomer has no features, and no edge before the period. Only its embedding tells it from the
/// others, and that could learn its links by heart. The model would then never learn what to offer
/// a source whose embedding knows nothing, as that of every later newcomer does.
///
/// Copies share the lists.
class Newcomers {
 public:
  /// It swaps none.
  Newcomers() = default;

  /// `starts` are the times of the periods, ascending, and fewer than 256. It reads every edge.
  Newcomers(const Dataset& dataset, std::span<const Time> starts) {
    if (!dataset.has_types() || starts.empty()) return;
    const Graph& graph = dataset.graph();
    const GraphTypes& types = *graph.types();
    const auto lists = std::make_shared<Lists>();
    lists_ = lists;
    std::vector<std::uint8_t>& periods = lists->periods;
    for (std::size_t type = 0; type < types.node_types().size(); ++type) {
      const bool is_blank = dataset.schema().node_types[type].shape.empty();
      periods.resize(types.first(type + 1),
                     static_cast<std::uint8_t>(is_blank ? starts.size() : 0));
    }
    periods.shrink_to_fit();
    EdgeId edge = 0;
    for_each_edge(graph, [&](NodeId from, NodeId to) {
      const auto unseen = static_cast<std::uint8_t>(
          std::ranges::upper_bound(starts, graph.edge_times()[edge++]) - starts.begin());
      for (const NodeId node : {from, to}) periods[node] = std::min(periods[node], unseen);
    });
    lists->order.resize(periods.size());
    std::iota(lists->order.begin(), lists->order.end(), NodeId{0});
    for (std::size_t type = 0; type < types.node_types().size(); ++type) {
      std::sort(lists->order.begin() + types.first(type),
                lists->order.begin() + types.first(type + 1), [&](NodeId a, NodeId b) {
                  return periods[a] != periods[b] ? periods[a] > periods[b] : a < b;
                });
    }
  }

  /// A random newcomer among `peers`, the nodes of its type, if `node` is one. Otherwise `node`.
  NodeId stand_in(NodeId node, NodeRange peers, std::size_t period, RandomKey key) const {
    const auto is_new = [&](NodeId other) { return period < lists_->periods[other]; };
    if (!lists_ || !is_new(node)) return node;
    const std::span<const NodeId> all = std::span(lists_->order).subspan(peers.first, peers.size());
    const auto count = std::ranges::partition_point(all, is_new) - all.begin();
    return all[key.below(0, static_cast<std::size_t>(count))];
  }

  std::size_t resident_bytes() const {
    return lists_ ? capacity_bytes(lists_->periods, lists_->order) : 0;
  }

 private:
  struct Lists {
    std::vector<std::uint8_t> periods;  // In so many of the first periods, each node is new.
    std::vector<NodeId> order;          // Each type's nodes, those that stay new longest first.
  };

  std::shared_ptr<const Lists> lists_;
};

}  // namespace sagebrush::detail

#pragma once

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <sagebrush/import/detail/nodes.hpp>
#include <span>
#include <vector>

namespace sagebrush::detail {

/// Items listed group by group, and ascending within each.
struct ItemsByGroup {
  ItemsByGroup(std::span<const NodeId> group_of, std::size_t groups)
      : offsets(groups + 1), items(group_of.size()) {
    for (const NodeId group : group_of) ++offsets[group];
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
    for (auto item = static_cast<NodeId>(items.size()); item-- > 0;)
      items[--offsets[group_of[item]]] = item;
  }

  std::span<const NodeId> operator[](std::size_t group) const {
    return std::span(items).subspan(offsets[group], offsets[group + 1] - offsets[group]);
  }

  std::vector<NodeId> offsets;
  std::vector<NodeId> items;
};

/// Which graph each node of an import is in. No graph is empty.
struct GraphSet {
  std::size_t size() const { return ids.size(); }
  std::size_t bytes() const {
    return ids.bytes() + (graph_of.size() * sizeof(NodeId)) +
           (2 * edge_offsets.size() * sizeof(std::size_t));
  }
  ItemsByGroup members() const { return {graph_of, size()}; }

  Nodes ids;  ///< Of the graphs.
  std::vector<NodeId> graph_of{};
  /// Where each graph's nodes and listed edges start, if the edges count within their graphs.
  std::vector<std::size_t> node_offsets{};
  std::vector<std::size_t> edge_offsets{};
};

}  // namespace sagebrush::detail

#pragma once

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/core/ids.hpp"

namespace sagebrush::detail {

/// Finds the places of nodes in a list that may be in any order and have repeats.
class ListPlaces {
 public:
  ListPlaces(Budget& budget, std::span<const NodeId> nodes)
      : nodes_(nodes), held_(budget, "the lists of nodes", bytes_for(nodes)) {
    if (held_.bytes() == 0) return;
    order_.resize(nodes.size());
    std::iota(order_.begin(), order_.end(), std::size_t{0});
    std::sort(order_.begin(), order_.end(), [&](std::size_t a, std::size_t b) {
      return std::pair(nodes[a], a) < std::pair(nodes[b], b);
    });
  }

  static std::size_t bytes_for(std::span<const NodeId> nodes) {
    return std::is_sorted(nodes.begin(), nodes.end()) ? 0 : nodes.size() * sizeof(std::size_t);
  }

  /// Visits each place of `node`. It is quickest if the nodes are asked for in rising order.
  void for_each(NodeId node, FunctionRef<void(std::size_t)> visit) {
    const bool is_next = (next_ == 0 || node_at(next_ - 1) < node) &&
                         (next_ == nodes_.size() || node_at(next_) >= node);
    if (!is_next) seek(node);
    for (; next_ < nodes_.size() && node_at(next_) == node; ++next_) visit(place(next_));
  }

 private:
  std::size_t place(std::size_t rank) const { return order_.empty() ? rank : order_[rank]; }
  NodeId node_at(std::size_t rank) const { return nodes_[place(rank)]; }

  void seek(NodeId node) {
    const auto is_before = [&](std::size_t at) { return nodes_[at] < node; };
    next_ = static_cast<std::size_t>(
        order_.empty()
            ? std::lower_bound(nodes_.begin(), nodes_.end(), node) - nodes_.begin()
            : std::partition_point(order_.begin(), order_.end(), is_before) - order_.begin());
  }

  std::span<const NodeId> nodes_;
  Reservation held_;
  std::vector<std::size_t> order_;
  std::size_t next_ = 0;
};

}  // namespace sagebrush::detail

#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/data/detail/random_split.hpp"
#include "sagebrush/import/times/time_column.hpp"

namespace sagebrush::detail {

/// Puts the earliest labelled nodes in training and the latest in testing. Nodes of one time stay
/// together, so each cut moves to the nearest change of time. Each list ascends.
inline SplitLists split_by_time(std::span<const Label> labels, std::span<const double> times,
                                const std::array<double, 3>& shares) {
  std::vector<NodeId> nodes;
  for (NodeId node = 0; node < labels.size(); ++node) {
    if (labels[node] >= 0) nodes.push_back(node);
  }
  const auto time_of = [&](NodeId node) { return times[node]; };
  std::ranges::sort(nodes, {}, time_of);
  SplitLists splits;
  auto start = nodes.begin();
  double share = 0;
  for (std::size_t i = 0; i < splits.size() && start != nodes.end(); ++i) {
    if (shares.at(i) == 0) continue;
    share += shares.at(i);
    const auto wanted = std::lround(share * static_cast<double>(nodes.size()));
    auto end = std::max(start, nodes.begin() + std::min(wanted, std::ssize(nodes)));
    if (end != nodes.end()) {
      const auto [first, last] = std::ranges::equal_range(nodes, times[*end], {}, time_of);
      const bool prefers_first = end - first <= last - end || last == nodes.end();
      end = first > start && prefers_first ? first : last;
    }
    splits.at(i).assign(start, end);
    std::ranges::sort(splits.at(i));
    start = end;
  }
  return splits;
}

/// How many test nodes no training node can sample, because none comes after them.
inline std::size_t count_unseen(const SplitLists& splits, std::span<const double> times) {
  double latest = always_there;
  for (const NodeId node : splits[0]) latest = std::max(latest, times[node]);
  return static_cast<std::size_t>(std::ranges::count_if(splits[2], [&](NodeId node) {
    return times[node] >= latest && times[node] != always_there;
  }));
}

}  // namespace sagebrush::detail

#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "sagebrush/core/ids.hpp"
#include "sagebrush/core/random.hpp"

namespace sagebrush::detail {

/// The nodes to train, validate and test on.
using SplitLists = std::array<std::vector<NodeId>, 3>;

/// Deals out the labelled nodes of each class at random, in `shares` that add up to at most 1.
/// Each list ascends.
[[gnu::cold]] inline SplitLists random_split(std::span<const Label> labels,
                                             const std::array<double, 3>& shares = {0.6, 0.2, 0.2},
                                             std::uint64_t seed = 0) {
  // For each class, the places left in each split, and in none.
  std::map<Label, std::array<std::size_t, 4>> places;
  for (const Label label : labels) {
    if (label >= 0) ++places[label][3];
  }
  for (auto& entry : places) {
    auto& left = entry.second;
    const std::size_t all = left[3];
    double share = 0;
    for (std::size_t split = 0; split < 3; ++split) {
      share += shares[split];
      const auto so_far = static_cast<std::size_t>(std::round(share * static_cast<double>(all)));
      left[split] = std::min(so_far, all) - (all - left[3]);
      left[3] -= left[split];
    }
  }
  const RandomKey key(seed);
  SplitLists splits;
  for (NodeId node = 0; node < labels.size(); ++node) {
    if (labels[node] < 0) continue;
    auto& left = places[labels[node]];
    std::size_t place = key.below(node, left[0] + left[1] + left[2] + left[3]);
    std::size_t split = 0;
    while (place >= left[split]) place -= left[split++];
    --left[split];
    if (split < 3) splits[split].push_back(node);
  }
  for (auto& nodes : splits) nodes.shrink_to_fit();
  return splits;
}

}  // namespace sagebrush::detail

#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/data/detail/random_split.hpp"
#include "sagebrush/graph/graph.hpp"

namespace sagebrush::detail {

/// Splits the labelled nodes about 60/20/20 by their times, the earliest first. Nodes of one time
/// stay together. If all have one time, the split is random.
[[gnu::cold]] inline SplitLists time_split(std::span<const Label> labels, const Graph& graph) {
  std::vector<Time> times;
  for (NodeId node = 0; node < labels.size(); ++node) {
    if (labels[node] >= 0) times.push_back(graph.time_of(node));
  }
  std::sort(times.begin(), times.end());
  if (times.empty() || times.front() == times.back()) return random_split(labels);
  // Each split gets some nodes if there are three different times.
  const auto next_after = [&](Time time) {
    return *std::min(std::upper_bound(times.begin(), times.end(), time), times.end() - 1);
  };
  const Time last_but_one = *(std::lower_bound(times.begin(), times.end(), times.back()) - 1);
  const Time val =
      std::max(std::min(times[times.size() * 3 / 5], last_but_one), next_after(times.front()));
  const Time test = std::max(times[times.size() * 4 / 5], next_after(val));
  SplitLists splits;
  for (NodeId node = 0; node < labels.size(); ++node) {
    const Time time = graph.time_of(node);
    if (labels[node] >= 0)
      splits[(time >= val ? 1U : 0U) + (time >= test ? 1U : 0U)].push_back(node);
  }
  return splits;
}

}  // namespace sagebrush::detail

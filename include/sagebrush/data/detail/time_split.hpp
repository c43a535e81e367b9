#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/data/detail/random_split.hpp"
#include "sagebrush/graph/graph.hpp"

namespace sagebrush::detail {

/// Those of the labelled nodes.
inline std::vector<Time> sorted_times(std::span<const Label> labels,
                                      FunctionRef<Time(NodeId)> time_of) {
  std::vector<Time> times;
  for (NodeId node = 0; node < labels.size(); ++node) {
    if (labels[node] >= 0) times.push_back(time_of(node));
  }
  std::sort(times.begin(), times.end());
  return times;
}

/// Puts the earliest labelled nodes in training and the latest in testing. Nodes of one time stay
/// together, so each cut moves to the nearest change of time that leaves the later splits some.
/// Each list ascends.
[[gnu::cold]] inline SplitLists split_by_time(std::span<const Label> labels,
                                              FunctionRef<Time(NodeId)> time_of,
                                              const std::array<double, 3>& shares) {
  std::vector<Time> times = sorted_times(labels, time_of);
  const auto cut = [&](double share, bool leaves_two) {
    const auto wanted = times.begin() + std::min<std::ptrdiff_t>(
                                            std::lround(share * static_cast<double>(times.size())),
                                            std::ssize(times) - 1);
    const auto [first, end] = std::equal_range(times.begin(), times.end(), *wanted);
    auto last = std::lower_bound(times.begin(), times.end(), times.back());
    if (leaves_two && last != times.begin())
      last = std::lower_bound(times.begin(), last, *(last - 1));
    return std::min(wanted - first <= end - wanted ? first : end, last);
  };
  if (times.empty()) return {};
  // Where training and validation end.
  std::array ends = {times.end(), times.end()};
  const auto past = [&](auto start) {
    return start == times.end() ? start : std::upper_bound(start, times.end(), *start);
  };
  if (shares[1] + shares[2] > 0)
    ends[0] = std::max(cut(shares[0], shares[1] > 0 && shares[2] > 0),
                       shares[0] > 0 ? past(times.begin()) : times.begin());
  if (shares[2] > 0) {
    const bool has_val = shares[1] > 0 && past(ends[0]) != times.end();
    ends[1] = has_val ? std::max(cut(shares[0] + shares[1], false), past(ends[0])) : ends[0];
  }
  SplitLists splits;
  for (NodeId node = 0; node < labels.size(); ++node) {
    if (labels[node] < 0) continue;
    const auto place = std::lower_bound(times.begin(), times.end(), time_of(node));
    splits[(place >= ends[0] ? 1U : 0U) + (place >= ends[1] ? 1U : 0U)].push_back(node);
  }
  return splits;
}

/// Splits the labelled nodes about 60/20/20: by time, or at random if all have one time.
[[gnu::cold]] inline SplitLists time_split(std::span<const Label> labels, const Graph& graph) {
  if (graph.node_times().empty()) return random_split(labels);
  const SplitLists splits =
      split_by_time(labels, [&](NodeId node) { return graph.time_of(node); }, {0.6, 0.2, 0.2});
  return splits[2].empty() ? random_split(labels) : splits;
}

}  // namespace sagebrush::detail

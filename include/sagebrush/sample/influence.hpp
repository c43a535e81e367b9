#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

#include "sagebrush/graph/detail/edge_scan.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/sample/neighbor_sampler.hpp"

namespace sagebrush {

/// How much each node counts in the means of the nodes that it sends to: the sum of `1 / degree^2`
/// over those (Chen, Ma and Xiao, 2018). Reads every edge.
inline std::vector<float> influence(const Graph& graph) {
  std::vector<float> scores(graph.num_nodes());
  std::vector<NodeId> buffer;
  for (NodeId node = 0; node < graph.num_nodes(); ++node) {
    const EdgeRange edges = graph.in_edges(node);
    if (edges.count == 0) continue;
    const float share = 1 / static_cast<float>(edges.count);
    detail::for_each_source(graph, edges, buffer,
                            [&](NodeId source) { scores[source] += share * share; });
  }
  return scores;
}

namespace detail {

/// The hop's fanout for an average node, and more or fewer by the square root of `ratio`.
inline int scaled_fanout(int fanout, double ratio) {
  constexpr double most = 8;  // Keeps a hub from filling the batch.
  if (fanout <= 0) return fanout;
  const double scaled = std::round(fanout * std::min(std::sqrt(ratio), most));
  return static_cast<int>(std::clamp<double>(scaled, 1, std::numeric_limits<int>::max()));
}

}  // namespace detail

/// Scales a hop's fanout by the square root of the node's degree over the mean degree, up to 8
/// times.
inline FanoutRule fanout_by_degree(const Graph& graph) {
  const double per_edge = static_cast<double>(graph.num_nodes()) /
                          static_cast<double>(std::max<std::size_t>(graph.num_edges(), 1));
  return [per_edge](const FanoutQuery& query) {
    return detail::scaled_fanout(query.fanout, static_cast<double>(query.degree) * per_edge);
  };
}

/// The same by a score for each node, over the mean score.
inline FanoutRule fanout_by_score(std::vector<float> scores) {
  const double total = std::accumulate(scores.begin(), scores.end(), 0.0);
  const auto is_negative = [](float score) { return score < 0; };
  if (!std::isnormal(total) || std::any_of(scores.begin(), scores.end(), is_negative)) {
    detail::fail("fanout_by_score: the scores must be finite, at least 0 and not all 0");
  }
  const double mean = total / static_cast<double>(scores.size());
  return [mean, all = std::make_shared<const std::vector<float>>(std::move(scores))](
             const FanoutQuery& query) {
    if (query.node >= all->size()) {
      detail::fail("fanout_by_score: node ", query.node, " has no score; give one for each node");
    }
    return detail::scaled_fanout(query.fanout, (*all)[query.node] / mean);
  };
}

}  // namespace sagebrush

#pragma once

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/sample/sampler.hpp"
#include "sagebrush/sample/subset.hpp"

namespace sagebrush {

/// The fanout that takes every neighbour.
inline constexpr int all_neighbors = -1;

struct NeighborSamplerOptions {
  /// The most in-edges that a node keeps, for each layer; the first is next to the seeds.
  std::vector<int> fanouts{10, 10};
};

/// Uniform neighbour sampling without replacement (Hamilton, Ying and Leskovec, 2017).
///
/// Each layer draws afresh. A node's draw depends on the key, the hop and its own id alone, not on
/// which nodes share its batch.
class NeighborSampler {
 public:
  explicit NeighborSampler(Graph graph, NeighborSamplerOptions options = {})
      : graph_(std::move(graph)), fanouts_(std::move(options.fanouts)) {
    if (fanouts_.empty()) detail::fail("NeighborSampler: no fanouts; give one for each layer");
    for (const int fanout : fanouts_) {
      if (fanout < all_neighbors) {
        detail::fail("NeighborSampler: a fanout of ", fanout, "; give a count, or -1 for all");
      }
    }
  }

  std::size_t layers() const { return fanouts_.size(); }

  /// The most rows that one seed can have at each layer, from the input on. Empty if a fanout is
  /// -1.
  std::vector<std::size_t> most_rows_per_seed() const {
    std::vector<std::size_t> rows = {1};
    for (const int fanout : fanouts_) {
      if (fanout == all_neighbors) return {};
      const std::size_t reached = rows.front() * (static_cast<std::size_t>(fanout) + 1);
      rows.insert(rows.begin(), std::min(reached, graph_.num_nodes() + 1));
    }
    return rows;
  }

  /// Thread-safe. A seed that is listed twice gets two output rows.
  void sample(const SampleRequest& request, Sample& out) const {
    graph_.check_file();
    out.start(request.seeds);
    for (std::size_t depth = 0; depth < layers(); ++depth) {
      out.add_hop([&](std::span<const NodeId> destinations, Hop& hop) {
        pick(destinations, fanouts_[depth], request.key.derive(depth), hop);
      });
    }
  }

 private:
  /// Nodes and edges lie at random in the graph. So the work goes in passes, each of which knows
  /// its reads in advance and overlaps their cache misses.
  void pick(std::span<const NodeId> destinations, int fanout, RandomKey key, Hop& hop) const {
    constexpr std::size_t lookahead = 16;
    constexpr std::size_t chunk = 512;
    const auto most = fanout == all_neighbors ? ~EdgeId{0} : static_cast<EdgeId>(fanout);
    std::vector<EdgeId>& picked = hop.edge_ids;
    for (std::size_t i = 0; i < destinations.size(); ++i) {
      if (i + lookahead < destinations.size()) graph_.prefetch_node(destinations[i + lookahead]);
      const EdgeRange edges = graph_.in_edges(destinations[i]);
      const EdgeId count = std::min(edges.count, most);
      picked.resize(picked.size() + count);
      const std::span<EdgeId> mine = std::span(picked).last(count);
      if (count == edges.count) {
        std::iota(mine.begin(), mine.end(), edges.first);
      } else if (count != 0) {
        detail::choose_subset(key.derive(destinations[i]), edges.first, edges.count, mine);
      }
      for (const EdgeId edge : mine) graph_.prefetch_edge(edge);
      hop.offsets.push_back(hop.offsets.back() + count);

      if (picked.size() >= chunk || i + 1 == destinations.size()) {
        graph_.append_sources(picked, hop.sources);
        picked.clear();
      }
    }
  }

  Graph graph_;
  std::vector<int> fanouts_;
};

}  // namespace sagebrush

#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <numeric>
#include <span>
#include <vector>

#include "sagebrush/graph/detail/edge_scan.hpp"
#include "sagebrush/sample/detail/draws.hpp"
#include "sagebrush/sample/detail/expansion.hpp"
#include "sagebrush/sample/fanouts.hpp"

namespace sagebrush::detail {

/// Sizes that the sample of a single seed never exceeds, whatever is drawn.
struct SeedBound {
  /// Sizes stop growing here. No budget holds that much, and their bytes cannot overflow.
  static constexpr std::size_t ceiling = std::size_t{1} << 40U;

  std::vector<std::size_t> rows{1};  ///< At the start, and after each hop.
  std::vector<std::size_t> edges{};  ///< In each hop.
  std::size_t degree = 0;            ///< Of any node whose edges the sampler reads.
  NodeId node = no_node;             ///< The seed that may have the most edges, if that is known.

  std::size_t total_edges() const {
    return std::accumulate(edges.begin(), edges.end(), std::size_t{0});
  }

  /// Adds a hop of at most `count` edges.
  void add_hop(const Expansion& expansion, std::size_t count) {
    const std::size_t hop = edges.size();
    edges.push_back(std::min({count, expansion.most_edges, ceiling}));
    rows.push_back(std::min(rows.back() + edges.back(), expansion.graph.num_nodes() + 1));
    if (!expansion.most_rows.empty()) rows.back() = std::min(rows.back(), expansion.most_rows[hop]);
  }

  /// Turns the bound of one node into that of the expansion's group.
  void widen_to_group(const Expansion& expansion) {
    if (expansion.group == 0) return;
    for (std::size_t& count : rows)
      count = std::min(count * expansion.group, expansion.graph.num_nodes() + expansion.group);
    for (std::size_t& count : edges) count = std::min(count * expansion.group, ceiling);
  }
};

/// A bound from the sampler's settings and the graph's size alone. It reads no edge.
inline SeedBound bound_by_settings(const Expansion& expansion) {
  SeedBound bound{.degree = expansion.graph.num_edges()};
  for (const int fanout : expansion.fanouts) {
    std::size_t edges = expansion.replace ? too_large : expansion.graph.num_edges();
    if (!expansion.fanout_of && fanout != all_neighbors)
      edges = std::min(edges, saturating_mul(bound.rows.back(), static_cast<std::size_t>(fanout)));
    bound.add_hop(expansion, edges);
  }
  bound.widen_to_group(expansion);
  return bound;
}

/// Bounds the sum of any few of a set of counts, without keeping them.
class CountHistogram {
 public:
  void add(std::size_t count) {
    Bucket& bucket = buckets_[static_cast<std::size_t>(std::countl_zero(count))];
    ++bucket.size;
    bucket.sum = saturating_add(bucket.sum, count);
    bucket.largest = std::max(bucket.largest, count);
  }

  std::size_t sum_of_largest(std::size_t few) const {
    std::size_t sum = 0;
    for (const Bucket& bucket : buckets_) {
      if (few == 0) break;
      sum = saturating_add(sum, std::min(bucket.sum, saturating_mul(few, bucket.largest)));
      few -= std::min(few, bucket.size);
    }
    return sum;
  }

 private:
  struct Bucket {
    std::size_t size = 0;
    std::size_t sum = 0;
    std::size_t largest = 0;
  };

  std::array<Bucket, 65> buckets_{};  // One for each power of two, the largest first.
};

/// Finds a bound by a breadth-first search from each seed, in time linear in the graph.
///
/// With every neighbour, the edges are exact as far as the search goes, and it always covers two
/// hops of a neighbourhood that fits. Deeper searches share a limit on their work. Where a search
/// stops early, the hops that remain are taken to start from the graph's largest nodes.
class SeedSearch {
 public:
  /// A search lists at most `most_nodes`. `expansion` must outlive it.
  SeedSearch(const Expansion& expansion, std::size_t most_nodes)
      : expansion_(expansion),
        graph_(expansion.graph),
        most_nodes_(most_nodes),
        work_left_(graph_.num_edges() + (std::size_t{1} << 25U)),
        histograms_(expansion.fanouts.size()),
        is_reached_(graph_.num_nodes()) {
    if (!expansion.most_rows.empty()) count_parallel_edges();
    for (NodeId node = 0; node < graph_.num_nodes(); ++node) {
      const std::size_t degree = graph_.degree(node);
      largest_degree_ = std::max(largest_degree_, degree);
      for (std::size_t hop = 0; hop < hops(); ++hop) histograms_[hop].add(kept(node, degree, hop));
    }
  }

  SeedBound bound(std::span<const NodeId> seeds) {
    SeedBound all{std::vector<std::size_t>(hops() + 1, 1), std::vector<std::size_t>(hops()),
                  largest_degree_};
    SeedBound one;
    std::size_t most_edges = 0;
    const bool is_any_node = expansion_.group != 0;
    for (std::size_t i = 0; i < (is_any_node ? graph_.num_nodes() : seeds.size()); ++i) {
      const NodeId seed = is_any_node ? static_cast<NodeId>(i) : seeds[i];
      if (seed >= graph_.num_nodes()) continue;  // It has no edges.
      search(seed, one);
      for (std::size_t hop = 0; hop < hops(); ++hop) {
        all.rows[hop + 1] = std::max(all.rows[hop + 1], one.rows[hop + 1]);
        all.edges[hop] = std::max(all.edges[hop], one.edges[hop]);
      }
      if (one.total_edges() <= most_edges) continue;
      most_edges = one.total_edges();
      all.node = seed;
    }
    all.widen_to_group(expansion_);
    return all;
  }

 private:
  std::size_t hops() const { return expansion_.fanouts.size(); }

  /// Parallel edges let a node have more edges in a sample than the sample has rows.
  void count_parallel_edges() {
    for (NodeId node = 0; node < graph_.num_nodes(); ++node) {
      const EdgeRange edges = graph_.in_edges(node);
      if (edges.count <= expansion_.most_rows.front()) continue;
      std::size_t repeats = 0;
      NodeId last = no_node;
      for_each_source(graph_, edges, buffer_, [&](NodeId source) {
        repeats += source == last ? 1U : 0U;
        last = source;
      });
      most_repeats_ = std::max(most_repeats_, repeats);
    }
  }

  /// The most edges that a node gets in a hop.
  std::size_t kept(NodeId node, std::size_t degree, std::size_t hop) const {
    const int fanout =
        expansion_.fanout_of ? expansion_.fanout_of(node, degree, hop) : expansion_.fanouts[hop];
    const std::size_t count =
        Draw::of({}, edge_limit("NeighborSampler", fanout), degree, expansion_.replace).count;
    if (expansion_.most_rows.empty()) return count;
    return std::min(count, expansion_.most_rows[hop] + most_repeats_);
  }

  void search(NodeId seed, SeedBound& out) {
    out.rows.assign(1, 1);
    out.edges.clear();
    reached_.assign(1, seed);
    is_reached_[seed] = true;
    expanded_ = 0;
    bool is_complete = true;  // Whether `reached_` has every node that the sample can have so far.
    for (std::size_t hop = 0; hop < hops(); ++hop) {
      const std::size_t rows = out.rows.back();
      out.add_hop(expansion_, std::min(is_complete ? edges_into_reached(rows, hop) : too_large,
                                       histograms_[hop].sum_of_largest(rows)));
      is_complete = is_complete && hop + 1 < hops() && reach_further(hop);
      if (is_complete) out.rows.back() = std::min(out.rows.back(), reached_.size());
    }
    for (const NodeId node : reached_) is_reached_[node] = false;
  }

  /// The most edges that any `rows` of the reached nodes get.
  std::size_t edges_into_reached(std::size_t rows, std::size_t hop) const {
    std::size_t sum = 0;
    std::size_t largest = 0;
    for (const NodeId node : reached_) {
      const std::size_t count = kept(node, graph_.degree(node), hop);
      sum = saturating_add(sum, count);
      largest = std::max(largest, count);
    }
    return std::min(sum, saturating_mul(rows, largest));
  }

  /// Adds the neighbours of the nodes that were reached last. False if that would cost too much.
  bool reach_further(std::size_t hop) {
    const std::size_t end = reached_.size();
    std::size_t edges = 0;
    for (std::size_t i = expanded_; i < end; ++i) edges += graph_.degree(reached_[i]);
    if (std::min(end + edges, graph_.num_nodes()) > most_nodes_) return false;
    if (hop != 0) {
      if (end + edges > work_left_) return false;
      work_left_ -= end + edges;
    }
    for (; expanded_ < end; ++expanded_) {
      for_each_source(graph_, graph_.in_edges(reached_[expanded_]), buffer_, [&](NodeId source) {
        if (is_reached_[source]) return;
        is_reached_[source] = true;
        reached_.push_back(source);
      });
    }
    return true;
  }

  const Expansion& expansion_;
  const Graph& graph_;
  std::size_t most_nodes_;
  std::size_t work_left_;
  std::size_t most_repeats_ = 0;
  std::size_t largest_degree_ = 0;
  std::vector<CountHistogram> histograms_;  // For each hop, of every node's kept().
  std::vector<bool> is_reached_;
  std::vector<NodeId> reached_;
  std::size_t expanded_ = 0;  // The leading nodes of `reached_` whose neighbours it has.
  std::vector<NodeId> buffer_;
};

}  // namespace sagebrush::detail

#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/graph/detail/page_array.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/graph/partition.hpp"
#include "sagebrush/graph/partitioning/spool.hpp"

namespace sagebrush::detail::partitioning {

/// Sums of positive weights by group, cleared in time that follows the groups seen.
class GroupSums {
 public:
  explicit GroupSums(std::size_t groups) : sums_(groups), seen_(groups + 1) {}

  void add(std::uint32_t group, float weight) {
    // Whether a group is new is a coin toss, so this is written without that branch.
    seen_[count_] = group;
    count_ += static_cast<std::size_t>(sums_[group] == 0);
    sums_[group] += weight;
  }

  void prefetch_sum(std::uint32_t group) const {
    if (group != no_node) prefetch(&sums_[group]);
  }

  float operator[](std::uint32_t group) const { return sums_[group]; }
  std::span<const std::uint32_t> groups() const { return seen_.span().first(count_); }

  void clear() {
    for (const std::uint32_t group : groups()) sums_[group] = 0;
    count_ = 0;
  }

 private:
  PageArray<float> sums_;
  PageArray<std::uint32_t> seen_;
  std::size_t count_ = 0;
};

/// An undirected graph with weights and no self-loops: the user's own, or one whose nodes are
/// clusters of a finer level's. It is cheapest to read in the order of its nodes.
class Level {
 public:
  /// `directions` is a symmetric graph, or any graph and its reverse.
  explicit Level(std::span<const Graph> directions)
      : directions_(directions), size_(directions[0].num_nodes()) {
    for (const Graph& graph : directions) {
      cursors_.emplace_back(graph);
      links_ += graph.num_edges();
    }
  }

  /// Contracts `fine`. Its edges stay in `memory` if they fit.
  Level(Level& fine, std::span<const NodeId> cluster_of, std::size_t clusters, std::size_t memory,
        const std::filesystem::path& scratch)
      : size_(clusters), weights_(clusters), offsets_(clusters + 1) {
    Spool& spool = spool_.emplace(fine.links(), memory, scratch);
    const PageArray<NodeId> starts(clusters + 1);
    const PageArray<NodeId> members(fine.size());
    list_members(cluster_of, starts.span(), members.span());
    GroupSums sums(clusters);
    for (NodeId cluster = 0; cluster < clusters; ++cluster) {
      for (NodeId at = starts[cluster]; at < starts[cluster + 1]; ++at) {
        weights_[cluster] += fine.weight(members[at]);
        fine.count_neighbors(members[at], cluster_of, sums);
      }
      for (const NodeId other : sums.groups()) {
        if (other != cluster) spool.push({other, sums[other]});
      }
      sums.clear();
      offsets_[cluster + 1] = spool.size();
    }
    spool.finish();
    links_ = spool.size();
  }

  std::size_t size() const { return size_; }

  /// Twice the edges.
  std::size_t links() const { return links_; }

  /// What its edges keep resident, unless they are the user's.
  std::size_t edge_bytes() const { return spool_ ? spool_->resident_bytes() : 0; }

  /// How many of the user's nodes this one stands for.
  NodeId weight(NodeId node) const { return spool_ ? weights_[node] : 1; }

  /// Adds the weight of each edge of `node` to its far end's group, unless that is `no_node`.
  void count_neighbors(NodeId node, std::span<const std::uint32_t> group_of, GroupSums& sums) {
    const auto add = [&](WeightedEnd link) {
      if (const std::uint32_t group = group_of[link.node]; group != no_node) {
        sums.add(group, link.weight);
      }
    };
    if (spool_) {
      spool_->for_each(offsets_[node], offsets_[node + 1], add);
      return;
    }
    const auto add_source = [&](NodeId source) {
      if (source != node) add({source, 1});
    };
    for (std::size_t i = 0; i < directions_.size(); ++i) {
      const Graph& graph = directions_[i];
      const EdgeRange edges = cursors_[i].in_edges(node);
      const EdgeId end = edges.first + edges.count;
      if (graph.is_in_memory()) {
        const std::span<const NodeId> all = GraphAccess::csr(graph).sources;
        for (EdgeId edge = edges.first; edge < end; ++edge) {
          // Far ahead comes the group, and nearer the sum that it names.
          if (edge + 32 < all.size() && std::max(all[edge + 32], all[edge + 16]) < size_) {
            prefetch(&group_of[all[edge + 32]]);
            sums.prefetch_sum(group_of[all[edge + 16]]);
          }
          add_source(graph.source(edge));
        }
        continue;
      }
      cursors_[i].for_each_source(edges, add_source);
    }
  }

 private:
  std::span<const Graph> directions_;
  std::vector<EdgeCursor> cursors_;
  std::size_t size_;
  std::size_t links_ = 0;
  PageArray<NodeId> weights_{0};
  PageArray<EdgeId> offsets_{0};
  std::optional<Spool> spool_;
};

}  // namespace sagebrush::detail::partitioning

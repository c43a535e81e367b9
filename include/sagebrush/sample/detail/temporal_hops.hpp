#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

#include "sagebrush/core/detail/prefetch.hpp"
#include "sagebrush/core/temporal.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/sample/detail/draws.hpp"
#include "sagebrush/sample/sampler.hpp"

namespace sagebrush::detail {

/// Draws the hops of one temporal sample.
///
/// A group is a run of seeds with one time. Its seeds share their rows, and groups share none. The
/// rows come in levels: the seeds, and then those that each hop adds. Within a level they come
/// group by group, so a group's rows and edges are one range for each level. A hash table therefore
/// needs to hold only one group, and stays in the processor's cache.
class TemporalHops {
 public:
  /// The table has up to four slots for each of a group's rows and edges.
  static constexpr std::size_t table_bytes_per_item = 4 * sizeof(std::uint64_t);

  /// All three must outlive it.
  TemporalHops(const Graph& graph, const SampleRequest& request, SamplerScratch& scratch)
      : graph_(graph),
        sorted_(GraphAccess::time_order(graph)),
        request_(request),
        starts_(scratch.nodes),
        words_(scratch.words) {
    starts_.clear();
    for (NodeId seed = 0; seed < request.seeds.size(); ++seed) {
      if (std::isnan(time_of(seed)))
        fail("TemporalSampler: node ", request.seeds[seed], " has the time NaN; give a number");
      if (seed == 0 || time_of(seed) != time_of(seed - 1)) starts_.push_back(seed);
    }
    groups_ = starts_.size();
    starts_.push_back(static_cast<NodeId>(request.seeds.size()));
  }

  /// The body of Sample::add_relabelled_hop(). A node keeps `limits[r]` edges of relation r; a
  /// graph without types has only relation 0.
  void add(std::span<const EdgeId> limits, Temporal strategy, std::vector<NodeId>& nodes,
           Hop& hop) {
    limits_ = limits;
    strategy_ = strategy;
    key_ = request_.key.derive(levels_ - 1);
    hop.offsets.resize(nodes.size() + 1);
    for (std::size_t run = 0; run < levels_ * groups_; ++run) {
      const Time time = time_of(starts_[run % groups_]);
      for (NodeId row = starts_[run]; row < starts_[run + 1]; ++row) {
        if (row + lookahead < nodes.size()) graph_.prefetch_node(nodes[row + lookahead]);
        queue(row, nodes[row], time, hop);
      }
    }
    flush(hop);
    for (std::size_t group = 0; group < groups_; ++group) relabel(group, nodes, hop);
    ++levels_;
  }

 private:
  static constexpr std::size_t lookahead = 16;

  /// A binary search among one node's edges of one relation.
  struct Search {
    Time time;
    EdgeId node_first;  ///< The node's first edge, of any relation.
    EdgeId first;
    EdgeId end;     ///< The edges from `first` up to here are known to be earlier.
    EdgeId unseen;  ///< So many after those are still in doubt.
    EdgeId limit;
    NodeId row;
    NodeId node;
  };

  Time time_of(std::size_t seed) const {
    if (request_.times.empty()) return graph_.time_of(request_.seeds[seed]);
    return request_.times[request_.times.size() == 1 ? 0 : seed];
  }

  void queue(NodeId row, NodeId node, Time time, Hop& hop) {
    const EdgeRange all = graph_.in_edges(node);
    const EdgeId end = all.first + all.count;
    const TypeId* const relations = sorted_.relations.data();
    for (EdgeId first = all.first, count = all.count;; first += count) {
      EdgeId limit = limits_.front();
      if (!sorted_.relations.empty() && first != end) {
        limit = limits_[relations[first]];
        count = static_cast<EdgeId>(
            std::upper_bound(relations + first, relations + end, relations[first]) -
            (relations + first));
      }
      prefetch(sorted_.edges.data() + first + (count / 2));
      searches_[queued_++] = {time, all.first, first, first, count, limit, row, node};
      if (queued_ == searches_.size()) flush(hop);
      if (first + count == end) return;
    }
  }

  /// The searches take their steps in turn, so that their cache misses overlap.
  void search(std::span<Search> searches) const {
    const TimedEdge* const edges = sorted_.edges.data();
    for (EdgeId unseen = 1; unseen != 0;) {
      unseen = 0;
      for (Search& s : searches) {
        if (s.unseen == 0) continue;
        const EdgeId half = s.unseen / 2;
        const auto is_earlier = static_cast<EdgeId>(edges[s.end + half].time < s.time);
        s.end += is_earlier * (half + 1);
        s.unseen = (s.unseen - is_earlier) / 2;
        prefetch(edges + s.end + (s.unseen / 2));
        unseen |= s.unseen;
      }
    }
  }

  /// Finishes the queued searches, and appends their edges with the graph's ids as sources.
  void flush(Hop& hop) {
    const std::span<Search> searches(searches_.data(), queued_);
    queued_ = 0;
    search(searches);
    std::size_t total = 0;
    for (const Search& s : searches) total += kept(s);
    hop.check_room(total);
    if (words_.size() < total) words_.assign(total, 0);

    EdgeId* picks = words_.data();
    for (const Search& s : searches) {
      const std::span<EdgeId> own(picks, kept(s));
      picks += own.size();
      pick(s, own);
      for (const EdgeId at : own) prefetch(&sorted_.edges[at]);
    }

    std::size_t next = hop.sources.size();
    hop.sources.resize(next + total);
    if (request_.edge_ids) hop.edge_ids.resize(next + total);
    const std::span<const float> weights = graph_.weights();
    if (!weights.empty()) hop.weights.resize(next + total);
    picks = words_.data();
    for (const Search& s : searches) {
      for (const std::size_t end = next + kept(s); next < end; ++next) {
        const TimedEdge& edge = sorted_.edges[*picks++];
        hop.sources[next] = edge.source;
        if (request_.edge_ids) hop.edge_ids[next] = s.node_first + edge.place;
        if (!weights.empty()) hop.weights[next] = weights[s.node_first + edge.place];
      }
      hop.offsets[s.row + 1] = next;
    }
  }

  static EdgeId kept(const Search& s) { return std::min(s.limit, s.end - s.first); }

  void pick(const Search& s, std::span<EdgeId> out) const {
    if (strategy_ == Temporal::last || out.size() == s.end - s.first) {
      std::iota(out.begin(), out.end(), s.end - out.size());
      return;
    }
    RandomKey key = key_.derive(s.node);
    if (!sorted_.relations.empty()) key = key.derive(sorted_.relations[s.first]);
    draw_uniformly({key, out.size()}, s.first, s.end - s.first, out);
  }

  /// Gives local ids to the sources of a group's edges, and adds its rows of the next level.
  void relabel(std::size_t group, std::vector<NodeId>& nodes, Hop& hop) {
    const std::size_t runs = levels_ * groups_;
    std::size_t rows = 0;
    std::size_t edges = 0;
    for (std::size_t run = group; run < runs; run += groups_) {
      rows += starts_[run + 1] - starts_[run];
      edges += hop.offsets[starts_[run + 1]] - hop.offsets[starts_[run]];
    }
    if (nodes.size() + edges >= no_node) fail_sample_too_large();
    const std::size_t slots = std::bit_ceil(2 * (rows + std::min(edges, graph_.num_nodes())));
    // A slot has a node in its high half, and that node's row in its low half.
    constexpr std::uint64_t empty = ~std::uint64_t{0};
    words_.assign(slots, empty);
    std::uint64_t* const table = words_.data();
    const int shift = 64 - std::countr_zero(slots);
    const auto row_of = [&](NodeId node, std::size_t if_new) {
      std::size_t at = (node * 0x9E3779B97F4A7C15U) >> shift;
      while (table[at] != empty && table[at] >> 32U != node) at = (at + 1) & (slots - 1);
      table[at] = std::min(table[at], (std::uint64_t{node} << 32U) | if_new);
      return static_cast<NodeId>(table[at]);
    };
    for (std::size_t run = group; run < runs; run += groups_) {
      for (NodeId row = starts_[run]; row < starts_[run + 1]; ++row) row_of(nodes[row], row);
    }
    for (std::size_t run = group; run < runs; run += groups_) {
      for (EdgeId e = hop.offsets[starts_[run]]; e < hop.offsets[starts_[run + 1]]; ++e) {
        const NodeId node = hop.sources[e];
        hop.sources[e] = row_of(node, nodes.size());
        if (hop.sources[e] == nodes.size()) nodes.push_back(node);
      }
    }
    starts_.push_back(static_cast<NodeId>(nodes.size()));
  }

  const Graph& graph_;
  TimeOrder::Sorted sorted_;
  const SampleRequest& request_;
  std::vector<NodeId>& starts_;  // The first row of each group, level by level, and the end.
  std::vector<EdgeId>& words_;   // The picked edges, and later the table.
  std::size_t groups_ = 0;
  std::size_t levels_ = 1;

  std::span<const EdgeId> limits_;
  Temporal strategy_ = Temporal::last;
  RandomKey key_;
  std::array<Search, 64> searches_{};
  std::size_t queued_ = 0;
};

}  // namespace sagebrush::detail

#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/core/temporal.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/sample/detail/expansion.hpp"
#include "sagebrush/sample/detail/relation_fanouts.hpp"
#include "sagebrush/sample/detail/temporal_hops.hpp"
#include "sagebrush/sample/fanouts.hpp"
#include "sagebrush/sample/sampler.hpp"

namespace sagebrush {

/// Neighbour sampling in which a seed sees only what happened strictly before its time, at every
/// hop. An edge qualifies if its own time and its source's are both earlier.
///
/// The seeds' times are the request's, or else Graph::time_of(). A node has a row for each run of
/// seeds with one time that reaches it, so a sample's nodes may repeat. What a seed gets depends on
/// neither the other seeds nor any later edge.
class TemporalSampler {
 public:
  explicit TemporalSampler(Graph graph, TemporalSamplerOptions options = {})
      : graph_(std::move(graph)), options_(std::move(options)) {
    detail::check_fanouts(name, options_.fanouts);
    if (!graph_.has_times()) {
      detail::fail(name,
                   ": the graph has no times; import it with some, call with_edge_times() or ",
                   "with_node_times(), or use a NeighborSampler");
    }
    set_limits();
  }

  std::size_t layers() const { return options_.fanouts.size(); }
  const TemporalSamplerOptions& options() const { return options_; }

  std::vector<std::size_t> most_rows_per_seed() const {
    return detail::most_rows_per_seed(most_edges_, graph_.num_nodes());
  }

  /// The edges in time order count among the graph's resident bytes.
  detail::Expansion expansion(std::size_t /*batch_seeds*/) const {
    return {.graph = graph_,
            .fanouts = most_edges_,
            .bytes_per_row = detail::TemporalHops::table_bytes_per_item,
            .bytes_per_edge = detail::TemporalHops::table_bytes_per_item};
  }

  /// Thread-safe. The first call on a graph sorts its edges by time.
  SAGEBRUSH_OUT_OF_LINE void sample(const SampleRequest& request, Sample& out) const {
    graph_.check_file();
    if (request.times.size() > 1 && request.times.size() != request.seeds.size()) {
      detail::fail(name, ": ", request.times.size(), " times for ", request.seeds.size(),
                   " seeds; give one for each, or one for all");
    }
    if (request.ignores_types && !options_.relation_fanouts.empty()) {
      detail::fail(name, ": fanouts for relations would skew the mean of a model without node ",
                   "types; leave them out, or give the dataset its features by type");
    }
    out.start(request.seeds, graph_.num_nodes());
    detail::TemporalHops hops(graph_, request, out.scratch());
    for (const std::vector<EdgeId>& limits : limits_) {
      out.add_relabelled_hop([&](std::vector<NodeId>& nodes, Hop& hop) {
        hops.add(limits, options_.strategy, nodes, hop);
      });
    }
  }

 private:
  static constexpr const char* name = "TemporalSampler";

  void set_limits() {
    const GraphTypes* const types = graph_.types();
    const std::size_t count = types != nullptr ? types->relations().size() : 0;
    for (const int fanout : options_.fanouts)
      limits_.emplace_back(std::max<std::size_t>(count, 1), detail::edge_limit(name, fanout));
    most_edges_ = options_.fanouts;
    if (types == nullptr) {
      if (options_.relation_fanouts.empty()) return;
      detail::fail(name, ": fanouts for relations, but the graph has no types; leave them out");
    }
    const detail::RelationFanouts all(name, *types, options_.fanouts, options_.relation_fanouts);
    most_edges_ = all.totals(layers());
    for (std::size_t type = 0; type < types->node_types().size(); ++type) {
      for (const detail::RelationFanouts::Incoming& own : all.into(static_cast<TypeId>(type))) {
        for (std::size_t hop = 0; hop < layers(); ++hop)
          limits_[hop][own.relation] = detail::edge_limit(name, own.fanouts[hop]);
      }
    }
  }

  Graph graph_;
  TemporalSamplerOptions options_;
  std::vector<std::vector<EdgeId>> limits_;  // For each hop and relation.
  std::vector<int> most_edges_;              // That any node keeps in each hop.
};

}  // namespace sagebrush

#pragma once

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
    if (graph_.has_times()) return;
    detail::fail(name, ": the graph has no times; import it with some, call with_edge_times() or ",
                 "with_node_times(), or use a NeighborSampler");
  }

  std::size_t layers() const { return options_.fanouts.size(); }
  const TemporalSamplerOptions& options() const { return options_; }

  std::vector<std::size_t> most_rows_per_seed() const {
    return detail::most_rows_per_seed(fanouts_over_relations(), graph_.num_nodes());
  }

  /// The edges in time order count among the graph's resident bytes.
  detail::Expansion expansion(std::size_t /*batch_seeds*/) const {
    return {.graph = graph_,
            .fanouts = fanouts_over_relations(),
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
    out.start(request.seeds, graph_.num_nodes());
    detail::TemporalHops hops(graph_, request, out.scratch());
    for (const int fanout : options_.fanouts) {
      out.add_relabelled_hop([&](std::vector<NodeId>& nodes, Hop& hop) {
        hops.add(detail::edge_limit(name, fanout), options_.strategy, nodes, hop);
      });
    }
  }

 private:
  static constexpr const char* name = "TemporalSampler";

  /// The most edges that any node keeps in each hop.
  std::vector<int> fanouts_over_relations() const {
    if (graph_.types() == nullptr) return options_.fanouts;
    return detail::RelationFanouts(name, *graph_.types(), options_.fanouts, {}).totals(layers());
  }

  Graph graph_;
  TemporalSamplerOptions options_;
};

}  // namespace sagebrush

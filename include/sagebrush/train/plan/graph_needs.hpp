#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/graph/detail/graph_set.hpp"
#include "sagebrush/train/plan/part_need.hpp"

namespace sagebrush::detail {

/// What the graphs of a set take in a batch. Their sizes say so, and nothing is sampled.
class GraphNeeds {
 public:
  /// `request`, whose sampler is of graphs, and that sampler's `expansion` must outlive it.
  GraphNeeds(const PlanRequest& request, const Expansion& expansion)
      : request_(request),
        expansion_(expansion),
        offsets_(request.sampler.graph_offsets()),
        cursor_(expansion.graph) {}

  PartNeed of_graph(NodeId graph) { return need(size_of(graph)); }

  /// Enough for any one of the request's seeds or items.
  PartNeed of_largest() {
    Size most;
    const std::size_t count = request_.items ? offsets_.size() - 1 : request_.seeds.size();
    for (std::size_t i = 0; i < count; ++i) {
      const Size own = size_of(request_.items ? static_cast<NodeId>(i) : request_.seeds[i]);
      most = {std::max(most.nodes, own.nodes), std::max(most.edges, own.edges)};
    }
    const std::size_t group = request_.items ? request_.items->group : 1;
    return need({most.nodes * group, most.edges * group});
  }

  /// Enough for a piece of one node, with all that it depends on. The search may take `room` bytes.
  PartNeed of_one_node(std::size_t room) const {
    SeedBound bound = SeedSearch(expansion_, std::max(room, MiB(1)) / 16).bound({});
    bound.rows.insert(bound.rows.begin(), 1);
    bound.edges.insert(bound.edges.begin(), 1);
    return PartNeed::of_seed(request_, expansion_, bound);
  }

  /// How many graphs of the mean size a part has room for, with a margin.
  std::size_t graphs_within(const PartNeed& limits) const {
    return limits.rows * (offsets_.size() - 1) / offsets_.back() * 3 / 4;
  }

 private:
  struct Size {
    std::size_t nodes = 0;
    std::size_t edges = 0;
  };

  Size size_of(NodeId graph) {
    const std::size_t nodes = nodes_in(offsets_, graph);
    const EdgeId first = edges_before(offsets_[graph]);
    return {nodes, edges_before(offsets_[graph + 1]) - first};
  }

  EdgeId edges_before(NodeId node) {
    const Graph& graph = expansion_.graph;
    return node < graph.num_nodes() ? cursor_.in_edges(node).first : graph.num_edges();
  }

  PartNeed need(Size size) const {
    SeedBound bound{{1, size.nodes}, {size.nodes}};
    for (const int fanout : expansion_.fanouts) {
      const std::size_t drawn = size.nodes * static_cast<std::size_t>(std::max(fanout, 0));
      const std::size_t most = expansion_.replace ? drawn : std::min(drawn, size.edges);
      bound.rows.push_back(size.nodes);
      bound.edges.push_back(fanout == all_neighbors ? size.edges : most);
    }
    return PartNeed::of_seed(request_, expansion_, bound);
  }

  const PlanRequest& request_;
  const Expansion& expansion_;
  std::span<const NodeId> offsets_;
  EdgeCursor cursor_;
};

}  // namespace sagebrush::detail

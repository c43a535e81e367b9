#pragma once

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/core/block.hpp"
#include "sagebrush/core/detail/prefetch.hpp"
#include "sagebrush/core/detail/typed_batch.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/data/detail/typed_rows.hpp"
#include "sagebrush/sample/sample.hpp"

namespace sagebrush::detail {

/// Divides any sampler's blocks by node type and by relation, and holds the arrays of the result.
class TypedSplit {
 public:
  /// What a plan allows for a sample of this size, with room to grow.
  static std::size_t bytes_for(const TypedRows& source, std::size_t layers, std::size_t rows,
                               std::size_t edges) {
    const std::size_t per_row = sizeof(TypeId) + (2 * sizeof(NodeId)) + sizeof(void*) +
                                (layers * source.most_relations_in() * sizeof(EdgeId));
    const std::size_t per_edge = sizeof(NodeId) +
                                 (source.graph().weights().empty() ? 0 : sizeof(float)) +
                                 (source.graph().edge_relations().empty() ? 0 : sizeof(EdgeId));
    return 2 * ((rows * per_row) + (edges * per_edge));
  }

  /// `addresses` are those that `source` lent for the sample's nodes, or none.
  [[gnu::noinline]] TypedBatch& split(const TypedRows& source, const Sample& sample,
                                      std::span<const std::byte* const> addresses) {
    const GraphTypes& types = source.types();
    batch_.types = &types;
    into_ = relations_into(types);
    list_nodes(source, sample.nodes(), addresses);
    batch_.blocks.resize(sample.blocks().size());
    edges_.resize(sample.blocks().size());
    for (std::size_t i = 0; i < edges_.size(); ++i)
      split_block(source.graph(), sample.blocks()[i], edges_[i], batch_.blocks[i]);
    order_seeds(sample.seeds());
    return batch_;
  }

  std::size_t bytes() const {
    std::size_t total = capacity_bytes(type_of_, place_, seeds_.offsets, seeds_.sources);
    for (const Nodes& own : nodes_) total += capacity_bytes(own.ids, own.addresses);
    for (const std::vector<Edges>& block : edges_) {
      for (const Edges& own : block) total += capacity_bytes(own.offsets, own.sources, own.weights);
    }
    return total;
  }

 private:
  struct Nodes {
    std::vector<NodeId> ids;
    std::vector<const std::byte*> addresses;
  };

  struct Edges {
    std::vector<EdgeId> offsets;
    std::vector<NodeId> sources;
    std::vector<float> weights;
  };

  void list_nodes(const TypedRows& source, std::span<const NodeId> nodes,
                  std::span<const std::byte* const> addresses) {
    nodes_.resize(into_.size());
    for (Nodes& own : nodes_) {
      own.ids.clear();
      own.addresses.clear();
    }
    type_of_.resize(nodes.size());
    place_.resize(nodes.size());
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      type_of_[i] = quick_type_of(*batch_.types, nodes[i]);
      Nodes& own = nodes_[type_of_[i]];
      place_[i] = static_cast<NodeId>(own.ids.size());
      own.ids.push_back(nodes[i]);
      own.addresses.push_back(addresses.empty() ? nullptr : addresses[i]);
    }
    batch_.nodes.clear();
    batch_.features.clear();
    for (std::size_t type = 0; type < nodes_.size(); ++type) {
      const AnySource& rows = source.sources()[type];
      const Nodes& own = nodes_[type];
      batch_.nodes.emplace_back(own.ids);
      batch_.features.push_back({own.addresses.data(), rows.dtype(),
                                 Layout::of(rows.is_blank() ? 0 : own.ids.size(), rows.row_shape()),
                                 rows.scales().empty() ? nullptr : rows.scales().data()});
    }
  }

  static void check_block(const Graph& graph, const Block& block) {
    if (!block.details().corrected_weights.empty()) {
      fail("Loader: the sampler corrects a mean over all of a node's edges, and not over each ",
           "relation's, so it cannot take node types; use a NeighborSampler");
    }
    if (!graph.edge_relations().empty() && block.edge_ids().size() != block.num_edges())
      fail("Loader: the relations need edge ids; have the sampler fill them in on request");
  }

  TypeId relation_of(const Graph& graph, const Block& block, EdgeId edge, TypeId from,
                     TypeId to) const {
    const GraphTypes& types = *batch_.types;
    const std::span<const TypeId> listed = graph.edge_relations();
    if (listed.empty()) {
      if (const std::optional<TypeId> only = types.relation_between(from, to)) return *only;
    } else if (const EdgeId id = block.edge_ids()[edge]; id < listed.size()) {
      const Relation& relation = types.relations()[listed[id]];
      if (relation.from == from && relation.to == to) return listed[id];
    }
    fail("Loader: the sampler drew an edge that the dataset's graph has no relation for; make the ",
         "sampler on dataset.graph()");
  }

  void split_block(const Graph& graph, const Block& block, std::vector<Edges>& lists,
                   TypedBlock& out) const {
    check_block(graph, block);
    lists.resize(batch_.types->relations().size());
    for (Edges& own : lists) {
      own.offsets.assign(1, 0);
      own.sources.clear();
      own.weights.clear();
    }
    out.destinations.assign(into_.size(), 0);
    const Adjacency& edges = block.uncorrected_edges();
    const std::span<const TypeId> listed = graph.edge_relations();
    constexpr std::size_t lookahead = 48;
    for (std::size_t v = 0; v < edges.rows(); ++v) {
      const TypeId to = type_of_[v];
      ++out.destinations[to];
      for (EdgeId e = edges.offsets[v]; e < edges.offsets[v + 1]; ++e) {
        if (!listed.empty() && e + lookahead < block.num_edges())
          prefetch(&listed[std::min<EdgeId>(block.edge_ids()[e + lookahead], listed.size() - 1)]);
        const NodeId source = edges.sources[e];
        Edges& own = lists[relation_of(graph, block, e, type_of_[source], to)];
        own.sources.push_back(place_[source]);
        if (!edges.weights.empty()) own.weights.push_back(edges.weights[e]);
      }
      for (const TypeId r : into_[to]) lists[r].offsets.push_back(lists[r].sources.size());
    }
    out.edges.clear();
    for (const Edges& own : lists) out.edges.push_back({own.offsets, own.sources, own.weights});
  }

  void order_seeds(std::span<const NodeId> seeds) {
    std::vector<std::size_t> starts = count_by_type(*batch_.types, seeds);
    batch_.seed_order = {};
    if (std::ranges::max(starts) == seeds.size()) return;
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), std::size_t{0});
    seeds_.offsets.resize(seeds.size() + 1);
    std::iota(seeds_.offsets.begin(), seeds_.offsets.end(), EdgeId{0});
    seeds_.sources.resize(seeds.size());
    for (std::size_t i = 0; i < seeds.size(); ++i)
      seeds_.sources[i] = static_cast<NodeId>(starts[type_of_[i]] + place_[i]);
    batch_.seed_order = {seeds_.offsets, seeds_.sources};
  }

  std::vector<std::vector<TypeId>> into_;
  std::vector<TypeId> type_of_;  // For each of the sample's nodes,
  std::vector<NodeId> place_;    // and its place among those of its type.
  std::vector<Nodes> nodes_;
  std::vector<std::vector<Edges>> edges_;  // By block, and then by relation.
  Edges seeds_;
  TypedBatch batch_;
};

}  // namespace sagebrush::detail

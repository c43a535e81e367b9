#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/graph/detail/page_array.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/nn/detail/split_layer.hpp"
#include "sagebrush/sample/detail/relation_fanouts.hpp"
#include "sagebrush/store/any_feature_store.hpp"

namespace sagebrush::detail {

/// Keeps only the edges of one relation.
struct RelationFilter {
  TypeId relation = 0;
  NodeId first_source = 0;  ///< The node that their sources are to count from.
};

/// The in-edges of some destinations, with the self-loops and the weights that a layer's rule gives
/// them. Each destination's sources ascend. The caller charges the budget.
class BlockEdges {
 public:
  static constexpr std::size_t bytes_per_edge = sizeof(NodeId) + sizeof(float);

  /// `graph` and `rule` must outlive it. With `edge_features`, which must too, an edge's source is
  /// the place of its own row in their file.
  BlockEdges(const Graph& graph, const EdgeRule& rule, const AnyFeatureStore* edge_features,
             std::size_t most_nodes, std::size_t most_edges,
             std::optional<RelationFilter> only = {})
      : graph_(graph),
        rule_(rule),
        edge_features_(edge_features),
        only_(only),
        sources_(most_edges),
        weights_(graph.weights().empty() && !rule.has_loops ? 0 : most_edges) {
    starts_.reserve(most_nodes + 1);
  }

  /// With a filter, those from the relation's source type.
  EdgeRange in_edges(NodeId node) {
    const EdgeRange all = cursor_.in_edges(node);
    if (!only_) return all;
    return edges_from_type(graph_, all, graph_.types()->relations()[only_->relation].from);
  }

  /// The most of a node's edges that add() has room for.
  std::size_t room() const {
    const std::size_t left = sources_.span().size() - size();
    return left - std::min<std::size_t>(left, rule_.has_loops ? 1 : 0);
  }
  bool has_room_for(EdgeRange edges) const {
    return size() + edges.count + (rule_.has_loops ? 1 : 0) <= sources_.span().size();
  }

  void clear() { starts_.assign(1, 0); }

  /// Adds a destination with those of its edges. A hub's may come in pieces, in order.
  void add(NodeId node, EdgeRange edges, bool is_last_piece = true) {
    std::size_t at = size();
    if (edge_features_ != nullptr) {
      at = add_own_rows(edges);
    } else if (only_) {
      at = add_of_relation(edges, *only_);
    } else if (rule_.has_loops) {
      at = add_with_loop(node, edges, is_last_piece);
    } else {
      if (has_weights())
        std::copy_n(graph_.weights().data() + edges.first, edges.count, &weights_[at]);
      cursor_.for_each_source(edges, [&](NodeId source) { sources_[at++] = source; });
    }
    starts_.push_back(static_cast<std::uint32_t>(at));
    if (!rule_.degrees.by_node().empty()) normalize(node);
  }

  std::size_t size() const { return starts_.back(); }
  /// Each destination's first edge, and then the end.
  std::span<const std::uint32_t> starts() const { return starts_; }
  /// The caller may renumber them, in their order.
  std::span<NodeId> sources() const { return sources_.span().first(size()); }
  bool has_weights() const { return !weights_.span().empty(); }
  const float* weights_from(std::size_t edge) const { return &weights_[edge]; }

 private:
  std::size_t add_own_rows(EdgeRange edges) const {
    const std::span<NodeId> listed = sources_.span().subspan(size(), edges.count);
    const auto place = [&](NodeId i) { return edge_features_->position(edges.first + i); };
    std::iota(listed.begin(), listed.end(), NodeId{0});
    std::sort(listed.begin(), listed.end(),
              [&](NodeId a, NodeId b) { return place(a) < place(b); });
    for (std::size_t i = 0; i < listed.size(); ++i) {
      if (has_weights()) weights_[size() + i] = graph_.weights()[edges.first + listed[i]];
      listed[i] = static_cast<NodeId>(place(listed[i]));
    }
    return size() + listed.size();
  }

  std::size_t add_of_relation(EdgeRange edges, RelationFilter only) {
    const std::span<const TypeId> relations = graph_.edge_relations();
    std::size_t at = size();
    if (!relations.empty()) {  // Most of a node's many relations have no edge, and need no sources.
      const std::span<const TypeId> own = relations.subspan(edges.first, edges.count);
      if (std::ranges::find(own, only.relation) == own.end()) return at;
    }
    EdgeId next = edges.first;
    cursor_.for_each_source(edges, [&](NodeId source) {
      const EdgeId edge = next++;
      if (!relations.empty() && relations[edge] != only.relation) return;
      if (has_weights()) weights_[at] = graph_.weights()[edge];
      sources_[at++] = source - only.first_source;
    });
    return at;
  }

  /// One loop takes the place of those that the node has, with the last one's weight or else 1.
  std::size_t add_with_loop(NodeId node, EdgeRange edges, bool is_last_piece) {
    const std::span<const float> given = graph_.weights();
    std::size_t at = size();
    const auto put = [&](NodeId source, float weight) {
      sources_[at] = source;
      weights_[at++] = weight;
    };
    EdgeId edge = edges.first;
    cursor_.for_each_source(edges, [&](NodeId source) {
      const float weight = given.empty() ? 1 : given[edge++] * rule_.weight_factor;
      if (source == node) {
        loop_.weight = weight;
        return;
      }
      if (source > node && !std::exchange(loop_.is_listed, true)) put(node, loop_.weight);
      put(source, weight);
    });
    if (is_last_piece) {
      if (!loop_.is_listed) put(node, loop_.weight);
      loop_ = {};
    }
    return at;
  }

  void normalize(NodeId node) const {
    const std::span<const Degree> degrees = rule_.degrees.by_node();
    const float own = inverse_root(degrees[node].weight);
    for (std::size_t edge = starts_[starts_.size() - 2]; edge < size(); ++edge)
      weights_[edge] *= own * inverse_root(degrees[sources_[edge]].weight);
  }

  struct Loop {
    float weight = 1;
    bool is_listed = false;
  };

  const Graph& graph_;
  const EdgeRule& rule_;
  const AnyFeatureStore* edge_features_;
  std::optional<RelationFilter> only_;
  EdgeCursor cursor_{graph_};
  PageArray<NodeId> sources_;
  PageArray<float> weights_;
  std::vector<std::uint32_t> starts_ = {0};
  Loop loop_;  // Of the node being added.
};

}  // namespace sagebrush::detail

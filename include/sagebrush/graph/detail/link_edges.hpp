#pragma once

// Finds the links among the edges of a graph with types or times.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "sagebrush/graph/detail/link_relations.hpp"
#include "sagebrush/graph/links.hpp"

namespace sagebrush::detail {

struct LinkEdge {
  TypeId relation = 0;
  Time time = 0;
  bool is_reverse = false;
  EdgeId row = 0;  ///< Its place in the user's list of edges.
  EdgeId id = 0;
  Link ends{};
};

/// A link is all the edges of one predicted relation, and of its reverse, between two nodes. Where
/// edges have times, each forward edge is a link of its own, with its reverse.
class LinkEdges {
 public:
  /// The arguments must outlive it. `rows` and `labels` are by edge id, and may be empty. With
  /// labels too, each forward edge is a link of its own, unless its label is NaN.
  LinkEdges(const Graph& graph, const LinkRelations& relations, std::span<const NodeId> rows,
            std::span<const float> labels)
      : graph_(graph), relations_(relations), rows_(rows), labels_(labels) {
    if (merges_duplicates()) return;
    EdgeId id = 0;
    for_each_edge(graph, [&](NodeId from, NodeId to) {
      const LinkEdge edge = edge_at(id++, from, to);
      imbalance_.resize(std::max<std::size_t>(imbalance_.size(), edge.relation + 1U));
      const std::uint64_t hash = RandomKey().bits(link_key(from, to));
      if (from != to) imbalance_[edge.relation] += from < to ? hash : ~hash + 1;
    });
  }

  /// Whether the edge has a label, if any has.
  bool counts(const LinkEdge& edge) const {
    return labels_.empty() || !std::isnan(labels_[edge.id]);
  }

  /// Gives `visit` one edge for each link, which points from its source to its target, and all the
  /// edges that would give the link away. Throws if the graph has times and a link has none.
  void for_each(FunctionRef<void(const LinkEdge&, std::span<const LinkEdge>)> visit) const {
    std::vector<LinkEdge> edges;
    for_each_link(graph_, [&](NodeId a, NodeId b) {
      edges.clear();
      append(a, b, edges);
      append(b, a, edges);
      std::sort(edges.begin(), edges.end(), [](const LinkEdge& x, const LinkEdge& y) {
        return std::tie(x.relation, x.time, x.is_reverse, x.row) <
               std::tie(y.relation, y.time, y.is_reverse, y.row);
      });
      for (auto first = edges.begin(); first != edges.end();) {
        const auto end = std::find_if(first, edges.end(), [&](const LinkEdge& edge) {
          return edge.relation != first->relation || edge.time != first->time;
        });
        const std::span<const LinkEdge> alike(first, end);
        for (const LinkEdge& link : alike.first(links_among(alike))) {
          if (!counts(link)) continue;
          if (link.time == -HUGE_VAL) refuse_undated(link);
          visit(link, alike);
        }
        first = end;
      }
    });
  }

 private:
  bool merges_duplicates() const { return graph_.edge_times().empty() && labels_.empty(); }

  [[noreturn]] void refuse_undated(const LinkEdge& link) const {
    const GraphTypes* const types = graph_.types();
    fail("links: the graph has times, but the link from node ", link.ends.from, " to node ",
         link.ends.to, " has none, so nothing comes before it; give every link a time",
         types == nullptr
             ? ""
             : ", or predict another relation than " +
                   types->name_of(types->relations()[link.relation]) + " (--relation)");
  }

  LinkEdge edge_at(EdgeId id, NodeId from, NodeId to) const {
    const TypeId relation = relations_.of_edge(graph_, id, from, to);
    const Time time = graph_.edge_times().empty() ? 0 : graph_.edge_times()[id];
    const bool is_reverse =
        graph_.types() != nullptr && graph_.relation_of(id, from, to) != relation;
    return {relation, time, is_reverse, rows_.empty() ? id : rows_[id], id, {from, to}};
  }

  void append(NodeId from, NodeId to, std::vector<LinkEdge>& out) const {
    const EdgeRange run = graph_.edges_between(from, to);
    const std::span<const TypeId> predicted = relations_.predicted();
    for (EdgeId id = run.first; id < run.first + run.count; ++id) {
      const LinkEdge edge = edge_at(id, from, to);
      if (std::binary_search(predicted.begin(), predicted.end(), edge.relation))
        out.push_back(edge);
    }
  }

  std::size_t links_among(std::span<const LinkEdge> alike) const {
    const auto forward = static_cast<std::size_t>(std::count_if(
        alike.begin(), alike.end(), [](const LinkEdge& edge) { return !edge.is_reverse; }));
    if (merges_duplicates()) return std::min<std::size_t>(forward, 1);
    const bool lists_both_ways = forward == alike.size() && imbalance_[alike[0].relation] == 0;
    return lists_both_ways ? (forward + 1) / 2 : forward;
  }

  const Graph& graph_;
  const LinkRelations& relations_;
  std::span<const NodeId> rows_;
  std::span<const float> labels_;
  std::vector<std::uint64_t> imbalance_;  // 0 for a relation that has each edge in both directions.
};

/// Where only nodes have times, an edge is as late as its later end. Otherwise a new node would see
/// the links that it is to predict.
inline Graph with_link_times(const Graph& graph) {
  const std::span<const Time> nodes = graph.node_times();
  if (nodes.empty() || !graph.edge_times().empty()) return graph;
  std::vector<Time> times;
  times.reserve(graph.num_edges());
  for_each_edge(graph,
                [&](NodeId from, NodeId to) { times.push_back(std::max(nodes[from], nodes[to])); });
  return graph.with_edge_times(std::move(times));
}

/// A copy of `graph` with only the edges that `keeps`, and with their types and times. If it
/// `is_for_messages`, it also has their weights and the times of the nodes.
inline Graph graph_with_edges(const Graph& graph, const std::filesystem::path& scratch,
                              FunctionRef<bool(EdgeId)> keeps, bool is_for_messages = true) {
  std::size_t count = 0;
  for (EdgeId edge = 0; edge < graph.num_edges(); ++edge) count += keeps(edge) ? 1U : 0U;
  Graph rest = graph_like(graph, count, scratch, [&](GraphWriter& writer) {
    EdgeId edge = 0;
    for_each_edge(graph, [&](NodeId from, NodeId to) {
      if (keeps(edge++)) writer.add(from, to);
    });
  });
  const auto kept = [&]<class T>(std::span<const T> all) {
    std::vector<T> some;
    some.reserve(all.empty() ? 0 : count);
    for (EdgeId edge = 0; edge < all.size(); ++edge) {
      if (keeps(edge)) some.push_back(all[edge]);
    }
    return some;
  };
  if (is_for_messages && count != 0 && !graph.weights().empty())
    rest = rest.with_weights(kept(graph.weights()));
  if (graph.types() != nullptr)
    rest = rest.with_types(*graph.types(), kept(graph.edge_relations()));
  if (!graph.edge_times().empty()) rest = rest.with_edge_times(kept(graph.edge_times()));
  if (const std::span<const Time> times = graph.node_times(); is_for_messages && !times.empty())
    rest = rest.with_node_times({times.begin(), times.end()});
  return rest;
}

}  // namespace sagebrush::detail

#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sagebrush/core/random.hpp"
#include "sagebrush/graph/detail/edge_scan.hpp"
#include "sagebrush/graph/graph.hpp"

namespace sagebrush::detail {

/// The nodes from `first` up to `end`.
struct NodeRange {
  NodeId first = 0;
  NodeId end = 0;

  std::size_t size() const { return end - first; }
  bool has(NodeId node) const { return node >= first && node < end; }
  bool operator==(const NodeRange&) const = default;
};

/// The nodes of the same type as `node`. In a graph without types, that is all of them.
inline NodeRange nodes_like(const Graph& graph, NodeId node) {
  const GraphTypes* const types = graph.types();
  if (types == nullptr) return {0, static_cast<NodeId>(graph.num_nodes())};
  const std::size_t type = types->type_of(node);
  return {types->first(type), types->first(type + 1)};
}

/// Which relations of a graph are predicted. A relation and its reverse count as one, which has the
/// number of the first. A graph without types has the one relation 0.
class LinkRelations {
 public:
  /// With no `names`, all are predicted: but only those with times if any has them, unless it
  /// `takes_undated`. It reads every edge of a graph with types.
  [[gnu::cold]] LinkRelations(const Graph& graph, std::span<const std::string> names,
                              bool takes_undated = false)
      : all_{0, static_cast<NodeId>(graph.num_nodes())} {
    if (graph.types() == nullptr) {
      if (names.empty()) return;
      fail("links: there is no relation '", names.front(), "', because the graph has no types; ",
           "leave the relation out");
    }
    types_.push_back(*graph.types());
    join_reverses(graph);
    predicted_.clear();
    for (const std::string& name : names) predicted_.push_back(find(name));
    if (names.empty() && graph.has_times() && !takes_undated) predicted_ = dated(graph);
    if (predicted_.empty()) predicted_ = forward_;
    std::sort(predicted_.begin(), predicted_.end());
    predicted_.erase(std::unique(predicted_.begin(), predicted_.end()), predicted_.end());
  }

  std::span<const TypeId> predicted() const { return predicted_; }

  /// The relation of an edge of `graph`, or the one that it is the reverse of.
  TypeId of_edge(const Graph& graph, EdgeId edge, NodeId from, NodeId to) const {
    return types_.empty() ? TypeId{0} : forward_[graph.relation_of(edge, from, to)];
  }

  NodeRange sources(TypeId relation) const {
    return types_.empty() ? all_ : run(at(relation).from);
  }
  NodeRange targets(TypeId relation) const { return types_.empty() ? all_ : run(at(relation).to); }
  bool joins_one_type(TypeId relation) const { return sources(relation) == targets(relation); }

  /// The only predicted relation, or the only one that starts from `source`'s type.
  TypeId only(std::optional<NodeId> source) const {
    std::vector<TypeId> found = predicted_;
    if (source && !types_.empty())
      std::erase_if(found, [&](TypeId relation) { return !sources(relation).has(*source); });
    if (found.size() == 1) return found.front();
    if (found.empty() && source) {
      fail("links: node ", id_text(*source), " is not a source of ", names_of(predicted_),
           "; list nodes of that relation's first type");
    }
    fail("links: targets are ranked for one relation at a time; name one of ", names_of(found),
         " (--relation)");
  }

 private:
  const Relation& at(TypeId relation) const { return types_.front().relations()[relation]; }
  NodeRange run(std::size_t type) const {
    return {types_.front().first(type), types_.front().first(type + 1)};
  }

  std::string names_of(std::vector<TypeId> relations) const {
    std::sort(relations.begin(), relations.end());
    relations.erase(std::unique(relations.begin(), relations.end()), relations.end());
    std::string list;
    for (const TypeId relation : relations)
      list += (list.empty() ? "" : ", ") + types_.front().name_of(at(relation));
    return list;
  }

  TypeId find(const std::string& name) const {
    std::vector<TypeId> found;
    for (std::size_t i = 0; i < forward_.size(); ++i) {
      const Relation& relation = at(static_cast<TypeId>(i));
      if (forward_[i] == i && (relation.name == name || types_.front().name_of(relation) == name))
        found.push_back(forward_[i]);
    }
    if (found.size() == 1) return found.front();
    fail("links: '", name, "' names ", found.empty() ? "no relation" : "several relations",
         " to predict; give one of ", names_of(found.empty() ? forward_ : found));
  }

  std::vector<TypeId> dated(const Graph& graph) const {
    const std::span<const Time> edges = graph.edge_times();
    const std::span<const Time> nodes = graph.node_times();
    std::vector<bool> is_dated(forward_.size());
    EdgeId edge = 0;
    for_each_edge(graph, [&](NodeId from, NodeId to) {
      if ((edges.empty() ? std::max(nodes[from], nodes[to]) : edges[edge]) > -HUGE_VAL)
        is_dated[of_edge(graph, edge, from, to)] = true;
      ++edge;
    });
    std::vector<TypeId> found = forward_;
    std::erase_if(found, [&](TypeId relation) { return !is_dated[relation]; });
    return found;
  }

  /// A relation that has exactly another's edges, turned round, is its reverse even if it is not
  /// marked so. Otherwise it would show every held-out link.
  void join_reverses(const Graph& graph) {
    std::vector<std::array<std::uint64_t, 2>> sums(types_.front().relations().size());
    EdgeId edge = 0;
    for_each_edge(graph, [&](NodeId from, NodeId to) {
      auto& sum = sums[graph.relation_of(edge++, from, to)];
      sum[0] += RandomKey().bits((std::uint64_t{from} << 32U) | to);
      sum[1] += RandomKey().bits((std::uint64_t{to} << 32U) | from);
    });
    forward_.resize(sums.size());
    std::iota(forward_.begin(), forward_.end(), TypeId{0});
    for (std::size_t i = 1; i < sums.size(); ++i) {
      if (at(static_cast<TypeId>(i)).is_reverse) {
        forward_[i] = forward_[i - 1];
        continue;
      }
      for (std::size_t j = i; j-- > 0;) {
        if (sums[i][0] != 0 && sums[i][0] == sums[j][1]) forward_[i] = forward_[j];
      }
    }
  }

  NodeRange all_;
  std::vector<GraphTypes> types_;  // One, or none.
  std::vector<TypeId> forward_{0};
  std::vector<TypeId> predicted_{0};
};

/// With an empty name, all are predicted.
inline LinkRelations relations_named(const Graph& graph, const std::string& name) {
  return {graph, std::span(&name, name.empty() ? 0 : 1)};
}

}  // namespace sagebrush::detail

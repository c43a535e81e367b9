#pragma once

#include <algorithm>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "sagebrush/core/detail/typed_batch.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/sample/fanouts.hpp"

namespace sagebrush::detail {

/// Those of a node's in-edges that come from nodes of one type.
inline EdgeRange edges_from_type(const Graph& graph, EdgeRange edges, TypeId type) {
  const EdgeId end = edges.first + edges.count;
  const auto first_from = [&](NodeId node, EdgeId low) {
    if (low == end || node == 0 || graph.source(low) >= node) return low;
    if (node == graph.num_nodes() || graph.source(end - 1) < node) return end;
    for (EdgeId high = end - 1; low < high;) {
      const EdgeId middle = low + ((high - low) / 2);
      if (graph.source(middle) < node) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  };
  const EdgeId first = first_from(graph.types()->first(type), edges.first);
  return {first, first_from(graph.types()->first(type + 1U), first) - first};
}

/// A fanout for each relation and hop.
class RelationFanouts {
 public:
  struct Incoming {
    TypeId relation;
    TypeId from;
    bool is_parallel;  ///< Whether another relation joins the same types.
    bool is_first;     ///< Among those that do.
    std::vector<int> fanouts;
  };

  RelationFanouts() = default;

  /// A relation has the `usual` fanouts unless `named` has others for it.
  RelationFanouts(const char* sampler, const GraphTypes& types, const std::vector<int>& usual,
                  std::map<std::string, std::vector<int>> named) {
    const std::span<const Relation> relations = types.relations();
    for (const std::vector<TypeId>& list : relations_into(types)) {
      std::vector<Incoming>& own = into_.emplace_back();
      for (const TypeId r : list) {
        const auto same_source = [&](TypeId o) { return relations[o].from == relations[r].from; };
        const auto given = named.extract(types.name_of(relations[r]));
        own.push_back({r, relations[r].from, std::ranges::count_if(list, same_source) > 1,
                       *std::ranges::find_if(list, same_source) == r,
                       given ? given.mapped() : usual});
        check_fanouts(sampler, own.back().fanouts);
        if (own.back().fanouts.size() == usual.size()) continue;
        fail(sampler, ": ", types.name_of(relations[r]), " has ", own.back().fanouts.size(),
             " fanouts for ", usual.size(), " layers; give it one for each");
      }
    }
    if (named.empty()) return;
    fail(sampler, ": the graph has no relation ", named.begin()->first,
         "; name one as FROM:NAME:TO",
         relations.empty() ? "" : ", such as " + types.name_of(relations.front()));
  }

  std::span<const Incoming> into(TypeId type) const { return into_[type]; }

  /// For each hop, the most edges that any node gets from all of its relations.
  std::vector<int> totals(std::size_t hops) const {
    std::vector<int> most;
    for (std::size_t hop = 0; hop < hops; ++hop) {
      std::int64_t largest = 0;
      for (const std::vector<Incoming>& list : into_) {
        std::int64_t sum = 0;
        for (const Incoming& own : list)
          sum += own.fanouts[hop] == all_neighbors ? INT_MAX : own.fanouts[hop];
        largest = std::max(largest, sum);
      }
      most.push_back(largest >= INT_MAX ? all_neighbors : static_cast<int>(largest));
    }
    return most;
  }

 private:
  std::vector<std::vector<Incoming>> into_;  // For each node type.
};

/// Lets one node draw from relations that join the same types, whose edges are mingled. It reads
/// those edges twice, however many the relations are.
class ParallelRelations {
 public:
  explicit ParallelRelations(const Graph& graph)
      : graph_(graph),
        cursors_(graph.edge_relations().empty() ? 0 : graph.types()->relations().size()) {}

  /// Starts on a node.
  void count(EdgeRange edges, std::span<const RelationFanouts::Incoming> incoming) {
    runs_.clear();
    if (cursors_.empty()) return;
    for (const RelationFanouts::Incoming& own : incoming) {
      cursors_[own.relation] = {};
      if (own.is_parallel && own.is_first)
        runs_.push_back(edges_from_type(graph_, edges, own.from));
    }
    for (const EdgeRange run : runs_) {
      for (const TypeId r : graph_.edge_relations().subspan(run.first, run.count))
        ++cursors_[r].count;
    }
  }

  /// What to draw from: places among the relation's own edges.
  EdgeRange places(TypeId relation) const {
    return {0, cursors_.empty() ? 0 : cursors_[relation].count};
  }

  /// The last `count` of `picked` are such places.
  void note_draw(TypeId relation, std::span<EdgeId> picked, std::size_t count) {
    if (count == 0) return;
    std::ranges::sort(picked.last(count));
    cursors_[relation].next = picked.size() - count;
    cursors_[relation].end = picked.size();
  }

  /// Turns the places into edge ids.
  void find_edges(std::span<EdgeId> picked) {
    const std::span<const TypeId> relations = graph_.edge_relations();
    for (const EdgeRange run : runs_) {
      for (EdgeId edge = run.first; edge < run.first + run.count; ++edge) {
        Cursor& own = cursors_[relations[edge]];
        for (; own.next < own.end && picked[own.next] == own.seen; ++own.next)
          picked[own.next] = edge;
        ++own.seen;
      }
    }
  }

 private:
  struct Cursor {
    EdgeId count = 0;
    EdgeId seen = 0;
    std::size_t next = 0;
    std::size_t end = 0;
  };

  const Graph& graph_;
  std::vector<Cursor> cursors_;  // For each relation.
  std::vector<EdgeRange> runs_;
};

}  // namespace sagebrush::detail

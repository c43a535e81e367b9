#pragma once

// A small graph of users and items, for the tests of links between types.

#include <algorithm>
#include <cstddef>
#include <sagebrush/sagebrush.hpp>
#include <tuple>
#include <utility>
#include <vector>

#include "support/inputs.hpp"

namespace test {

/// 30 users, then 45 items, in 3 communities. Each user buys 6 times and views 3 times, with
/// repeats, in its own community. A node's features show its community.
struct Shop {
  static constexpr sb::NodeId users = 30;
  static constexpr sb::NodeId nodes = 75;
  static constexpr sb::TypeId buys = 0;
  static constexpr sb::TypeId views = 2;

  struct Edge {
    sb::NodeId from;
    sb::NodeId to;
    sb::TypeId relation;
    sb::Time time;

    auto operator<=>(const Edge&) const = default;
  };

  static std::vector<Edge> edges_of(const sb::Graph& graph) {
    std::vector<Edge> edges;
    for (sb::NodeId to = 0; to < graph.num_nodes(); ++to) {
      const sb::EdgeRange run = graph.in_edges(to);
      for (sb::EdgeId id = run.first; id < run.first + run.count; ++id) {
        const sb::NodeId from = graph.source(id);
        edges.push_back({from, to, graph.relation_of(id, from, to),
                         graph.edge_times().empty() ? 0 : graph.edge_times()[id]});
      }
    }
    return edges;
  }

  /// Without `marks_reverses`, the reverses are listed as relations of their own.
  static sb::Graph graph(bool has_times = false, bool marks_reverses = true) {
    Random random(8);
    std::vector<Edge> edges;
    for (sb::NodeId i = 0; i < 9 * users; ++i) {
      const sb::NodeId user = i % users;
      const sb::NodeId item = users + (3 * random.ids(1, 15)[0]) + (user % 3);
      const sb::TypeId relation = i / users % 3 == 1 ? views : buys;
      const sb::NodeId tick = i / 2;
      edges.push_back({user, item, relation, static_cast<sb::Time>(tick)});
      edges.push_back({item, user, static_cast<sb::TypeId>(relation + 1), edges.back().time});
    }
    std::ranges::sort(edges, {}, [](const Edge& e) { return std::tuple(e.to, e.from, e.time); });
    std::vector<sb::NodeId> from;
    std::vector<sb::NodeId> to;
    std::vector<sb::TypeId> relations;
    std::vector<sb::Time> times;
    for (const Edge& edge : edges) {
      from.push_back(edge.from);
      to.push_back(edge.to);
      relations.push_back(edge.relation);
      times.push_back(edge.time);
    }
    const sb::GraphTypes types({{"user", users}, {"item", nodes - users}},
                               {{0, "buys", 1},
                                {1, "rev_buys", 0, marks_reverses},
                                {0, "views", 1},
                                {1, "rev_views", 0, marks_reverses}});
    const sb::Graph typed =
        sb::Graph::from_edges(from, to, {.num_nodes = nodes}).with_types(types, relations);
    return has_times ? typed.with_edge_times(times) : typed;
  }

  static sb::Dataset dataset(bool has_times = false) {
    std::vector<float> features = Random(9).reals(std::size_t{nodes} * 6);
    for (sb::NodeId node = 0; node < nodes; ++node) features[(6 * node) + (node % 3)] += 2;
    return sb::Dataset::from(graph(has_times), sb::MemoryStore(std::move(features), {6}));
  }
};

}  // namespace test

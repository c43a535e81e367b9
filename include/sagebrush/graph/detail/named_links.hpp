#pragma once

// Finds the edges of the links that a caller names to hold out.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "sagebrush/graph/detail/link_relations.hpp"
#include "sagebrush/graph/links.hpp"

namespace sagebrush::detail {

[[noreturn]] inline void fail_no_link(Link link) {
  fail("LinkSplit: nodes ", link.from, " and ", link.to,
       " are no link; hold out two different nodes that an edge joins");
}

[[noreturn]] inline void fail_held_out_twice(Link link) {
  fail("LinkSplit: the link of nodes ", link.from, " and ", link.to,
       " is held out twice; list it once, in either direction");
}

/// Their ids in a graph without types or times, ascending.
inline std::vector<EdgeId> edges_of_links(const Graph& graph, std::span<const Link> val,
                                          std::span<const Link> test) {
  std::vector<EdgeId> edges;
  for (const std::span<const Link> links : {val, test}) {
    for (const Link link : links) {
      if (link.from == link.to || !are_linked(graph, link.from, link.to)) fail_no_link(link);
      for_each_edge_between(graph, link, [&](EdgeId edge) { edges.push_back(edge); });
    }
  }
  std::sort(edges.begin(), edges.end());
  if (const auto twice = std::adjacent_find(edges.begin(), edges.end()); twice != edges.end())
    fail_held_out_twice(ends_of(graph, *twice));
  return edges;
}

/// For a graph with types or times: the ListedEdges that hold out these links, in their order.
struct NamedEdges {
  NamedEdges(const Graph& graph, const LinkRelations& relations, std::span<const Link> val,
             std::span<const Link> test)
      : splits(graph.num_edges()), rows(graph.num_edges(), no_node) {
    const auto mark = [&](NodeId from, NodeId to, std::size_t place, std::size_t row) {
      bool is_found = false;
      const EdgeRange run = graph.edges_between(from, to);
      for (EdgeId edge = run.first; edge < run.first + run.count; ++edge) {
        if (!std::ranges::count(relations.predicted(), relations.of_edge(graph, edge, from, to)))
          continue;
        if (splits[edge] != 0) fail_held_out_twice({from, to});
        splits[edge] = place < val.size() ? 1 : 2;
        rows[edge] = static_cast<NodeId>(row);
        is_found = true;
      }
      return is_found;
    };
    for (std::size_t i = 0; i < val.size() + test.size(); ++i) {
      const Link link = i < val.size() ? val[i] : test[i - val.size()];
      if (link.from == link.to) fail_no_link(link);
      const bool is_forward = mark(link.from, link.to, i, 2 * i);
      if (!mark(link.to, link.from, i, (2 * i) + 1) && !is_forward) fail_no_link(link);
    }
  }

  std::vector<std::uint8_t> splits;
  std::vector<NodeId> rows;
};

}  // namespace sagebrush::detail

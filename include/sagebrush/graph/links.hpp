#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <span>
#include <vector>

#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/core/random.hpp"
#include "sagebrush/graph/build.hpp"
#include "sagebrush/graph/detail/edge_scan.hpp"
#include "sagebrush/graph/graph.hpp"

namespace sagebrush {

/// Two different nodes. As a link, it stands for every edge between them, in either direction: a
/// model that saw one of those edges would know the others.
struct Link {
  NodeId from = 0;
  NodeId to = 0;

  bool operator==(const Link&) const = default;
};

namespace detail {

/// The same for both directions.
constexpr std::uint64_t link_key(NodeId a, NodeId b) {
  return (std::uint64_t{std::min(a, b)} << 32U) | std::max(a, b);
}

inline bool are_linked(const Graph& graph, NodeId a, NodeId b) {
  return graph.edges_between(a, b).count != 0 || graph.edges_between(b, a).count != 0;
}

/// Visits the edges of both directions. A node paired with itself has none.
inline void for_each_edge_between(const Graph& graph, Link pair, FunctionRef<void(EdgeId)> visit) {
  if (pair.from == pair.to) return;
  for (const EdgeRange run :
       {graph.edges_between(pair.from, pair.to), graph.edges_between(pair.to, pair.from)}) {
    for (EdgeId i = 0; i < run.count; ++i) visit(run.first + i);
  }
}

/// Calls `visit(from, to)` for one edge of each link, in the order of their ids.
inline void for_each_link(const Graph& graph, FunctionRef<void(NodeId, NodeId)> visit) {
  graph.check_file();
  Link last;
  for_each_edge(graph, [&](NodeId from, NodeId to) {
    if (from == to || Link{from, to} == last) return;
    last = {from, to};
    if (from < to || graph.edges_between(to, from).count == 0) visit(from, to);
  });
}

/// A graph with the nodes of `like`, in a scratch file that is mapped only if that one is in
/// memory. `list(writer)` adds `edges` edges.
inline Graph graph_like(const Graph& like, std::size_t edges, const std::filesystem::path& scratch,
                        FunctionRef<void(GraphWriter&)> list) {
  const bool inferred = GraphAccess::csr(like).count_is_inferred;
  const std::size_t memory = like.is_in_memory() ? 0 : std::max(like.resident_bytes(), never_map);
  return scratch_graph(scratch, memory, [&](WriteAt write) {
    GraphWriter writer(write, graph_header(like.num_nodes(), edges, inferred, false));
    list(writer);
    return writer.finish();
  });
}

inline std::size_t count_links(const Graph& graph) {
  std::size_t links = 0;
  for_each_link(graph, [&](NodeId, NodeId) { ++links; });
  return links;
}

/// It goes by each node's number of links, so numbering the nodes in another order does not change
/// it.
inline std::uint64_t links_checksum(const Graph& graph, std::size_t nodes,
                                    std::initializer_list<std::span<const Link>> more = {}) {
  std::vector<NodeId> degrees(nodes);
  const auto count = [&](NodeId a, NodeId b) {
    ++degrees[a];
    ++degrees[b];
  };
  for_each_link(graph, count);
  for (const std::span<const Link> links : more) {
    for (const Link link : links) count(link.from, link.to);
  }
  std::uint64_t sum = 0;
  for (const NodeId degree : degrees) sum += RandomKey().bits(degree);
  return sum;
}

/// A graph with one edge for each link, so that edge ids number the links.
inline Graph links_of(const Graph& graph, const std::filesystem::path& scratch) {
  return graph_like(graph, count_links(graph), scratch, [&](GraphWriter& writer) {
    for_each_link(graph, [&](NodeId from, NodeId to) { writer.add(from, to); });
  });
}

/// Both ends of an edge, by a binary search.
inline Link ends_of(const Graph& graph, EdgeId edge) {
  NodeId low = 0;
  for (auto high = static_cast<NodeId>(graph.num_nodes()); high - low > 1;) {
    const NodeId middle = low + ((high - low) / 2);
    (graph.in_edges(middle).first <= edge ? low : high) = middle;
  }
  return {graph.source(edge), low};
}

}  // namespace detail
}  // namespace sagebrush

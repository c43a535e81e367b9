#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <utility>

#include "sagebrush/core/block.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/core/prefetch.hpp"
#include "sagebrush/graph/csr.hpp"
#include "sagebrush/graph/edge_index.hpp"
#include "sagebrush/graph/graph_file.hpp"

namespace sagebrush {

struct GraphOptions {
  /// An edge list cannot show isolated nodes after its last id. With a count, ids at or above it
  /// are errors. Without one, they are nodes with no edges.
  std::optional<std::size_t> num_nodes{};
};

/// A run of edge ids.
struct EdgeRange {
  EdgeId first = 0;
  EdgeId count = 0;
};

/// A directed graph, held as each node's in-edges (CSR). Messages flow from source to destination.
///
/// Self-loops and duplicate edges are kept. Edge ids count through the edges by destination, then
/// source. It is a read-only handle: copies share the edges, and every call is thread-safe.
class Graph {
 public:
  /// Edge i runs from `sources[i]` to `destinations[i]`.
  static Graph from_edges(std::span<const NodeId> sources, std::span<const NodeId> destinations,
                          const GraphOptions& options = {}) {
    if (sources.size() != destinations.size()) {
      detail::fail("Graph::from_edges: ", sources.size(), " sources, but ", destinations.size(),
                   " destinations; give one of each for every edge");
    }
    return Graph(detail::CsrBuilder("Graph::from_edges", options.num_nodes)
                     .build([&](detail::EdgeChunkVisitor visit) { visit(sources, destinations); }));
  }

  /// Maps a file that save() wrote, in constant time; or builds the graph in memory from a
  /// `[2, E]` .npy edge list, whose row 0 holds the sources.
  static Graph open(const std::filesystem::path& path, const GraphOptions& options = {}) {
    detail::File file = detail::open_finished(path);
    if (!file.starts_with(detail::graph_magic)) {
      return Graph(detail::read_edge_index(path, options.num_nodes));
    }
    Graph graph(detail::map_graph_file(std::move(file)));
    const std::size_t wanted = options.num_nodes.value_or(graph.num_nodes());
    if (wanted < graph.num_nodes() ||
        (wanted > graph.num_nodes() && !graph.csr_.count_is_inferred)) {
      detail::fail(path, ": the graph has ", graph.num_nodes(), " nodes, but ", wanted,
                   " were expected; check that this is the right file");
    }
    return graph;
  }

  /// Atomic and durable.
  void save(const std::filesystem::path& path) const { detail::write_graph_file(path, csr_); }

  std::size_t num_nodes() const { return csr_.offsets.size() - 1; }
  std::size_t num_edges() const { return csr_.sources.size(); }

  /// The edges into `node`. Throws if there is no such node.
  EdgeRange in_edges(NodeId node) const {
    if (node >= num_nodes()) {
      if (csr_.count_is_inferred && node != detail::no_node) return {};
      detail::fail(csr_.origin, ": there is no node ", detail::id_text(node), " among the graph's ",
                   num_nodes(), "; ids count from 0");
    }
    const EdgeId first = csr_.offsets[node];
    const EdgeId end = csr_.offsets[std::size_t{node} + 1];
    if (first > end || end > num_edges()) damaged();
    return {first, end - first};
  }

  std::size_t degree(NodeId node) const { return in_edges(node).count; }

  /// The node that an edge comes from. `edge` must be below num_edges().
  NodeId source(EdgeId edge) const {
    const NodeId node = csr_.sources[edge];
    if (node >= num_nodes()) damaged();
    return node;
  }

  /// The sources of the edges into `node`, ascending.
  std::span<const NodeId> neighbors(NodeId node) const {
    const EdgeRange edges = in_edges(node);
    return csr_.sources.subspan(edges.first, edges.count);
  }

  /// The whole graph as a square block, to run a layer without sampling. Reads every edge.
  Block block() const { return {num_nodes(), {.offsets = csr_.offsets, .sources = csr_.sources}}; }

  /// Hints, for samplers, that in_edges(node) or source(edge) will be called soon.
  void prefetch_node(NodeId node) const {
    if (node < num_nodes()) detail::prefetch(&csr_.offsets[node]);
  }
  void prefetch_edge(EdgeId edge) const { detail::prefetch(&csr_.sources[edge]); }

 private:
  explicit Graph(detail::Csr csr) : csr_(std::move(csr)) {}

  [[noreturn, gnu::noinline]] void damaged() const {
    detail::fail(csr_.origin, ": the graph's edges are damaged; save or copy the file again");
  }

  detail::Csr csr_;
};

}  // namespace sagebrush

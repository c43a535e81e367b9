#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/block.hpp"
#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/core/detail/prefetch.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/graph_types.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/core/temporal.hpp"
#include "sagebrush/graph/detail/csr.hpp"
#include "sagebrush/graph/detail/edge_cursor.hpp"
#include "sagebrush/graph/detail/edge_index.hpp"
#include "sagebrush/graph/detail/graph_file.hpp"
#include "sagebrush/graph/detail/graph_reader.hpp"
#include "sagebrush/graph/detail/time_order.hpp"

namespace sagebrush {

struct GraphOptions {
  /// An edge list cannot show isolated nodes after its last id. With a count, ids at or above it
  /// are errors. Without one, they are nodes with no edges.
  std::optional<std::size_t> num_nodes{};

  /// The most that the graph may keep resident; 0 for no limit. A saved graph that is larger is
  /// read with pread, through the page cache, instead of mapped.
  std::size_t memory = 0;
};

namespace detail {
struct GraphAccess;
}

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
  /// For the library: reads the edges of one node after another.
  using Cursor = detail::BasicEdgeCursor<Graph>;

  /// Edge i runs from `sources[i]` to `destinations[i]`.
  SAGEBRUSH_OUT_OF_LINE static Graph from_edges(std::span<const NodeId> sources,
                                                std::span<const NodeId> destinations,
                                                const GraphOptions& options = {}) {
    detail::check_both_ends("Graph::from_edges", sources, destinations);
    return Graph(detail::CsrBuilder("Graph::from_edges", options.num_nodes)
                     .build([&](detail::EdgeChunkVisitor visit) { visit(sources, destinations); }));
  }

  /// Opens a file that save() or build_graph_file() wrote, in constant time; or builds the graph
  /// in memory from a `[2, E]` .npy edge list, whose row 0 holds the sources.
  SAGEBRUSH_OUT_OF_LINE static Graph open(const std::filesystem::path& path,
                                          const GraphOptions& options = {}) {
    detail::File file = detail::open_finished(path);
    if (!file.starts_with(detail::graph_magic)) return build(detail::EdgeIndex(path), options);
    Graph graph(detail::open_graph_file(std::move(file), options.memory));
    const std::size_t wanted = options.num_nodes.value_or(graph.num_nodes());
    if (wanted != graph.num_nodes()) {
      detail::fail(
          path, ": the graph has ", graph.num_nodes(), " nodes, but ", wanted,
          " were expected; check that this is the right file, and save it with its num_nodes");
    }
    if (options.num_nodes) graph.csr_.count_is_inferred = false;
    return graph;
  }

  /// The same edges with a weight for each edge id, which scales its message; see edge_rows().
  /// Every sampler passes the weights on.
  Graph with_weights(std::vector<float> weights) const {
    if (weights.size() != num_edges()) {
      detail::fail(csr_.origin, ": ", weights.size(), " weights for ", num_edges(),
                   " edges; give one for each");
    }
    for (std::size_t edge = 0; edge < weights.size(); ++edge) {
      if (std::isfinite(weights[edge])) continue;
      detail::fail(csr_.origin, ": edge ", edge, " has the weight ", weights[edge],
                   "; give finite weights");
    }
    Graph graph = *this;
    graph.weights_ = std::make_shared<const std::vector<float>>(std::move(weights));
    return graph;
  }

  /// By edge id. Empty if it has none.
  std::span<const float> weights() const { return span_of(weights_); }

  /// The same edges with types. If two relations join the same node types, `edge_relations` has the
  /// relation of each edge id. It reads every edge, to check that each has a relation.
  [[gnu::cold]] Graph with_types(GraphTypes types, std::vector<TypeId> edge_relations = {}) const {
    Graph graph = *this;
    graph.types_ = std::make_shared<const GraphTypes>(std::move(types));
    graph.edge_relations_ = std::make_shared<const std::vector<TypeId>>(std::move(edge_relations));
    graph.check_types();
    if (!graph.types_->has_parallel_relations()) graph.edge_relations_ = nullptr;
    graph.forget_time_order();
    return graph;
  }

  /// Null if it has none.
  const GraphTypes* types() const { return types_.get(); }

  /// By edge id. Empty unless two relations join the same node types.
  std::span<const TypeId> edge_relations() const { return span_of(edge_relations_); }

  /// The relation of an edge with these ends. The graph must have types.
  TypeId relation_of(EdgeId edge, NodeId from, NodeId to) const {
    if (edge_relations_) return (*edge_relations_)[edge];
    return types_->relation_between(types_->type_of(from), types_->type_of(to)).value_or(0);
  }

  /// The same edges with a time for each edge id. Minus infinity means that it was always there.
  Graph with_edge_times(std::vector<Time> times) const {
    Graph graph = *this;
    graph.edge_times_ = checked_times(std::move(times), num_edges(), "edge");
    graph.forget_time_order();
    return graph;
  }
  /// The same with a time for each node.
  Graph with_node_times(std::vector<Time> times) const {
    Graph graph = *this;
    graph.node_times_ = checked_times(std::move(times), num_nodes(), "node");
    graph.forget_time_order();
    return graph;
  }

  /// Each is empty if it has none.
  std::span<const Time> edge_times() const { return span_of(edge_times_); }
  std::span<const Time> node_times() const { return span_of(node_times_); }
  bool has_times() const { return edge_times_ || node_times_; }

  /// When a node is scored, unless a task or an option says otherwise: at its own time, or after
  /// everything if no node of its type has one. Among nodes that do, a node without a time sees
  /// only what was always there.
  Time time_of(NodeId node) const {
    if (node >= node_times().size() || !time_order_->is_dated(types_ ? types_->type_of(node) : 0))
      return after_everything;
    return std::max(node_times()[node], std::numeric_limits<Time>::lowest());
  }

  /// Atomic and durable. A compressed graph stays compressed. Only the edges are saved.
  void save(const std::filesystem::path& path) const {
    check_file();
    if (is_in_memory()) {
      detail::write_graph_file(path, csr_);
    } else {
      csr_.reader->save(path);
    }
  }

  std::size_t num_nodes() const { return csr_.nodes; }
  std::size_t num_edges() const { return csr_.edges; }

  /// The most memory that it can keep resident: its arrays, or its whole map.
  std::size_t resident_bytes() const {
    return csr_.resident_bytes + weights().size_bytes() + edge_relations().size_bytes() +
           edge_times().size_bytes() + node_times().size_bytes() +
           (time_order_ ? time_order_->bytes() : 0);
  }

  /// Whether the edges are plain arrays, owned or mapped; not compressed, and not read with pread.
  bool is_in_memory() const { return csr_.reader == nullptr; }

  /// The edges into `node`. Throws if there is no such node.
  EdgeRange in_edges(NodeId node) const {
    if (node >= num_nodes()) {
      if (csr_.count_is_inferred && node != detail::no_node) return {};
      detail::fail(csr_.origin, ": there is no node ", detail::id_text(node), " among the graph's ",
                   num_nodes(), "; ids count from 0");
    }
    const auto [first, end] =
        csr_.offsets.empty() ? csr_.reader->bounds(node)
                             : std::array{csr_.offsets[node], csr_.offsets[std::size_t{node} + 1]};
    if (first > end || end > num_edges()) damaged();
    // A map whose file was cut reads as zeros, in which no node has an edge.
    if (first == end && csr_.map != nullptr) csr_.map->check_readable();
    return {first, end - first};
  }

  std::size_t degree(NodeId node) const { return in_edges(node).count; }

  /// The edges from one node to another, by a binary search: none, one, or parallel ones.
  EdgeRange edges_between(NodeId from, NodeId to) const {
    const EdgeRange all = in_edges(to);
    const auto first_from = [&](std::size_t node, EdgeId low) {
      for (EdgeId high = all.first + all.count; low < high;) {
        const EdgeId middle = low + ((high - low) / 2);
        if (source(middle) < node) {
          low = middle + 1;
        } else {
          high = middle;
        }
      }
      return low;
    };
    const EdgeId first = first_from(from, all.first);
    return {first, first_from(std::size_t{from} + 1, first) - first};
  }

  /// The node that an edge comes from. `edge` must be below num_edges().
  NodeId source(EdgeId edge) const {
    if (is_in_memory()) return checked(csr_.sources[edge]);
    NodeId node = 0;
    csr_.reader->read(edge, {&node, 1});
    return node;
  }

  /// Appends the source of each of `edges`, which must be below num_edges(). Where the graph is
  /// not in memory, this is far cheaper than source() for each.
  void append_sources(std::span<const EdgeId> edges, std::vector<NodeId>& out) const {
    out.resize(out.size() + edges.size());
    NodeId* to = out.data() + (out.size() - edges.size());
    if (is_in_memory()) {
      for (const EdgeId edge : edges) *to++ = checked(csr_.sources[edge]);
    } else {
      csr_.reader->gather(edges, to);
    }
  }

  /// The sources of a run of edges, checked: where they lie, or else read into `buffer`.
  std::span<const NodeId> sources(EdgeRange edges, std::vector<NodeId>& buffer) const {
    if (edges.first > num_edges() || edges.count > num_edges() - edges.first) {
      detail::fail(csr_.origin, ": ", edges.count, " edges from edge ", edges.first,
                   " on pass the graph's ", num_edges(), "; take the range from in_edges()");
    }
    if (is_in_memory()) {
      const auto run = csr_.sources.subspan(edges.first, edges.count);
      for (const NodeId node : run) checked(node);
      return run;
    }
    buffer.resize(edges.count);
    csr_.reader->read(edges.first, buffer);
    return buffer;
  }

  /// The sources of the edges into `node`, ascending and checked, for any graph. The result may
  /// lie in `buffer`.
  std::span<const NodeId> neighbors(NodeId node, std::vector<NodeId>& buffer) const {
    return sources(in_edges(node), buffer);
  }

  /// The same, unchecked, for a graph that is_in_memory().
  std::span<const NodeId> neighbors(NodeId node) const {
    if (!is_in_memory()) not_in_memory("give neighbors() a buffer");
    if (csr_.map != nullptr) csr_.map->expose();
    const EdgeRange edges = in_edges(node);
    return csr_.sources.subspan(edges.first, edges.count);
  }

  /// The whole of a graph that is_in_memory() as a square block, to run a layer without sampling.
  /// Reads every edge.
  Block block() const {
    if (!is_in_memory()) not_in_memory("sample it, or open it uncompressed with more memory");
    if (csr_.map != nullptr) csr_.map->expose();
    return {num_nodes(), {.offsets = csr_.offsets, .sources = csr_.sources, .weights = weights()}};
  }

  /// Throws if the graph's file was written to or cut since it was opened. Samplers call it first.
  void check_file() const {
    if (csr_.map != nullptr) csr_.map->check_unchanged();
  }

  /// Hints, for samplers, that in_edges(node), source(edge) or neighbors(node) will be called soon.
  void prefetch_node(NodeId node) const {
    if (node < csr_.offsets.size()) detail::prefetch(&csr_.offsets[node]);
  }
  void prefetch_edge(EdgeId edge) const {
    if (is_in_memory()) detail::prefetch(&csr_.sources[edge]);
  }
  void prefetch_neighbors(NodeId node) const {
    if (node < csr_.offsets.size() && csr_.offsets[node] < num_edges())
      prefetch_edge(csr_.offsets[node]);
  }

 private:
  friend Cursor;
  friend struct detail::GraphAccess;

  template <class T>
  using Shared = std::shared_ptr<const std::vector<T>>;

  explicit Graph(detail::Csr csr) : csr_(std::move(csr)) {}

  static Graph build(const detail::EdgeIndex& list, const GraphOptions& options) {
    detail::CsrBuilder builder(list.path().native(), options.num_nodes);
    std::size_t nodes = 0;
    if (options.memory != 0) {
      nodes = options.num_nodes ? *options.num_nodes : list.count_nodes();
      if (const std::size_t bytes = detail::csr_bytes(nodes, list.size()); bytes > options.memory) {
        detail::fail(list.path(), ": the graph needs ", format_bytes(bytes), " for ", nodes,
                     " nodes and ", list.size(), " edges, and may take ",
                     format_bytes(options.memory),
                     "; write it with build_graph_file, and open that");
      }
    }
    return Graph(
        std::move(builder).build([&](detail::EdgeChunkVisitor visit) { list.scan(visit); }, nodes));
  }

  template <class T>
  static std::span<const T> span_of(const Shared<T>& values) {
    return values ? *values : std::span<const T>();
  }

  Shared<Time> checked_times(std::vector<Time> times, std::size_t count, const char* what) const {
    if (times.size() != count)
      detail::fail(csr_.origin, ": ", times.size(), " times for ", count, " ", what,
                   "s; give one for each");
    const auto bad = std::ranges::find_if(times, [](Time time) { return !(time < HUGE_VAL); });
    if (bad != times.end()) {
      detail::fail(csr_.origin, ": ", what, " ", bad - times.begin(), " has the time ", *bad,
                   "; give a number, or minus infinity for one that was always there");
    }
    return std::make_shared<const std::vector<Time>>(std::move(times));
  }

  void forget_time_order() {
    if (has_times()) time_order_ = std::make_shared<detail::TimeOrder>(*this);
  }

  void check_types() const {
    const std::span<const TypeId> given = edge_relations();
    if (types_->num_nodes() != num_nodes()) {
      detail::fail(csr_.origin, ": its types have ", types_->num_nodes(),
                   " nodes, but the graph has ", num_nodes(),
                   "; make the graph with that num_nodes");
    }
    if (given.size() != num_edges() && (!given.empty() || types_->has_parallel_relations())) {
      detail::fail(csr_.origin, ": ", given.size(), " relations for ", num_edges(),
                   " edges; give each edge its relation");
    }
    const std::span<const Relation> relations = types_->relations();
    Cursor cursor(*this);
    EdgeId edge = 0;
    for (NodeId node = 0; node < num_nodes(); ++node) {
      const TypeId to = types_->type_of(node);
      cursor.for_each_source(cursor.in_edges(node), [&](NodeId source) {
        const TypeId from = types_->type_of(source);
        const TypeId own =
            given.empty() ? types_->relation_between(from, to).value_or(UINT16_MAX) : given[edge++];
        if (own < relations.size() && relations[own].from == from && relations[own].to == to)
          return;
        detail::fail(csr_.origin, ": the edge from node ", source, " to node ", node,
                     " has no relation from '", types_->node_types()[from].name, "' to '",
                     types_->node_types()[to].name,
                     "'; number the nodes type by type, and list every relation");
      });
    }
  }

  NodeId checked(NodeId node) const {
    if (node >= num_nodes()) damaged();
    return node;
  }

  [[noreturn]] void damaged() const {
    check_file();
    detail::fail_damaged_graph(csr_.origin);
  }

  [[noreturn, gnu::noinline]] void not_in_memory(const char* cure) const {
    detail::fail(csr_.origin, ": the graph is compressed, or larger than its share of memory; ",
                 cure);
  }

  detail::Csr csr_;
  Shared<float> weights_;
  std::shared_ptr<const GraphTypes> types_;
  Shared<TypeId> edge_relations_;
  Shared<Time> edge_times_;
  Shared<Time> node_times_;
  std::shared_ptr<detail::TimeOrder> time_order_;  // Null without times.
};

namespace detail {

using EdgeCursor = Graph::Cursor;

/// Tells whether two graphs share their edges and their weights, and keeps neither in memory.
struct GraphIdentity {
  std::weak_ptr<const void> edges{};
  std::weak_ptr<const void> weights{};

  bool operator==(const GraphIdentity& other) const {
    const auto same = [](const auto& a, const auto& b) {
      return !a.owner_before(b) && !b.owner_before(a);
    };
    return same(edges, other.edges) && same(weights, other.weights);
  }
};

/// What the library's own builders need of a graph, and users do not.
struct GraphAccess {
  /// Whether the graph was not told its size, so that any later node simply has no edges.
  static bool count_is_inferred(const Graph& graph) { return graph.csr_.count_is_inferred; }

  static Graph open(File file, std::size_t memory) {
    return Graph(open_graph_file(std::move(file), memory));
  }
  static Graph build(const EdgeIndex& list, const GraphOptions& options) {
    return Graph::build(list, options);
  }
  static const Csr& csr(const Graph& graph) { return graph.csr_; }
  static TimeOrder::Sorted time_order(const Graph& graph) {
    return graph.time_order_->sorted(graph);
  }
  /// resident_bytes() of a graph that no sampler reads, so that its edges are never sorted by time.
  static std::size_t unsampled_bytes(const Graph& graph) {
    return graph.resident_bytes() - (graph.time_order_ ? graph.time_order_->bytes() : 0);
  }
  static GraphIdentity identity(const Graph& graph) { return {graph.csr_.owner, graph.weights_}; }
};

}  // namespace detail
}  // namespace sagebrush

#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/graph/detail/edge_scan.hpp"
#include "sagebrush/graph/detail/partition_file.hpp"
#include "sagebrush/graph/graph.hpp"

namespace sagebrush {
namespace detail {

inline void check_part_count(const std::string& origin, std::size_t parts, std::size_t nodes) {
  if (parts == 0 || parts > nodes) {
    fail(origin, ": ", nodes, " nodes cannot be cut into ", parts,
         " parts; ask for at least 1, and no more than there are nodes");
  }
}

inline void check_same_nodes(const std::string& origin, std::size_t nodes, const Graph& graph) {
  if (nodes != graph.num_nodes()) {
    fail(origin, ": the partition has ", nodes, " nodes, but the graph has ", graph.num_nodes(),
         "; partition this graph");
  }
}

/// A counting sort. Group g's members, ascending, are from `starts[g]` to `starts[g + 1]`.
/// `starts` comes as zeros, one more than there are groups.
inline void list_members(std::span<const std::uint32_t> group_of, std::span<NodeId> starts,
                         std::span<NodeId> members) {
  for (const std::uint32_t group : group_of) ++starts[group];
  for (std::size_t group = 1; group < starts.size(); ++group) starts[group] += starts[group - 1];
  for (auto node = static_cast<NodeId>(group_of.size()); node-- > 0;) {
    members[--starts[group_of[node]]] = node;
  }
}

}  // namespace detail

/// Each node's part, and each part's nodes. A read-only handle: copies share the arrays, and every
/// call is thread-safe. partition(), in partitioners.hpp, makes one.
class Partition {
 public:
  /// Node v is in part `part_of[v]`. Parts may be empty, but may not outnumber the nodes.
  Partition(std::vector<std::uint32_t> part_of, std::size_t parts)
      : Partition("Partition", std::move(part_of), parts, 0) {}

  /// The same, tied to `graph`: once saved, it opens for no other. Reads every edge.
  Partition(const Graph& graph, std::vector<std::uint32_t> part_of, std::size_t parts)
      : Partition("Partition", std::move(part_of), parts, detail::graph_fingerprint(graph)) {
    detail::check_same_nodes("Partition", num_nodes(), graph);
  }

  /// Reads what save() wrote, whatever graph it was for.
  static Partition open(const std::filesystem::path& path) {
    std::vector<std::uint32_t> part_of;
    const detail::PartitionHeader header = detail::read_partition_file(path, part_of);
    return {path.native(), std::move(part_of), header.parts, header.graph};
  }

  /// The same, but throws if it was made for another graph. Reads every edge.
  static Partition open(const std::filesystem::path& path, const Graph& graph) {
    Partition partition = open(path);
    detail::check_same_nodes(path.native(), partition.num_nodes(), graph);
    if (const std::uint64_t tie = partition.state_->graph;
        tie != 0 && tie != detail::graph_fingerprint(graph)) {
      detail::fail(path, ": the partition was made for a graph with other edges; ",
                   "partition this graph");
    }
    return partition;
  }

  /// Atomic and durable.
  void save(const std::filesystem::path& path) const {
    detail::write_partition_file(path, assignment(), num_parts(), state_->graph);
  }

  std::size_t num_parts() const { return state_->starts.size() - 1; }
  std::size_t num_nodes() const { return state_->part_of.size(); }

  /// Throws if there is no such node.
  std::uint32_t part_of(NodeId node) const {
    if (node >= num_nodes()) {
      detail::fail("Partition: there is no node ", detail::id_text(node), " among its ",
                   num_nodes(), "; ids count from 0");
    }
    return state_->part_of[node];
  }

  /// Every node's part.
  std::span<const std::uint32_t> assignment() const { return state_->part_of; }

  /// Ascending. Throws if there is no such part.
  std::span<const NodeId> nodes(std::size_t part) const {
    if (part >= num_parts()) {
      detail::fail("Partition: there is no part ", part, " among its ", num_parts(),
                   "; parts count from 0");
    }
    const NodeId first = state_->starts[part];
    return {state_->members.data() + first, state_->starts[part + 1] - first};
  }

  std::size_t resident_bytes() const {
    return (state_->part_of.capacity() + num_nodes() + num_parts() + 1) * sizeof(NodeId);
  }

 private:
  struct State {
    std::vector<std::uint32_t> part_of;
    std::vector<NodeId> starts;
    std::vector<NodeId> members;
    std::uint64_t graph = 0;
  };

  Partition(const std::string& origin, std::vector<std::uint32_t> part_of, std::size_t parts,
            std::uint64_t graph) {
    const std::size_t nodes = part_of.size();
    detail::check_node_count(origin, nodes);
    detail::check_part_count(origin, parts, nodes);
    for (std::size_t node = 0; node < nodes; ++node) {
      if (part_of[node] < parts) continue;
      detail::fail(origin, ": node ", node, " is in part ", detail::id_text(part_of[node]),
                   ", but there are ", parts, " parts; parts count from 0");
    }
    State state{std::move(part_of), std::vector<NodeId>(parts + 1), std::vector<NodeId>(nodes),
                graph};
    detail::list_members(state.part_of, state.starts, state.members);
    state_ = std::make_shared<const State>(std::move(state));
  }

  std::shared_ptr<const State> state_;
};

struct PartitionQuality {
  std::size_t cut_edges = 0;  ///< Directed edges between parts, each duplicate counted.
  double cut = 0;             ///< Their share of all edges.
  std::size_t smallest = 0;   ///< Nodes in a part.
  std::size_t largest = 0;
  double imbalance = 0;  ///< How far the worst part is from N / k, either way, as a share of that.
};

/// Reads every edge.
inline PartitionQuality quality_of(const Partition& partition, const Graph& graph) {
  detail::check_same_nodes("quality_of", partition.num_nodes(), graph);
  PartitionQuality quality{.smallest = partition.num_nodes()};
  const std::span<const std::uint32_t> part_of = partition.assignment();
  detail::for_each_edge(graph, [&](NodeId from, NodeId to) {
    quality.cut_edges += static_cast<std::size_t>(part_of[from] != part_of[to]);
  });
  for (std::size_t part = 0; part < partition.num_parts(); ++part) {
    quality.smallest = std::min(quality.smallest, partition.nodes(part).size());
    quality.largest = std::max(quality.largest, partition.nodes(part).size());
  }
  const auto ratio = [](std::size_t a, std::size_t b) {
    return b == 0 ? 0 : static_cast<double>(a) / static_cast<double>(b);
  };
  const std::size_t nodes = partition.num_nodes();
  const std::size_t parts = partition.num_parts();
  quality.cut = ratio(quality.cut_edges, graph.num_edges());
  quality.imbalance =
      ratio(std::max((quality.largest * parts) - nodes, nodes - (quality.smallest * parts)), nodes);
  return quality;
}

}  // namespace sagebrush

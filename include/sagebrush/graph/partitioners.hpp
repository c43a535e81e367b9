#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/core/machine.hpp"
#include "sagebrush/core/random.hpp"
#include "sagebrush/graph/detail/reverse.hpp"
#include "sagebrush/graph/partition.hpp"
#include "sagebrush/graph/partitioning/metis.hpp"
#include "sagebrush/graph/partitioning/multilevel.hpp"

namespace sagebrush {

enum class Partitioner : std::uint8_t {
  automatic,  ///< Fennel, whether or not METIS is installed.
  fennel,
  ldg,
  hash,   ///< Ignores the edges. Sizes differ by at most one node.
  metis,  ///< Needs the library, and the whole graph in memory many times over.
};

/// Such as "fennel", or "auto".
constexpr std::string_view name_of(Partitioner method) {
  constexpr std::array<std::string_view, 5> names = {"auto", "fennel", "ldg", "hash", "metis"};
  return names.at(static_cast<std::size_t>(method));
}

/// False only for METIS, in a build without it.
constexpr bool is_available(Partitioner method) {
  return method != Partitioner::metis || detail::partitioning::has_metis;
}

struct PartitionOptions {
  std::size_t parts = 0;  ///< From 1 to the number of nodes.
  Partitioner method = Partitioner::automatic;
  std::uint64_t seed = 0;

  /// The most that it may take besides the graph, with its result; 0 for no limit. It never
  /// changes the result.
  std::size_t memory = 0;

  /// For edges that do not fit: a directed graph's reverse, and those between clusters.
  std::filesystem::path scratch = detail::default_scratch_folder;

  /// How far a part may be from N / k nodes, either way, as a share of that. No part is empty.
  double imbalance = 0.1;

  /// Fennel or LDG as published: each node is placed once, in the order of the ids. It is quicker
  /// and takes a third of the memory, but cuts far more edges.
  bool one_pass = false;

  /// Called now and then while Fennel or LDG works in levels. If it throws, partitioning stops.
  std::function<void(std::size_t done, std::size_t total)> on_progress{};
};

namespace detail {

/// The least `memory` that will do. METIS needs more, which depends on the edges.
inline std::size_t partition_bytes(std::size_t nodes, const PartitionOptions& options) {
  constexpr std::size_t buffers = MiB(1);
  const bool simple = options.method == Partitioner::hash ||
                      (options.one_pass && options.method != Partitioner::metis);
  return buffers + (simple ? (8 * nodes) + (16 * options.parts)
                           : partitioning::Multilevel::bytes_per_node * nodes);
}

/// All that can be checked without the edges.
inline void check_partition_options(std::size_t nodes, const PartitionOptions& options) {
  check_part_count("partition", options.parts, nodes);
  if (const bool valid = options.imbalance >= 0 && options.imbalance <= 1; !valid) {
    fail("partition: an imbalance of ", options.imbalance, "; give a share from 0 to 1");
  }
  if (!is_available(options.method)) {
    fail("partition: this program was built without METIS; use fennel, or install METIS ",
         "(libmetis-dev on Debian) and build it again");
  }
  if (const std::size_t need = partition_bytes(nodes, options);
      options.memory != 0 && need > options.memory) {
    fail("partition: ", nodes, " nodes need ", format_bytes(round_up(need, MiB(1))),
         ", but it has ", format_bytes(options.memory), "; raise the budget");
  }
}

namespace partitioning {

/// One call of partition() or extend_partition(), whose options have been checked.
class PartitionRun {
 public:
  PartitionRun(const Graph& graph, const PartitionOptions& options)
      : options_(options),
        limits_(graph.num_nodes(), options.parts, options.imbalance),
        key_(options.seed),
        memory_(options.memory == 0 ? usable_memory() : options.memory),
        spare_(memory_ - std::min(memory_, partition_bytes(graph.num_nodes(), options))),
        directions_{graph} {
    graph.check_file();
    if (options.memory == 0) spare_ /= 2;
    if (!reads_edges() || is_symmetric(graph)) return;
    directions_.push_back(reverse_of(graph));
    spare_ -= directions_[1].resident_bytes();
  }

  /// With `old` nodes, only places those after them.
  Partition finish(std::span<const std::uint32_t> old) {
    std::vector<std::uint32_t> part_of(directions_[0].num_nodes(), no_node);
    std::copy(old.begin(), old.end(), part_of.begin());
    if (reads_edges()) {
      cut(part_of, !old.empty());
    } else {
      place_by_hash(part_of, limits_, key_);
    }
    Partition result(directions_[0], std::move(part_of), options_.parts);
    directions_[0].check_file();
    return result;
  }

 private:
  bool reads_edges() const { return options_.method != Partitioner::hash && options_.parts > 1; }

  Graph reverse_of(const Graph& graph) const {
    const std::size_t nodes = graph.num_nodes();
    const std::size_t edges = graph.num_edges();
    if (csr_bytes(nodes, 3 * edges) > spare_) {
      // The nodes' arrays do not exist yet, so sorting can have their memory too.
      return reversed(graph, spare_ + (8 * nodes), std::max(spare_ / 2, never_map),
                      options_.scratch);
    }
    const PageArray<NodeId> sources(edges);
    const PageArray<NodeId> destinations(edges);
    std::size_t edge = 0;
    for_each_edge(graph, [&](NodeId from, NodeId to) {
      sources[edge] = to;
      destinations[edge++] = from;
    });
    return Graph::from_edges(sources.span(), destinations.span(), {.num_nodes = nodes});
  }

  void cut(std::span<std::uint32_t> part_of, bool extends) {
    Level level(directions_);
    const PlacementRule rule = options_.method == Partitioner::ldg
                                   ? PlacementRule::ldg(limits_)
                                   : PlacementRule::fennel(limits_, level.links() / 2);
    if (options_.method == Partitioner::metis) {
      const std::size_t reverse = directions_.size() > 1 ? directions_[1].resident_bytes() : 0;
      run_metis(level, part_of, limits_, key_, memory_ - reverse);
    } else if (options_.one_pass) {
      Placer(level, part_of, limits_, rule).place_rest();
    } else {
      const auto progress = [this](std::size_t done, std::size_t total) {
        if (options_.on_progress) options_.on_progress(done, total);
      };
      Multilevel(level, limits_, rule, options_.scratch, progress).run(part_of, key_, spare_);
      return;
    }
    if (!extends) Refiner(level, part_of, limits_).balance(0.5, key_);
  }

  const PartitionOptions& options_;
  SizeLimits limits_;
  RandomKey key_;
  std::size_t memory_;
  std::size_t spare_;  ///< What edges may take.
  std::vector<Graph> directions_;
};

}  // namespace partitioning

}  // namespace detail

/// Cuts a graph into parts of about equal size, with few edges between them, whichever way they
/// point. The result depends on the edges and the seed, and not on how the graph is stored.
inline Partition partition(const Graph& graph, const PartitionOptions& options) {
  detail::check_partition_options(graph.num_nodes(), options);
  return detail::partitioning::PartitionRun(graph, options).finish({});
}

/// Places the nodes that `graph` has gained after those of `old`, each once, and moves no other.
/// Parts stay below their upper limit, unless they were above it. `options.parts` may be left out.
inline Partition extend_partition(const Partition& old, const Graph& graph,
                                  PartitionOptions options = {}) {
  if (graph.num_nodes() < old.num_nodes()) {
    detail::check_same_nodes("extend_partition", old.num_nodes(), graph);
  }
  if (options.parts != 0 && options.parts != old.num_parts()) {
    detail::fail("extend_partition: it has ", old.num_parts(), " parts, not ", options.parts,
                 "; leave the number out, or call partition()");
  }
  if (options.method == Partitioner::metis) {
    detail::fail("extend_partition: METIS cannot place single nodes; use fennel, ldg or hash, ",
                 "which extend any partition");
  }
  options.parts = old.num_parts();
  options.one_pass = true;
  detail::check_partition_options(graph.num_nodes(), options);
  return detail::partitioning::PartitionRun(graph, options).finish(old.assignment());
}

}  // namespace sagebrush

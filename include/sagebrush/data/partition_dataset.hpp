#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <filesystem>
#include <optional>
#include <system_error>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/machine.hpp"
#include "sagebrush/data/detail/dataset_files.hpp"
#include "sagebrush/data/detail/prepared_folder.hpp"
#include "sagebrush/data/detail/raw_folder.hpp"
#include "sagebrush/data/manifest.hpp"
#include "sagebrush/graph/build.hpp"
#include "sagebrush/graph/partitioners.hpp"
#include "sagebrush/store/any_feature_store.hpp"
#include "sagebrush/store/metadata.hpp"

namespace sagebrush {

/// What partition_dataset() made, and the size of the graph that it cut.
struct PartitionSummary {
  Partition partition;
  PartitionQuality quality{};
  std::size_t edges = 0;
  double seconds = 0;  ///< The time to cut the graph, without the time to open or to sort it.
};

namespace detail::partitioning {

/// The part of the budget that is left for the program's code and small buffers.
inline constexpr std::size_t program_reserve = MiB(8);

/// The file that holds a dataset's edges, and its node count if another file gives one.
struct EdgeSource {
  std::filesystem::path path;
  std::optional<std::size_t> nodes;
};

inline EdgeSource find_edges(const std::filesystem::path& path) {
  if (std::error_code ignored; is_regular_file(path, ignored)) return {path, std::nullopt};
  if (is_present(path / graph_offsets_name)) {
    fail(path,
         ": this is a set of graphs, which no edge joins, so there is nothing to cut; train on it "
         "as it is");
  }
  if (const auto manifest = read_manifest(path)) return {path / graph_name, manifest->nodes};
  const AnyFeatureStore features = is_raw_folder(path)
                                       ? open_with_metadata(path / raw_features_name)
                                       : AnyFeatureStore::open(path / "features.npy");
  return {array_path(path, "edge_index"), features.size()};
}

/// Returns what the graph may keep resident: a quarter of the budget, or less if the nodes need the
/// rest. Throws if they need more than all of it.
inline std::size_t graph_share(const EdgeSource& source, std::size_t nodes,
                               const PartitionOptions& options, std::size_t budget) {
  check_partition_options(nodes, options);
  const std::size_t need = program_reserve + partition_bytes(nodes, options);
  if (need > budget) {
    fail(source.path, ": partitioning ", nodes, " nodes needs ",
         format_bytes(round_up(need, MiB(1))), ", but the budget is ", format_bytes(budget),
         "; raise it (--memory)", source.nodes ? "" : ", or number the nodes from 0 without gaps");
  }
  return std::clamp(budget - need, never_map, budget / 4);
}

/// Counts the nodes first, so that a budget that is too small is refused before anything is built.
inline Graph open_within(const EdgeSource& source, const PartitionOptions& options,
                         std::size_t budget) {
  if (open_finished(source.path).starts_with(graph_magic)) {
    const std::size_t nodes = Graph::open(source.path, {source.nodes, never_map}).num_nodes();
    return Graph::open(source.path, {nodes, graph_share(source, nodes, options, budget)});
  }
  const EdgeIndex list(open_npy_or_tensor(source.path));
  const std::size_t nodes = source.nodes ? *source.nodes : list.count_nodes();
  return build_within(list, nodes, graph_share(source, nodes, options, budget), options.scratch);
}

}  // namespace detail::partitioning

/// Partitions the graph of a dataset folder, a graph file or a `[2, E]` .npy edge list.
///
///     partition_dataset("web", {.parts = 1000, .memory = MiB(64)}).partition.save("web.parts");
///
/// Only the edges are read, so a folder needs no labels or splits. Here `options.memory` is the
/// budget of the whole process, graph included, and 0 means default_memory().
inline PartitionSummary partition_dataset(const std::filesystem::path& path,
                                          PartitionOptions options) {
  namespace steps = detail::partitioning;
  const std::size_t budget = options.memory == 0 ? default_memory() : options.memory;
  if (budget < 2 * steps::program_reserve) {
    detail::fail("partition: the budget is ", format_bytes(budget), "; raise it to ",
                 format_bytes(2 * steps::program_reserve), " at least");
  }
  options.memory = 0;  // The partitioner's share is known only once the graph is open.
  const Graph graph = steps::open_within(steps::find_edges(path), options, budget);
  options.memory = budget - steps::program_reserve - graph.resident_bytes();
  const auto start = std::chrono::steady_clock::now();
  const Partition parts = partition(graph, options);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  const PartitionQuality quality = quality_of(parts, graph);
  graph.check_file();
  return {parts, quality, graph.num_edges(), time.count()};
}

}  // namespace sagebrush

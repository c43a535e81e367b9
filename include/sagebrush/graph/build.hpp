#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <utility>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/graph/detail/edge_index.hpp"
#include "sagebrush/graph/detail/edge_scan.hpp"
#include "sagebrush/graph/detail/edge_sorter.hpp"
#include "sagebrush/graph/detail/graph_writer.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/io/detail/atomic_file.hpp"
#include "sagebrush/io/detail/scratch_file.hpp"

namespace sagebrush {

struct GraphBuildOptions {
  std::optional<std::size_t> num_nodes{};  ///< As in GraphOptions.
  std::size_t memory = MiB(256);           ///< For sorting. Buffers add about 0.5 MiB.
  bool compress = false;                   ///< Store the sources as varints of their differences.
  std::filesystem::path scratch = detail::default_scratch_folder;
};

namespace detail {

/// Hears now and then how much of a job is done.
using Progress = FunctionRef<void(std::size_t done, std::size_t total)>;

inline constexpr auto no_progress = [](std::size_t, std::size_t) {};
inline constexpr std::size_t edges_per_report = 1U << 16U;

/// The limit on memory under which no graph file is mapped.
inline constexpr std::size_t never_map = 1;

inline GraphHeader graph_header(std::size_t nodes, std::size_t edges, bool count_is_inferred,
                                bool compress) {
  return {.flags = (count_is_inferred ? GraphHeader::count_is_inferred : 0) |
                   (compress ? GraphHeader::compressed : 0),
          .nodes = nodes,
          .edges = edges};
}

/// Writes all of a graph file but the header, which it returns.
inline GraphHeader write_sorted(const EdgeIndex& list, const GraphBuildOptions& options,
                                WriteAt write, Progress progress) {
  std::size_t nodes = options.num_nodes.value_or(0);
  check_node_count(list.path().native(), nodes);
  EdgeSorter sorter(list.size(), options.memory, options.scratch);
  std::size_t done = 0;
  list.scan([&](auto from, auto to) {
    for (std::size_t i = 0; i < from.size(); ++i, ++done) {
      if (const NodeId largest = std::max(from[i], to[i]); largest >= nodes) {
        if (options.num_nodes || largest == no_node) {
          fail_no_such_end(list.path().native(), done, largest, nodes);
        }
        nodes = std::size_t{largest} + 1;
      }
      sorter.add(from[i], to[i]);
    }
    progress(done, 2 * list.size());
  });
  GraphWriter writer(write, graph_header(nodes, list.size(), !options.num_nodes, options.compress));
  sorter.drain([&](NodeId source, NodeId destination) {
    writer.add(source, destination);
    if (++done % edges_per_report == 0) progress(done, 2 * list.size());
  });
  return writer.finish();
}

/// The same, for a graph that is built already.
inline GraphHeader write_recoded(const Graph& graph, const GraphBuildOptions& options,
                                 WriteAt write, Progress progress) {
  const bool inferred = !options.num_nodes && GraphAccess::csr(graph).count_is_inferred;
  GraphWriter writer(write, graph_header(options.num_nodes.value_or(graph.num_nodes()),
                                         graph.num_edges(), inferred, options.compress));
  std::size_t done = 0;
  for_each_edge(graph, [&](NodeId source, NodeId destination) {
    writer.add(source, destination);
    if (++done % edges_per_report == 0) progress(done, graph.num_edges());
  });
  return writer.finish();
}

inline void build_graph_file(const std::filesystem::path& edges, const std::filesystem::path& out,
                             const GraphBuildOptions& options, Progress progress) {
  const bool is_built = open_finished(edges).starts_with(graph_magic);
  AtomicFile file(out);
  const auto write = [&](std::size_t at, auto bytes) { file.write(at, bytes); };
  const GraphHeader header = is_built
                                 ? write_recoded(Graph::open(edges, {options.num_nodes, never_map}),
                                                 options, write, progress)
                                 : write_sorted(EdgeIndex(edges), options, write, progress);
  file.commit(header.bytes());
}

/// Opens a file that `write_arrays` fills in `scratch`. It goes with the last copy of the graph.
inline Graph scratch_graph(const std::filesystem::path& scratch, std::size_t memory,
                           FunctionRef<GraphHeader(WriteAt)> write_arrays) {
  File file = scratch_file(scratch);
  const auto write = [&](std::size_t at, auto bytes) { file.write(at, bytes); };
  const GraphHeader header = write_arrays(write);
  file.write(0, header.bytes());
  return GraphAccess::open(std::move(file), memory);
}

/// Builds a graph that keeps at most `memory` resident, or any amount for 0. One that does not fit
/// is sorted into a file in `scratch`.
inline Graph build_within(const EdgeIndex& list, std::size_t nodes, std::size_t memory,
                          const std::filesystem::path& scratch) {
  if (memory == 0 || csr_bytes(nodes, list.size()) <= memory)
    return GraphAccess::build(list, {.num_nodes = nodes, .memory = memory});
  return scratch_graph(scratch, memory, [&](WriteAt write) {
    return write_sorted(list, {.num_nodes = nodes, .memory = memory, .scratch = scratch}, write,
                        no_progress);
  });
}

}  // namespace detail

/// Writes a file for Graph::open in bounded memory, atomically. `edges` is a `[2, E]` .npy edge
/// list of any size, or another graph file. Uncompressed, the bytes are those of Graph::save.
inline void build_graph_file(const std::filesystem::path& edges, const std::filesystem::path& out,
                             const GraphBuildOptions& options = {}) {
  detail::build_graph_file(edges, out, options, detail::no_progress);
}

}  // namespace sagebrush

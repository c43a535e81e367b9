#pragma once

// Joins the patches that are neighbours on their grid.

#include <cstddef>
#include <filesystem>
#include <span>
#include <vector>

#include "sagebrush/graph/build.hpp"
#include "sagebrush/import/detail/job.hpp"
#include "sagebrush/import/images/patch_list.hpp"

namespace sagebrush::detail {

/// A cursor follows the nodes for each direction, so the edges come in the graph's order and need
/// no sorting. Returns how many there are.
inline std::size_t add_grid_edges(const File& list, const CutScan& scan, GraphWriter& writer) {
  const PatchGrid& grid = scan.grid;
  std::vector<PatchCursor> cursors(6, PatchCursor(list, scan));
  std::size_t edges = 0;
  for (PatchCursor at(list, scan); !at.is_done(); at.next()) {
    const std::size_t cell = at.patch().cell;
    const Voxel place = grid.place_of(cell);
    for (std::size_t way = 0; way < cursors.size(); ++way) {
      const bool is_back = way < 3;
      const std::size_t axis = grid.fastest[is_back ? 2 - way : way - 3];
      if (place[axis] == (is_back ? 0 : grid.count[axis] - 1)) continue;
      if (!cursors[way].seek(is_back ? cell - grid.step[axis] : cell + grid.step[axis])) continue;
      writer.add(static_cast<NodeId>(cursors[way].node()), static_cast<NodeId>(at.node()));
      ++edges;
    }
  }
  return edges;
}

inline void write_grid_graph(const ImportJob& job, const File& list, std::span<const CutScan> scans,
                             const std::filesystem::path& path) {
  const auto progress = job.stage("graph");
  const std::size_t nodes = scans.back().first_node + scans.back().nodes;
  const auto write_arrays = [&](WriteAt to) {
    GraphWriter writer(to, graph_header(nodes, 0, false, false));
    std::size_t edges = 0;
    for (const CutScan& scan : scans) {
      edges += add_grid_edges(list, scan, writer);
      progress(scan.first_node + scan.nodes, nodes);
    }
    GraphHeader header = writer.finish();
    header.edges = edges;
    return header;
  };
  AtomicFile file(path);
  const auto to_file = [&](std::size_t at, std::span<const std::byte> bytes) {
    file.write_behind(at, bytes);
  };
  // A compressed graph's layout depends on how many edges there are.
  const GraphHeader header =
      job.options.compress_graph
          ? write_recoded(scratch_graph(job.scratch, never_map, write_arrays), {.compress = true},
                          to_file, no_progress)
          : write_arrays(to_file);
  file.commit(header.bytes());
}

}  // namespace sagebrush::detail

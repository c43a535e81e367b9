#pragma once

// Ranks divide a pass by the nodes' ids, and then give each other the rows that they made.

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/dist/detail/together.hpp"
#include "sagebrush/infer/detail/kept_rows.hpp"

namespace sagebrush::detail {

/// Cuts the ids into `parts` ranges, in which the nodes within `hops` have about as many edges.
/// Returns each range's first id, and then the end.
SAGEBRUSH_OUT_OF_LINE std::vector<std::size_t> even_ranges(const Graph& graph, const Reach& reach,
                                                           std::size_t hops, std::size_t parts) {
  constexpr std::size_t node_cost = 16;  // A node's products, in edges.
  std::vector<std::size_t> bounds = {0};
  if (parts > 1) {
    const std::size_t total =
        NodeRun(reach, hops).edges_into(graph) + (node_cost * reach.count(hops));
    EdgeCursor cursor(graph);
    std::size_t done = 0;
    reach.for_each(hops, [&](NodeId node) {
      if (bounds.size() < parts && done >= total * bounds.size() / parts) bounds.push_back(node);
      done += cursor.in_edges(node).count + node_cost;
    });
  }
  bounds.resize(parts + 1, reach.bound());
  return bounds;
}

/// Collective. `table` has the rows of this rank's run. Every rank's rows, this one's too, go to
/// `take`, a few from each rank in turn. It throws on every rank, or on none.
SAGEBRUSH_OUT_OF_LINE void share_rows(
    Budget& budget, const Ranks& ranks, std::span<const NodeRun> runs, KeptRows& table,
    std::size_t memory,
    FunctionRef<void(NodeId node, std::span<const std::byte> row, bool is_own)> take) {
  const std::size_t row_bytes = table.row_bytes();
  std::size_t most = 1;
  for (const NodeRun& run : runs) most = std::max(most, run.count());
  const std::size_t step =
      std::clamp<std::size_t>(memory / runs.size() / (row_bytes + sizeof(NodeId)), 1, most);
  const auto own = static_cast<std::size_t>(ranks.rank());
  Reservation held(budget, "the rows being sent");
  std::vector<std::byte> buffer;
  together(ranks, [&] {
    held.resize(runs.size() * step * (row_bytes + sizeof(NodeId)));
    buffer.resize(runs.size() * step * row_bytes);
  });
  std::vector<std::vector<NodeId>> nodes(runs.size());
  const auto rows_of = [&](std::size_t rank) {
    return std::span(buffer).subspan(rank * step * row_bytes, nodes[rank].size() * row_bytes);
  };
  for (std::size_t done = 0; done < most; done += step) {
    for (std::size_t rank = 0; rank < runs.size(); ++rank) {
      if (done != 0 && nodes[rank].empty()) continue;
      nodes[rank] = runs[rank].list(done == 0 ? 0 : std::size_t{nodes[rank].back()} + 1, step);
    }
    together(ranks, [&] { table.read(nodes[own], rows_of(own)); });
    exchange(ranks, [&](std::size_t) { return rows_of(own); }, rows_of);
    together(ranks, [&] {
      for (std::size_t rank = 0; rank < runs.size(); ++rank) {
        for (std::size_t i = 0; i < nodes[rank].size(); ++i)
          take(nodes[rank][i], rows_of(rank).subspan(i * row_bytes, row_bytes), rank == own);
      }
    });
  }
}

}  // namespace sagebrush::detail

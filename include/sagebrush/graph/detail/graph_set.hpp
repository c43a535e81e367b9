#pragma once

// In a set of graphs, graph `g` has the nodes from `offsets[g]` up to `offsets[g + 1]`.

#include <cstddef>
#include <numeric>
#include <span>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/core/ids.hpp"

namespace sagebrush::detail {

inline std::size_t nodes_in(std::span<const NodeId> offsets, NodeId graph) {
  if (std::size_t{graph} + 1 < offsets.size()) return offsets[graph + 1] - offsets[graph];
  fail("there is no graph ", id_text(graph), " among the ",
       offsets.size() - (offsets.empty() ? 0 : 1), " of the set; graphs count from 0");
}

inline std::size_t nodes_in(std::span<const NodeId> offsets, std::span<const NodeId> graphs) {
  std::size_t count = 0;
  for (const NodeId graph : graphs) count += nodes_in(offsets, graph);
  return count;
}

/// Replaces `out` with the nodes of `graphs`, graph by graph.
inline void list_nodes(std::span<const NodeId> offsets, std::span<const NodeId> graphs,
                       std::vector<NodeId>& out) {
  out.resize(nodes_in(offsets, graphs));
  std::span<NodeId> rest = out;
  for (const NodeId graph : graphs) {
    const std::span<NodeId> own = rest.first(nodes_in(offsets, graph));
    std::iota(own.begin(), own.end(), offsets[graph]);
    rest = rest.subspan(own.size());
  }
}

}  // namespace sagebrush::detail

#pragma once

// Walking and making lists of edges.

#include <algorithm>
#include <cstddef>
#include <numeric>

#include "sagebrush/backend/cpu/executor.hpp"
#include "sagebrush/backend/edge_arguments.hpp"

namespace sagebrush::detail::cpu {

inline float weight_of(const Adjacency& edges, EdgeId e) {
  return edges.weights.empty() ? 1 : edges.weights[e];
}

/// Covers the rows of `edges` with ranges, where an edge and a row each touch `cost` elements.
inline void for_each_list(Executor& executor, const Adjacency& edges, std::size_t cost,
                          FunctionRef<void(std::size_t row, EdgeId first, EdgeId end)> body) {
  if (edges.rows() == 0) return;
  executor.for_ranges(edges.rows(), cost * (1 + (edges.sources.size() / edges.rows())),
                      [&](std::size_t first, std::size_t end) {
                        for (std::size_t v = first; v < end; ++v)
                          body(v, edges.offsets[v], edges.offsets[v + 1]);
                      });
}

inline void list_edges(const Adjacency& edges, kernel::End end, const kernel::EdgeRoom& out) {
  if (end == kernel::End::destination) {
    std::copy(edges.offsets.begin(), edges.offsets.end(), out.offsets.begin());
    std::iota(out.sources.begin(), out.sources.end(), 0);
    return;
  }
  // The counting sort of reverse(), so the two agree on the order.
  std::fill(out.offsets.begin(), out.offsets.end(), 0);
  for (const NodeId source : edges.sources) ++out.offsets[source];
  std::partial_sum(out.offsets.begin(), out.offsets.end(), out.offsets.begin());
  for (EdgeId e = edges.sources.size(); e-- > 0;)
    out.sources[--out.offsets[edges.sources[e]]] = static_cast<NodeId>(e);
}

}  // namespace sagebrush::detail::cpu

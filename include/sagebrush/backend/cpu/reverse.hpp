#pragma once

#include <algorithm>
#include <cstddef>
#include <numeric>

#include "sagebrush/backend/arguments.hpp"

namespace sagebrush::detail::cpu {

/// A stable counting sort of the edges by source.
inline void reverse(const Adjacency& edges, Reduce reduce, const kernel::Reversed& out) {
  std::fill(out.offsets.begin(), out.offsets.end(), 0);
  for (const NodeId source : edges.sources) ++out.offsets[source];
  std::partial_sum(out.offsets.begin(), out.offsets.end(), out.offsets.begin());
  // Each offset now marks its list's end. Filling backwards leaves it at the start.
  for (std::size_t v = edges.rows(); v-- > 0;) {
    const EdgeId first = edges.offsets[v];
    const EdgeId end = edges.offsets[v + 1];
    const float divisor = reduce == Reduce::mean ? static_cast<float>(end - first) : 1;
    for (EdgeId e = end; e-- > first;) {
      const EdgeId place = --out.offsets[edges.sources[e]];
      out.sources[place] = static_cast<NodeId>(v);
      out.weights[place] = (edges.weights.empty() ? 1 : edges.weights[e]) / divisor;
    }
  }
}

}  // namespace sagebrush::detail::cpu

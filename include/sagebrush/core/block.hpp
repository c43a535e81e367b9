#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "sagebrush/core/error.hpp"
#include "sagebrush/core/ids.hpp"

namespace sagebrush {

/// Edges in CSR form, unchecked, as kernels read them.
struct Adjacency {
  std::span<const EdgeId> offsets{};  ///< Row v's edges are `[offsets[v], offsets[v + 1])`.
  std::span<const NodeId> sources{};  ///< For each edge, the input row that it reads.
  std::span<const float> weights{};   ///< For each edge, its message's factor. Empty: all 1.

  std::size_t rows() const { return offsets.size() - 1; }
};

/// One layer's edges: a view of a bipartite graph from source rows to destination rows.
///
/// Ids are local. The destinations are the first sources, so destination v's own features are
/// source row v. Every sampler emits blocks, and a model sees nothing else of the graph.
class Block {
 public:
  /// Checks the edges, in one pass. `edge_ids`, if given, are the edges' positions in the graph.
  Block(std::size_t num_sources, Adjacency edges, std::span<const EdgeId> edge_ids = {})
      : num_sources_(num_sources), edges_(edges), edge_ids_(edge_ids) {
    const std::size_t count = edges.sources.size();
    if (edges.offsets.empty() || edges.offsets.front() != 0 || edges.offsets.back() != count ||
        !std::is_sorted(edges.offsets.begin(), edges.offsets.end())) {
      detail::fail("Block: the offsets must rise from 0 to the number of edges, ", count,
                   ", with one entry more than there are destinations");
    }
    if (edges.rows() > num_sources) {
      detail::fail("Block: ", edges.rows(), " destinations, but ", num_sources,
                   " sources; list the destinations first among the sources");
    }
    for (const NodeId source : edges.sources) {
      if (source >= num_sources) {
        detail::fail("Block: an edge comes from row ", detail::id_text(source), ", but there are ",
                     num_sources, " sources; use local ids");
      }
    }
    for (const std::size_t size : {edges.weights.size(), edge_ids.size()}) {
      if (size != 0 && size != count) {
        detail::fail("Block: ", size, " weights or edge ids for ", count,
                     " edges; give one for each edge, or none");
      }
    }
  }

  std::size_t num_sources() const { return num_sources_; }
  std::size_t num_destinations() const { return edges_.rows(); }
  std::size_t num_edges() const { return edges_.sources.size(); }
  const Adjacency& edges() const { return edges_; }
  std::span<const EdgeId> edge_ids() const { return edge_ids_; }

  /// The source rows of the edges into `destination`. Unchecked.
  std::span<const NodeId> neighbors(std::size_t destination) const {
    const EdgeId first = edges_.offsets[destination];
    return edges_.sources.subspan(first, edges_.offsets[destination + 1] - first);
  }

 private:
  std::size_t num_sources_;
  Adjacency edges_;
  std::span<const EdgeId> edge_ids_;
};

}  // namespace sagebrush

#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "sagebrush/core/error.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/core/stored_rows.hpp"

namespace sagebrush {

namespace detail {
struct TypedBatch;
}

/// Edges in CSR form, unchecked, as kernels read them.
struct Adjacency {
  std::span<const EdgeId> offsets{};  ///< Row v's edges are `[offsets[v], offsets[v + 1])`.
  std::span<const NodeId> sources{};  ///< For each edge, the input row that it reads.
  std::span<const float> weights{};   ///< For each edge, its message's factor. Empty: all 1.
  /// For the library: whether the arrays are in a GPU's memory. `sources` and `weights` may then
  /// end in unused room, past the last offset.
  bool on_device = false;
  std::size_t usual_degree = 0;  ///< If not 0, a hint that no row has far more edges than this.

  std::size_t rows() const { return offsets.size() - 1; }
};

/// What a block may carry beside its edges. Each part is empty, or complete.
struct BlockDetails {
  std::span<const NodeId> nodes{};     ///< For each source, its id in the graph.
  std::span<const EdgeId> edge_ids{};  ///< For each edge, its id in the graph.
  /// The edges' weights times the factors that make a mean over this sample estimate the mean over
  /// all in-edges.
  std::span<const float> corrected_weights{};
  StoredRows edge_features{};  ///< A row for each edge.
  /// For the library: the edges by source, if a GPU's sampler has listed them for the layer.
  const Adjacency* reversed = nullptr;
  /// Set in the last block of a batch of graphs, which leads from their nodes to the graphs: the
  /// number of each. This block's destinations are not among its sources.
  std::span<const NodeId> graphs{};
  /// For the library: in the first block of a dataset with node types, the whole batch by type.
  detail::TypedBatch* typed = nullptr;
};

/// A run of one graph's nodes. A graph that is too large for a budget goes through the model in
/// such pieces.
struct GraphPiece {
  std::size_t first = 0;  ///< Counted from the graph's first node.
  std::size_t nodes = 0;
  std::size_t whole = 0;  ///< The graph's nodes. 0: the graph is not cut.

  bool is_last() const { return first + nodes == whole; }
};

/// One layer's edges: a view of a bipartite graph from source rows to destination rows.
///
/// Ids are local. The destinations are the first sources, so destination v's own features are
/// source row v. Every sampler emits blocks, and a model sees nothing else of the graph.
class Block {
 public:
  /// Checks the edges, in one pass, unless they are on a device.
  Block(std::size_t num_sources, Adjacency edges, const BlockDetails& details = {})
      : num_sources_(num_sources), edges_(edges), details_(details) {
    check_details();
    if (edges.on_device) return;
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
  }

  /// The same block, with other details.
  Block with(const BlockDetails& details) const {
    Block other = *this;
    other.details_ = details;
    other.check_details();
    return other;
  }

  std::size_t num_sources() const { return num_sources_; }
  std::size_t num_destinations() const { return edges_.rows(); }
  std::size_t num_edges() const { return edges_.sources.size(); }
  const BlockDetails& details() const { return details_; }
  std::span<const NodeId> nodes() const { return details_.nodes; }
  std::span<const EdgeId> edge_ids() const { return details_.edge_ids; }

  /// The edges, for a mean or a sum: their weights include a sampler's corrections.
  Adjacency edges() const {
    if (details_.corrected_weights.empty()) return edges_;
    return {edges_.offsets, edges_.sources, details_.corrected_weights};
  }

  /// The edges with their own weights alone, for a maximum, which no factor can correct.
  const Adjacency& uncorrected_edges() const { return edges_; }

  /// The source rows of the edges into `destination`. Unchecked.
  std::span<const NodeId> neighbors(std::size_t destination) const {
    const EdgeId first = edges_.offsets[destination];
    return edges_.sources.subspan(first, edges_.offsets[destination + 1] - first);
  }

 private:
  [[gnu::noinline]] void check_details() const {
    for (const std::size_t size :
         {edges_.weights.size(), details_.edge_ids.size(), details_.corrected_weights.size(),
          details_.edge_features.layout.rows}) {
      if (size != 0 && size != num_edges()) {
        detail::fail("Block: ", size, " weights, edge ids or edge features for ", num_edges(),
                     " edges; give one for each edge, or none");
      }
    }
    if (!nodes().empty() && nodes().size() != num_sources_) {
      detail::fail("Block: ", nodes().size(), " node ids for ", num_sources_,
                   " sources; give one for each source, or none");
    }
  }

  std::size_t num_sources_;
  Adjacency edges_;
  BlockDetails details_;
};

}  // namespace sagebrush

#pragma once

#include <bit>
#include <cstddef>
#include <span>
#include <utility>

#include "sagebrush/graph/build.hpp"
#include "sagebrush/import/edges/edge_spool.hpp"

namespace sagebrush::detail {

/// Passes sorted edges on to the file, less those that are merged.
class GraphOutput {
 public:
  using Key = EdgeSpool::Key;

  /// Among the edges that stay.
  struct Kinds {
    std::size_t loops = 0;
    std::size_t repeats = 0;
  };

  /// `total` is only for the progress, of which this is the second half.
  GraphOutput(WriteAt to, std::size_t nodes, bool merges, std::size_t total, Kinds& kinds,
              Progress progress)
      : writer_(to, graph_header(nodes, 0, false, false)),
        merges_(merges),
        total_(total),
        kinds_(kinds),
        progress_(progress) {}

  /// Moves the edges that stay to the front, and returns their number.
  std::size_t add(std::span<Key> edges) {
    std::size_t kept = edges.size();
    Key last = last_;
    if (merges_) {
      kept = 0;
      for (const Key edge : edges) {
        edges[kept] = edge;
        kept += edge != std::exchange(last, edge) ? 1U : 0U;
      }
      last = last_;
    }
    std::size_t repeats = 0;
    std::size_t loops = 0;
    for (const Key edge : edges.first(kept)) {
      repeats += edge == std::exchange(last, edge) ? 1U : 0U;
      loops += edge == std::rotl(edge, 32) ? 1U : 0U;
    }
    last_ = last;
    kinds_.repeats += repeats;
    kinds_.loops += loops;
    kept_ += kept;
    writer_.add(edges.first(kept));
    seen_ += edges.size();
    if (seen_ >= next_report_) {
      progress_(total_ + seen_, 2 * total_);
      next_report_ = seen_ + edges_per_report;
    }
    return kept;
  }

  /// Whether the edge stays.
  bool add(NodeId source, NodeId destination) {
    Key edge = (Key{destination} << 32U) | source;
    return add(std::span(&edge, 1)) == 1;
  }

  GraphHeader finish() {
    GraphHeader header = writer_.finish();
    header.edges = kept_;
    return header;
  }

 private:
  GraphWriter writer_;
  bool merges_;
  std::size_t total_;
  Kinds& kinds_;
  Progress progress_;
  Key last_ = ~Key{0};
  std::size_t next_report_ = edges_per_report;
  std::size_t seen_ = 0;
  std::size_t kept_ = 0;
};

}  // namespace sagebrush::detail

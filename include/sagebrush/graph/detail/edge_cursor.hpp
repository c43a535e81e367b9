#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/ids.hpp"

namespace sagebrush::detail {

/// Reads runs of an array that is not in memory. While each run starts soon after the last, it
/// reads further and further ahead.
template <class T>
class ReadAhead {
 public:
  static constexpr std::size_t capacity = KiB(32) / sizeof(T);

  /// Visits `[first, end)` of `total` elements. `read(first, count, buffer)` fills the buffer.
  template <class Read, class Visit>
  void for_each(std::size_t first, std::size_t end, std::size_t total, Read read, Visit visit) {
    while (first < end) {
      if (first < first_ || first >= first_ + buffer_.size()) {
        const bool follows = first >= first_ && first - first_ - buffer_.size() <= widest_gap;
        const std::size_t wanted = end - first + (follows ? 2 * buffer_.size() : 0);
        read(first, std::min({capacity, wanted, total - first}), buffer_);
        first_ = first;
      }
      const std::size_t stop = std::min(end, first_ + buffer_.size());
      for (; first < stop; ++first) visit(buffer_[first - first_]);
    }
  }

 private:
  static constexpr std::size_t widest_gap = KiB(4) / sizeof(T);

  std::vector<T> buffer_;
  std::size_t first_ = 0;
};

/// Reads the edges of one node after another. For a graph on the disk, it reads ahead while the
/// nodes rise, so that a node costs no system call of its own. `graph` must outlive it.
///
/// G is Graph, whose header includes this one, and names the result EdgeCursor.
template <class G>
class BasicEdgeCursor {
 public:
  using Edges = decltype(std::declval<const G&>().in_edges(0));

  explicit BasicEdgeCursor(const G& graph) : graph_(graph) {}

  Edges in_edges(NodeId node) {
    const auto& csr = graph_.csr_;
    if (!csr.offsets.empty() || node >= csr.nodes) return graph_.in_edges(node);
    const auto read = [&](std::size_t first, std::size_t count, std::vector<EdgeId>& buffer) {
      buffer.resize(count);
      csr.reader->read_offsets(static_cast<NodeId>(first), buffer);
    };
    EdgeId first = 0;
    EdgeId end = 0;
    offsets_.for_each(node, node + std::size_t{2}, csr.nodes + 1, read,
                      [&](EdgeId at) { first = std::exchange(end, at); });
    if (first > end || end > csr.edges) return graph_.in_edges(node);  // It says what is damaged.
    return {first, end - first};
  }

  /// Calls `visit(source)` for each of the edges.
  template <class Visit>
  void for_each_source(Edges edges, Visit visit) {
    if (graph_.is_in_memory()) {
      std::vector<NodeId> unused;
      for (const NodeId source : graph_.sources(edges, unused)) visit(source);
      return;
    }
    const auto read = [&](std::size_t first, std::size_t count, std::vector<NodeId>& buffer) {
      graph_.sources({first, count}, buffer);
    };
    sources_.for_each(edges.first, edges.first + edges.count, graph_.num_edges(), read, visit);
  }

 private:
  const G& graph_;
  ReadAhead<EdgeId> offsets_;
  ReadAhead<NodeId> sources_;
};

}  // namespace sagebrush::detail

#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/core/detail/huge_pages.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/core/machine.hpp"

namespace sagebrush::detail {

class GraphReader;
class Mapping;

/// A graph's in-edges, with whatever keeps them alive: vectors or a file.
struct Csr {
  std::string origin{};  ///< A path or a description, for messages.
  std::size_t nodes = 0;
  std::size_t edges = 0;
  std::span<const EdgeId> offsets{};    ///< Empty if the file is not mapped.
  std::span<const NodeId> sources{};    ///< Empty if there is a reader.
  const GraphReader* reader = nullptr;  ///< Null if both arrays are in memory.
  const Mapping* map = nullptr;  ///< Of the file, if there is one, even if it is read with pread.
  std::size_t resident_bytes = 0;
  bool count_is_inferred = false;
  std::shared_ptr<const void> owner{};
};

/// The memory that building a Csr takes.
constexpr std::size_t csr_bytes(std::size_t nodes, std::size_t edges) {
  return ((nodes + 2) * sizeof(EdgeId)) + (edges * sizeof(NodeId));
}

inline void check_node_count(const std::string& origin, std::size_t nodes) {
  if (nodes > no_node) fail(origin, ": ", nodes, " nodes; a graph has at most ", no_node);
}

[[noreturn]] inline void fail_no_such_end(const std::string& origin, std::size_t edge, NodeId node,
                                          std::size_t nodes) {
  fail(origin, ": edge ", edge, " names node ", id_text(node), ", but there are ", nodes,
       " nodes; ids count from 0, and every node needs a row of features");
}

inline void check_both_ends(const char* caller, std::span<const NodeId> sources,
                            std::span<const NodeId> destinations) {
  if (sources.size() == destinations.size()) return;
  fail(caller, ": ", sources.size(), " sources, but ", destinations.size(),
       " destinations; give one of each for every edge");
}

using EdgeChunkVisitor =
    FunctionRef<void(std::span<const NodeId> sources, std::span<const NodeId> destinations)>;

/// Goes through an edge list from its start, a chunk at a time, whenever it is called.
using EdgeScan = FunctionRef<void(EdgeChunkVisitor)>;

/// Builds a Csr with a counting sort, in two scans of the edge list and no copy of it.
class CsrBuilder {
 public:
  CsrBuilder(std::string origin, std::optional<std::size_t> num_nodes)
      : origin_(std::move(origin)), num_nodes_(num_nodes) {}

  /// Without a node count, `least_nodes` spares the offsets their growth, which copies them.
  Csr build(EdgeScan scan, std::size_t least_nodes = 0) && {
    auto& [offsets, sources] = *arrays_;
    extend(num_nodes_.value_or(least_nodes));
    scan([&](auto from, auto to) { count(from, to); });
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
    check_memory(offsets.size(), edges_);
    resize_on_huge_pages(sources, edges_);
    scan([&](auto from, auto to) { place(from, to); });
    // Placing moved each offset to its list's end, which is the next list's start.
    offsets.pop_back();
    if (!std::is_sorted(offsets.begin(), offsets.end())) changed();
    offsets.front() = 0;
    // Sorted lists make the graph, and so every sample, independent of the edge list's order.
    for (std::size_t v = 0; v + 1 < offsets.size(); ++v) {
      const auto list = std::span(sources).subspan(offsets[v], offsets[v + 1] - offsets[v]);
      if (!std::is_sorted(list.begin(), list.end())) std::sort(list.begin(), list.end());
    }
    return {.origin = std::move(origin_),
            .nodes = offsets.size() - 1,
            .edges = edges_,
            .offsets = offsets,
            .sources = sources,
            .resident_bytes = csr_bytes(offsets.size() - 1, edges_),
            .count_is_inferred = !num_nodes_,
            .owner = std::move(arrays_)};
  }

 private:
  /// While building, node v's count is at `offsets[v + 2]`, and then its cursor at `v + 1`.
  struct Arrays {
    std::vector<EdgeId> offsets;
    std::vector<NodeId> sources;
  };

  std::size_t nodes() const { return arrays_->offsets.size() - 2; }

  void check_memory(std::size_t nodes, std::size_t edges) const {
    const std::size_t bytes = (nodes * sizeof(EdgeId)) + (edges * sizeof(NodeId));
    if (bytes > usable_memory()) {
      fail(origin_, ": node ids up to ", nodes, " need ", format_bytes(bytes),
           " with their edges, more than this machine has; number the nodes from 0 without gaps");
    }
  }

  void extend(std::size_t nodes) {
    check_node_count(origin_, nodes);
    if (nodes + 2 > arrays_->offsets.capacity()) check_memory(nodes, 0);
    resize_on_huge_pages(arrays_->offsets, nodes + 2);
  }

  void count(std::span<const NodeId> from, std::span<const NodeId> to) {
    for (std::size_t i = 0; i < from.size(); ++i, ++edges_) {
      if (const NodeId largest = std::max(from[i], to[i]); largest >= nodes()) {
        if (num_nodes_ || largest == no_node) fail_no_such_end(origin_, edges_, largest, nodes());
        extend(std::size_t{largest} + 1);
      }
      ++arrays_->offsets[std::size_t{to[i]} + 2];
    }
  }

  void place(std::span<const NodeId> from, std::span<const NodeId> to) {
    for (std::size_t i = 0; i < from.size(); ++i) {
      if (std::max(from[i], to[i]) >= nodes()) changed();
      const EdgeId place = arrays_->offsets[std::size_t{to[i]} + 1]++;
      if (place >= edges_) changed();
      arrays_->sources[place] = from[i];
    }
  }

  [[noreturn]] void changed() const {
    fail(origin_, ": the edges changed while they were read; open it again once it is written");
  }

  std::string origin_;
  std::optional<std::size_t> num_nodes_;
  std::shared_ptr<Arrays> arrays_ = std::make_shared<Arrays>();
  std::size_t edges_ = 0;
};

}  // namespace sagebrush::detail

#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/ids.hpp"
#include "sagebrush/core/prefetch.hpp"

namespace sagebrush::detail {

/// Gives nodes local ids in the order they first appear. A hash table with linear probing, so its
/// cost follows the batch and not the graph. Reused, it stops allocating.
class NodeIndex {
 public:
  /// Forgets all nodes but `first`, whose local ids are their places. A node that is there twice
  /// takes two places, and is found at the first.
  void reset(std::span<const NodeId> first) {
    nodes_.assign(first.begin(), first.end());
    rebuild(std::max(table_.size(), capacity_for(first.size())));
  }

  /// Every node so far, by local id.
  std::span<const NodeId> nodes() const { return nodes_; }

  /// The local id of `node`, or `no_node`.
  NodeId find(NodeId node) const { return table_[probe(node)].local; }

  /// Replaces each of `ids` by its local id, giving new nodes the next ones.
  void relabel(std::span<NodeId> ids) {
    constexpr std::size_t chunk = 1024;
    constexpr std::size_t lookahead = 16;
    for (std::size_t first = 0; first < ids.size(); first += chunk) {
      const std::size_t end = std::min(first + chunk, ids.size());
      std::size_t count = nodes_.size();
      if (const std::size_t need = capacity_for(count + end - first); need > table_.size()) {
        rebuild(need);
      }
      nodes_.resize(count + end - first);
      for (std::size_t i = first; i < end; ++i) {
        if (i + lookahead < ids.size()) prefetch(&table_[home(ids[i + lookahead])]);
        // Whether a node is new is a coin toss, so this is written without that branch.
        Entry& entry = table_[probe(ids[i])];
        const bool is_new = entry.node == no_node;
        entry = {ids[i], std::min(entry.local, static_cast<NodeId>(count))};
        nodes_[count] = ids[i];
        count += static_cast<std::size_t>(is_new);
        ids[i] = entry.local;
      }
      nodes_.resize(count);
    }
  }

  std::size_t bytes() const {
    return (table_.capacity() * sizeof(Entry)) + (nodes_.capacity() * sizeof(NodeId));
  }

 private:
  struct Entry {
    NodeId node = no_node;
    NodeId local = no_node;
  };

  static std::size_t capacity_for(std::size_t nodes) { return std::bit_ceil((2 * nodes) + 2); }

  /// Fibonacci hashing: the top bits of a product with 2^64 over the golden ratio.
  std::size_t home(NodeId node) const { return (node * 0x9E3779B97F4A7C15U) >> shift_; }

  /// The entry that holds `node`, or the empty one where it would go.
  std::size_t probe(NodeId node) const {
    std::size_t at = home(node);
    while (std::min(table_[at].node ^ node, table_[at].node ^ no_node) != 0) {
      at = (at + 1) & (table_.size() - 1);
    }
    return at;
  }

  void rebuild(std::size_t capacity) {
    table_.assign(capacity, Entry{});
    shift_ = static_cast<unsigned>(64 - std::countr_zero(capacity));
    for (std::size_t i = nodes_.size(); i-- > 0;) {
      if (nodes_[i] != no_node) table_[probe(nodes_[i])] = {nodes_[i], static_cast<NodeId>(i)};
    }
  }

  std::vector<Entry> table_ = std::vector<Entry>(2);
  unsigned shift_ = 63;
  std::vector<NodeId> nodes_;
};

}  // namespace sagebrush::detail

#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/core/detail/huge_pages.hpp"
#include "sagebrush/core/detail/prefetch.hpp"
#include "sagebrush/core/ids.hpp"

namespace sagebrush::detail {

/// Gives nodes local ids in the order they first appear, at a cost that follows their number and
/// not the graph's size. Reused, it stops allocating.
///
/// It is a hash table with linear probing. Once that would be as large as an array with a place
/// for every node of the graph, it is that array instead.
class NodeIndex {
 public:
  /// The hash table has up to four slots for each node, of two words each.
  static constexpr std::size_t table_bytes_per_node = 8 * sizeof(NodeId);
  /// That, and the node's place in a list that has room to grow.
  static constexpr std::size_t bytes_per_node = table_bytes_per_node + (2 * sizeof(NodeId));

  /// Forgets all nodes but `first`, whose local ids are their places. A node that is there twice
  /// takes two places, and is found at the first. Nodes to come must be below `num_nodes`.
  void reset(std::span<const NodeId> first, std::size_t num_nodes = no_node) {
    nodes_.assign(first.begin(), first.end());
    num_nodes_ = num_nodes;
    rebuild(std::max(slots_, slots_for(first.size())));
  }

  /// Makes the next reset() start with a small table. The memory is kept.
  void forget_size() { slots_ = 2; }

  /// Every node so far, by local id.
  std::span<const NodeId> nodes() const { return nodes_; }

  /// The local id of `node`, or `no_node`.
  NodeId find(NodeId node) const {
    if (is_direct()) return node < num_nodes_ ? table_[node] : no_node;
    return table_[probe(node) + 1];
  }

  /// Replaces each of `ids` by its local id, giving new nodes the next ones.
  [[gnu::noinline]] void relabel(std::span<NodeId> ids) {
    constexpr std::size_t chunk = 2048;
    for (std::size_t first = 0; first < ids.size(); first += chunk) {
      const std::size_t count = std::min(chunk, ids.size() - first);
      const std::size_t known = nodes_.size();
      if (const std::size_t need = slots_for(known + count); need > slots_ && !is_direct())
        rebuild(need);
      nodes_.resize(known + count);
      nodes_.resize(is_direct() ? relabel_directly(ids.subspan(first), count, known)
                                : relabel_by_hash(ids.subspan(first), count, known));
    }
  }

  std::size_t bytes() const { return (table_.capacity() + nodes_.capacity()) * sizeof(NodeId); }

 private:
  static constexpr std::size_t lookahead = 24;

  static std::size_t slots_for(std::size_t nodes) { return std::bit_ceil((2 * nodes) + 2); }

  bool is_direct() const { return num_nodes_ <= 2 * slots_; }

  // Each takes the first `count` of `ids`, and returns the number of nodes. Whether a node is new
  // is a coin toss, so they are written without that branch.

  std::size_t relabel_directly(std::span<NodeId> ids, std::size_t count, std::size_t known) {
    NodeId* const table = table_.data();
    NodeId* const nodes = nodes_.data();
    for (std::size_t i = 0; i < count; ++i) {
      if (i + lookahead < ids.size()) prefetch(table + ids[i + lookahead]);
      const NodeId node = ids[i];
      const NodeId local = table[node];
      table[node] = ids[i] = std::min(local, static_cast<NodeId>(known));
      nodes[known] = node;
      known += static_cast<std::size_t>(local == no_node);
    }
    return known;
  }

  std::size_t relabel_by_hash(std::span<NodeId> ids, std::size_t count, std::size_t known) {
    NodeId* const table = table_.data();
    NodeId* const nodes = nodes_.data();
    for (std::size_t i = 0; i < count; ++i) {
      if (i + lookahead < ids.size()) prefetch(table + home(ids[i + lookahead]));
      const NodeId node = ids[i];
      NodeId* const slot = table + probe(node);
      const NodeId local = slot[1];
      slot[0] = nodes[known] = node;
      slot[1] = ids[i] = std::min(local, static_cast<NodeId>(known));
      known += static_cast<std::size_t>(local == no_node);
    }
    return known;
  }

  /// Fibonacci hashing: the top bits of a product with 2^64 over the golden ratio.
  std::size_t home(NodeId node) const { return 2 * ((node * 0x9E3779B97F4A7C15U) >> shift_); }

  /// The slot that holds `node`, or the empty one where it would go.
  std::size_t probe(NodeId node) const {
    std::size_t at = home(node);
    while (std::min(table_[at] ^ node, table_[at] ^ no_node) != 0)
      at = (at + 2) & ((2 * slots_) - 1);
    return at;
  }

  [[gnu::noinline]] void rebuild(std::size_t slots) {
    slots_ = slots;
    shift_ = 64 - static_cast<std::size_t>(std::countr_zero(slots));
    table_.clear();
    resize_on_huge_pages(table_, std::min(num_nodes_, 2 * slots), no_node);
    for (std::size_t i = nodes_.size(); i-- > 0;) {
      const NodeId node = nodes_[i];
      if (node >= num_nodes_) continue;  // A seed past the last node that has an edge.
      const std::size_t at = is_direct() ? node : probe(node) + 1;
      if (!is_direct()) table_[at - 1] = node;
      table_[at] = static_cast<NodeId>(i);
    }
  }

  // Each node's local id; or slots of two words, a node and its local id.
  std::vector<NodeId> table_ = std::vector<NodeId>(4, no_node);
  std::size_t slots_ = 2;
  std::size_t shift_ = 63;
  std::size_t num_nodes_ = no_node;
  std::vector<NodeId> nodes_;
};

}  // namespace sagebrush::detail

#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "sagebrush/core/detail/prefetch.hpp"
#include "sagebrush/core/ids.hpp"

namespace sagebrush::detail {

/// A hash table from nodes to numbers, of a fixed capacity. Linear probing, at most half full.
class IdMap {
 public:
  static constexpr std::uint32_t none = ~std::uint32_t{0};
  static constexpr std::size_t bytes_per_item = 16;

  explicit IdMap(std::size_t capacity) : table_((2 * capacity) + 1) {}

  void prefetch(NodeId id) const { detail::prefetch(&table_[home(id)]); }
  std::uint32_t find(NodeId id) const { return table_[probe(id)].value; }
  void set(NodeId id, std::uint32_t value) { table_[probe(id)] = {id, value}; }
  void clear() { std::fill(table_.begin(), table_.end(), Entry{}); }

  void erase(NodeId id) {
    // Later entries of the run move back into the hole, unless that would put them before home.
    std::size_t hole = probe(id);
    if (table_[hole].id == no_node) return;
    for (std::size_t at = next(hole); table_[at].id != no_node; at = next(at)) {
      const std::size_t start = home(table_[at].id);
      if (hole < at ? start <= hole || start > at : start <= hole && start > at) {
        table_[hole] = table_[at];
        hole = at;
      }
    }
    table_[hole] = {};
  }

 private:
  struct Entry {
    NodeId id = no_node;
    std::uint32_t value = none;
  };

  std::size_t home(NodeId id) const {
    const std::uint64_t hash = id * 0x9E3779B97F4A7C15U;
    return static_cast<std::size_t>((static_cast<__uint128_t>(hash) * table_.size()) >> 64U);
  }
  std::size_t next(std::size_t at) const { return at + 1 == table_.size() ? 0 : at + 1; }

  std::size_t probe(NodeId id) const {
    std::size_t at = home(id);
    while (table_[at].id != id && table_[at].id != no_node) at = next(at);
    return at;
  }

  std::vector<Entry> table_;
};

}  // namespace sagebrush::detail

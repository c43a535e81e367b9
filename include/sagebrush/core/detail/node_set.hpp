#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/ids.hpp"

namespace sagebrush::detail {

/// Some of the nodes below a bound, as a bit for each.
class NodeSet {
 public:
  explicit NodeSet(std::size_t bound) : words_(words_for(bound)), before_(words_.size()) {}

  static std::size_t bytes_for(std::size_t bound) {
    return words_for(bound) * (sizeof(std::uint64_t) + sizeof(NodeId));
  }

  std::size_t size() const { return size_; }
  bool contains(NodeId node) const { return (words_[node / width] & bit(node)) != 0; }

  void insert(NodeId node) {
    size_ += contains(node) ? 0U : 1U;
    words_[node / width] |= bit(node);
  }

  void clear() {
    std::fill(words_.begin(), words_.end(), 0);
    size_ = 0;
  }

  /// The least member from `node` on. There must be one.
  NodeId first_from(NodeId node) const {
    std::size_t word = node / width;
    std::uint64_t bits = words_[word] & ~(bit(node) - 1);
    while (bits == 0) bits = words_[++word];
    return static_cast<NodeId>((word * width) + static_cast<std::size_t>(std::countr_zero(bits)));
  }

  /// Makes rank() right for the members so far.
  void count_ranks() {
    NodeId total = 0;
    for (std::size_t word = 0; word < words_.size(); ++word) {
      before_[word] = total;
      total += static_cast<NodeId>(std::popcount(words_[word]));
    }
  }

  /// The number of members below `node`.
  NodeId rank(NodeId node) const {
    return before_[node / width] +
           static_cast<NodeId>(std::popcount(words_[node / width] & (bit(node) - 1)));
  }

 private:
  static constexpr std::size_t width = 64;

  static std::size_t words_for(std::size_t bound) { return ceil_div(bound, width); }
  static std::uint64_t bit(NodeId node) { return std::uint64_t{1} << (node % width); }

  std::vector<std::uint64_t> words_;
  std::vector<NodeId> before_;
  std::size_t size_ = 0;
};

}  // namespace sagebrush::detail

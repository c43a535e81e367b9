#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "sagebrush/core/random.hpp"
#include "sagebrush/graph/detail/link_relations.hpp"
#include "sagebrush/graph/links.hpp"

namespace sagebrush::detail {

/// The wrong targets that a user lists for each source, to train on.
class GivenNegatives {
 public:
  /// `known` has the training links of `graph`. Without times, a pair that is among them is left
  /// out, and a pair of one type counts for both of its ends.
  GivenNegatives(const Graph& graph, const Graph& known, std::span<const Link> pairs) {
    for (const Link pair : pairs) {
      if (pair.from == pair.to) continue;
      if (!graph.has_times() && are_linked(known, pair.from, pair.to)) continue;
      pairs_.push_back(pair);
      if (!graph.has_times() && nodes_like(graph, pair.to).has(pair.from))
        pairs_.push_back({pair.to, pair.from});
    }
    if (pairs_.empty() && !pairs.empty()) {
      fail("links: each of the ", pairs.size(), " given negatives is a training link, or pairs a ",
           "node with itself; list pairs that are not linked");
    }
    std::ranges::sort(pairs_, {}, order);
    pairs_.erase(std::unique(pairs_.begin(), pairs_.end()), pairs_.end());
    pairs_.shrink_to_fit();
    for (const Link pair : pairs_) checksum_ += RandomKey().bits(order(pair));
  }

  /// The pairs of `source` with any of `targets`.
  std::span<const Link> of(NodeId source, NodeRange targets) const {
    return {std::ranges::lower_bound(pairs_, order({source, targets.first}), {}, order),
            std::ranges::lower_bound(pairs_, order({source, targets.end}), {}, order)};
  }

  bool empty() const { return pairs_.empty(); }
  /// It does not depend on the order of the list.
  std::uint64_t checksum() const { return checksum_; }
  std::size_t bytes() const { return std::span(pairs_).size_bytes(); }

 private:
  static std::uint64_t order(Link pair) { return (std::uint64_t{pair.from} << 32U) | pair.to; }

  std::vector<Link> pairs_;
  std::uint64_t checksum_ = 0;
};

}  // namespace sagebrush::detail

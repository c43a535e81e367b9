#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "sagebrush/core/random.hpp"
#include "sagebrush/graph/links.hpp"

namespace sagebrush::detail {

/// For each target that has no features, one link at random that a random split leaves to training.
///
/// Nothing could be learnt of a target whose links were all held out. Its untrained embedding would
/// later meet its edges, and could put it first in anybody's top k.
class ReservedLinks {
 public:
  using EachLink = FunctionRef<void(FunctionRef<void(Link)>)>;

  /// `featureless` has a flag for each node type, or one for a graph without types, or none. The
  /// split is to hold out `held_out` of the links. If it would then take over half of those that
  /// are not reserved, it would say little about the graph, so none are reserved.
  ReservedLinks(const Graph& graph, const std::vector<bool>& featureless, EachLink each_link,
                std::size_t held_out, std::uint64_t seed)
      : key_(RandomKey(seed).derive(2)) {
    if (held_out == 0 || std::ranges::count(featureless, true) == 0) return;
    const GraphTypes* const types = graph.types();
    const std::size_t kinds = types != nullptr ? types->node_types().size() : 1;
    if (featureless.size() != kinds) {
      fail("LinkSplit: `featureless` has ", featureless.size(), " flags for ", kinds,
           " node types; give one for each, or none");
    }
    const auto type_of = [&](NodeId node) { return types != nullptr ? types->type_of(node) : 0U; };
    lowest_.assign(graph.num_nodes(), UINT64_MAX);
    each_link([&](Link link) {
      if (!featureless[type_of(link.to)]) return;
      lowest_[link.to] = std::min(lowest_[link.to], ticket(link));
      if (type_of(link.from) == type_of(link.to))  // Either end may then be the target.
        lowest_[link.from] = std::min(lowest_[link.from], ticket(link));
    });
    std::size_t others = 0;
    each_link([&](Link link) { ++(has(link) ? count_ : others); });
    if (others >= 2 * held_out) return;
    lowest_.clear();
    count_ = 0;
  }

  std::size_t count() const { return count_; }

  bool has(Link link) const {
    if (lowest_.empty()) return false;
    const std::uint64_t own = ticket(link);
    return lowest_[link.to] == own || lowest_[link.from] == own;
  }

 private:
  std::uint64_t ticket(Link link) const { return key_.bits(link_key(link.from, link.to)); }

  RandomKey key_;
  std::vector<std::uint64_t> lowest_;  // For each node, the ticket of its reserved link.
  std::size_t count_ = 0;
};

}  // namespace sagebrush::detail

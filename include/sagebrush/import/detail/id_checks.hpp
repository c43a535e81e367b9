#pragma once

// Doubts about the ids that only all the edges can settle.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/import/detail/intake.hpp"

namespace sagebrush::detail {

/// Rows without ids are numbered from 0, and an edge list may count from 1. Only an edge of the
/// first node shows that it does not. With R's row numbers it is the other way round.
class FirstIdCheck {
 public:
  /// `is_open` says whether the edges' format leaves that question open.
  FirstIdCheck(const Intake& intake, bool is_open)
      : intake_(intake),
        is_open_(is_open && intake.nodes.is_counted() && !intake.has_ids && !intake.prepared &&
                 !intake.sources.first_id && !intake.sources.nodes),
        witness_(intake.nodes.first_id() == 0 ? 0 : static_cast<NodeId>(intake.nodes.size() - 1)) {}

  void add(std::span<const NodeId> ends) {
    has_edges_ = has_edges_ || !ends.empty();
    is_open_ = is_open_ && std::ranges::find(ends, witness_) == ends.end();
  }

  void finish() const {
    if (!is_open_ || !has_edges_) return;
    fail(intake_.sources.edges.path, ": no edge names node ", intake_.nodes.id(witness_).shown(),
         ", so its ids may count from 0 or from 1; say which is the first row of ",
         intake_.nodes.origin(), " with --first-id 0 or --first-id 1");
  }

 private:
  const Intake& intake_;
  bool is_open_;
  bool has_edges_ = false;
  NodeId witness_;
};

/// Warns of ids such as `alder` and `ALDER`, which are more often a slip than two nodes.
inline void warn_of_lookalike_ids(Intake& intake) {
  const Nodes& nodes = intake.nodes;
  if (nodes.word_count() < 2) return;
  const auto look = [&](NodeId node) { return appearance_of(nodes.id(node).words); };
  bool any_changes = false;
  for (NodeId node = 0; node < nodes.size() && !any_changes; ++node)
    any_changes = look(node) != nodes.id(node).words;
  if (!any_changes) return;
  // A hash above a node. Sorting these takes the room that sorting the ids has given back.
  std::vector<std::uint64_t> keys;
  keys.reserve(nodes.word_count());
  for (NodeId node = 0; node < nodes.size(); ++node) {
    if (!nodes.id(node).is_number())
      keys.push_back((std::uint64_t{std::hash<std::string>()(look(node))} << 32U) | node);
  }
  std::ranges::sort(keys);
  const auto pair = std::ranges::adjacent_find(keys, [&](std::uint64_t a, std::uint64_t b) {
    return (a ^ b) >> 32U == 0 && look(static_cast<NodeId>(a)) == look(static_cast<NodeId>(b));
  });
  if (pair == keys.end()) return;
  intake.job.warn(nodes.origin(), ": the ids ", nodes.id(static_cast<NodeId>(pair[0])).shown(),
                  " and ", nodes.id(static_cast<NodeId>(pair[1])).shown(),
                  " look alike, but are two nodes");
}

}  // namespace sagebrush::detail

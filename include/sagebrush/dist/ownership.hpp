#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/core/random.hpp"
#include "sagebrush/graph/partition.hpp"
#include "sagebrush/io/detail/checksum.hpp"

namespace sagebrush {

/// Which rank holds each row of a table, and where in its shard. A shard's ids ascend. It is a
/// read-only handle: copies share the arrays, and every call is thread-safe.
class Ownership {
 public:
  struct Place {
    int rank;
    NodeId index;  ///< In that rank's shard.
  };

  /// Each rank has one run of ids. Their lengths differ by at most one.
  static Ownership ranges(std::size_t rows, int ranks) { return Ownership(even(rows, ranks)); }

  /// As even, but each `ranks` neighbouring ids are dealt out from a rank that their hash picks.
  static Ownership hashed(std::size_t rows, int ranks) {
    State state = even(rows, ranks);
    state.hashed = true;
    return Ownership(std::move(state));
  }

  /// Each rank has a run of whole parts, so it is best to have a multiple of `ranks` of them.
  static Ownership parts(const Partition& partition, int ranks) {
    State state = even(partition.num_nodes(), ranks);
    std::vector<std::uint32_t> owners(partition.num_nodes());
    std::transform(partition.assignment().begin(), partition.assignment().end(), owners.begin(),
                   [&](std::size_t part) {
                     return static_cast<std::uint32_t>(part * static_cast<std::size_t>(ranks) /
                                                       partition.num_parts());
                   });
    std::fill(state.starts.begin(), state.starts.end(), 0);
    state.ids.resize(owners.size());
    detail::list_members(owners, state.starts, state.ids);
    state.positions = std::move(owners);
    for (NodeId at = 0; at < state.ids.size(); ++at) state.positions[state.ids[at]] = at;
    return Ownership(std::move(state));
  }

  /// The number of rows.
  std::size_t size() const { return state_->starts.back(); }
  int ranks() const { return static_cast<int>(state_->starts.size() - 1); }

  /// The rows of the ranks before this one, which may be from 0 to ranks().
  std::size_t start(int rank) const { return state_->starts.at(static_cast<std::size_t>(rank)); }
  std::size_t count(int rank) const { return start(rank + 1) - start(rank); }

  /// Throws if there is no such row.
  Place place(NodeId id) const {
    const State& s = *state_;
    if (id >= size()) {
      detail::fail("there is no row ", detail::id_text(id), " among the table's ", size(),
                   "; ids count from 0, and every node needs a row");
    }
    if (s.hashed) {
      const auto all = static_cast<NodeId>(ranks());
      return {static_cast<int>(((id % all) + turn(id / all)) % all), id / all};
    }
    const NodeId position = s.positions.empty() ? id : s.positions[id];
    const auto shard = std::upper_bound(s.starts.begin(), s.starts.end(), position) - 1;
    return {static_cast<int>(shard - s.starts.begin()), position - *shard};
  }

  int owner(NodeId id) const { return place(id).rank; }

  /// The inverse of place(). Unchecked.
  NodeId id(int rank, std::size_t index) const {
    if (state_->hashed) {
      const auto all = static_cast<NodeId>(ranks());
      const auto group = static_cast<NodeId>(index);
      return (group * all) + ((static_cast<NodeId>(rank) + all - turn(group)) % all);
    }
    const std::size_t position = start(rank) + index;
    return state_->ids.empty() ? static_cast<NodeId>(position) : state_->ids[position];
  }

  /// The memory that it holds: 8 bytes a row for parts, and otherwise none to speak of.
  std::size_t resident_bytes() const { return 2 * state_->ids.size() * sizeof(NodeId); }

  /// For ranks to check that they agree. Reads the arrays.
  std::uint64_t fingerprint() const {
    const auto hash = [](std::span<const NodeId> ids) { return detail::fnv1a(std::as_bytes(ids)); };
    return RandomKey(hash(state_->starts)).derive(hash(state_->ids)).bits(state_->hashed ? 1 : 0);
  }

 private:
  struct State {
    std::vector<NodeId> starts{};
    bool hashed = false;
    // For parts: each row's place among all the shards, end to end, and the inverse.
    std::vector<NodeId> positions{};
    std::vector<NodeId> ids{};
  };

  explicit Ownership(State state) : state_(std::make_shared<const State>(std::move(state))) {}

  static State even(std::size_t rows, int ranks) {
    if (ranks < 1 || rows > detail::no_node) {
      detail::fail("Ownership: ", rows, " rows on ", ranks, " ranks; give at least 1 rank, and ",
                   "at most ", detail::no_node, " rows");
    }
    const auto all = static_cast<std::size_t>(ranks);
    State state;
    for (std::size_t rank = 0; rank <= all; ++rank) {
      state.starts.push_back(static_cast<NodeId>((rows / all * rank) + std::min(rank, rows % all)));
    }
    return state;
  }

  /// The rank that gets a group's first id. A last, short group starts at 0, as even() expects.
  NodeId turn(NodeId group) const {
    const auto all = static_cast<std::size_t>(ranks());
    return (group + 1) * all > size() ? 0 : static_cast<NodeId>(RandomKey().below(group, all));
  }

  std::shared_ptr<const State> state_;
};

}  // namespace sagebrush

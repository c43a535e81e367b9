#pragma once

// Takes ids, and a row for each, to the ranks that own them.

#include <cstddef>
#include <numeric>
#include <span>
#include <vector>

#include "sagebrush/core/ids.hpp"
#include "sagebrush/dist/collectives.hpp"
#include "sagebrush/dist/ownership.hpp"

namespace sagebrush::detail {

/// Indices into shards, in one group for each rank.
struct Grouped {
  std::vector<std::size_t> starts{};  ///< Rank r's group is from `starts[r]` to `starts[r + 1]`.
  std::vector<NodeId> indices{};

  /// A rank's share of `values`, which have `width` for each index.
  template <class T>
  std::span<T> share(std::size_t rank, std::span<T> values, std::size_t width = 1) const {
    return values.subspan(starts[rank] * width, (starts[rank + 1] - starts[rank]) * width);
  }

  std::span<const NodeId> of(std::size_t rank) const { return share(rank, std::span(indices)); }
};

/// A list of ids, grouped by owner. Each group keeps the list's order, and its duplicates.
struct Route : Grouped {
  std::vector<std::size_t> origins;  ///< `indices[k]` stands for `ids[origins[k]]`.

  /// Throws if a row does not exist.
  Route(const Ownership& ownership, std::span<const NodeId> ids) : origins(ids.size()) {
    starts.resize(static_cast<std::size_t>(ownership.ranks()) + 1);
    indices.resize(ids.size());
    std::vector<Ownership::Place> places(ids.size());
    for (std::size_t i = 0; i < ids.size(); ++i) {
      places[i] = ownership.place(ids[i]);
      ++starts[static_cast<std::size_t>(places[i].rank)];
    }
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (std::size_t i = ids.size(); i-- > 0;) {
      const std::size_t k = --starts[static_cast<std::size_t>(places[i].rank)];
      indices[k] = places[i].index;
      origins[k] = i;
    }
  }
};

/// Collective. Sends rows that lie in the order of `from`, and receives rows in that of `to`. With
/// a route and its delivery that takes rows to their owners; the other way round, it answers.
inline void move_rows(const Ranks& ranks, const Grouped& from, std::span<const std::byte> out,
                      const Grouped& to, std::span<std::byte> in, std::size_t row_bytes) {
  exchange(
      ranks, [&](std::size_t rank) { return from.share(rank, out, row_bytes); },
      [&](std::size_t rank) { return to.share(rank, in, row_bytes); });
}

/// Collective. What the ranks' routes have for this rank's shard, grouped by sender.
inline Grouped deliver(const Ranks& ranks, const Route& route) {
  std::vector<std::size_t> counts(static_cast<std::size_t>(ranks.size()));
  for (std::size_t rank = 0; rank < counts.size(); ++rank) counts[rank] = route.of(rank).size();
  Grouped delivery{.starts = {0}};
  for (const std::size_t count : all_to_all(ranks, counts)) {
    delivery.starts.push_back(delivery.starts.back() + count);
  }
  delivery.indices.resize(delivery.starts.back());
  move_rows(ranks, route, std::as_bytes(std::span(route.indices)), delivery,
            std::as_writable_bytes(std::span(delivery.indices)), sizeof(NodeId));
  return delivery;
}

}  // namespace sagebrush::detail

#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "sagebrush/core/detail/arena.hpp"
#include "sagebrush/dist/ownership.hpp"

namespace sagebrush::detail {

/// Up to `most` rows of other ranks, ascending: those of the greatest heat above 0. Of two that are
/// as hot, the lower id wins.
inline std::vector<NodeId> hottest_remote(const Ownership& ownership, int rank,
                                          std::span<const float> heat, std::size_t most) {
  std::vector<NodeId> ids;
  if (most == 0) return ids;
  const auto keep_hottest = [&] {
    if (ids.size() <= most) return;
    std::nth_element(
        ids.begin(), ids.begin() + static_cast<std::ptrdiff_t>(most), ids.end(),
        [&](NodeId a, NodeId b) { return heat[a] != heat[b] ? heat[a] > heat[b] : a < b; });
    ids.resize(most);
  };
  for (NodeId id = 0; id < heat.size(); ++id) {
    if (heat[id] > 0 && ownership.owner(id) != rank) ids.push_back(id);
    if (ids.size() / 2 >= most) keep_hottest();
  }
  keep_hottest();
  std::sort(ids.begin(), ids.end());
  return ids;
}

/// Room for copies of a fixed set of rows. Finding one takes no lock, and one read of memory.
class RowMirrors {
 public:
  /// `ids` ascend, and are among `rows`.
  RowMirrors(Budget& budget, std::span<const NodeId> ids, std::size_t rows, std::size_t row_bytes)
      : row_bytes_(row_bytes),
        held_(budget, "the mirrors' tables", ceil_div(rows, group_size) * sizeof(Group)),
        groups_(ceil_div(rows, group_size)),
        arena_(budget, "the mirrors of other ranks' rows", ids.size() * row_bytes),
        data_(arena_.allocate(ids.size() * row_bytes)) {
    for (NodeId slot = 0; slot < ids.size(); ++slot) {
      Group& group = groups_[ids[slot] / group_size];
      if (group.present == 0) group.first_slot = slot;
      group.present |= bit_of(ids[slot]);
    }
  }

  /// Null if the row has no mirror.
  std::byte* find(NodeId id) const {
    const Group& group = groups_[id / group_size];
    if ((group.present & bit_of(id)) == 0) return nullptr;
    const auto before = static_cast<std::size_t>(std::popcount(group.present & (bit_of(id) - 1)));
    return data_ + ((group.first_slot + before) * row_bytes_);
  }

 private:
  static constexpr NodeId group_size = 32;
  struct Group {
    std::uint32_t present = 0;
    NodeId first_slot = 0;
  };

  static std::uint32_t bit_of(NodeId id) { return 1U << (id % group_size); }

  std::size_t row_bytes_;
  Reservation held_;
  std::vector<Group> groups_;
  Arena arena_;
  std::byte* data_;
};

}  // namespace sagebrush::detail

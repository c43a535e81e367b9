#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/store/cache/eviction.hpp"
#include "sagebrush/store/cache/id_map.hpp"

namespace sagebrush::detail {

/// Which row is in which slot of a cache, and which slots are pinned. It holds no rows itself.
class RowSlots {
 public:
  /// With the largest policy's share.
  static constexpr std::size_t bytes_per_slot = IdMap::bytes_per_item + 24;

  explicit RowSlots(std::size_t capacity) : map_(capacity), entries_(capacity) {}

  const IdMap& map() const { return map_; }

  /// Pins a slot for each of `ids`: `slots[i]`, or `no_slot` if every slot is pinned. `missing`
  /// gets the indices whose rows must be read.
  void acquire(Eviction& policy, std::span<const NodeId> ids, std::span<Slot> slots,
               std::vector<std::size_t>& missing) {
    constexpr std::size_t lookahead = 12;
    policy.begin(ids);
    // Hits come first, so that a miss cannot evict a row that this batch needs.
    for (std::size_t i = 0; i < ids.size(); ++i) {
      if (i + lookahead < ids.size()) map_.prefetch(ids[i + lookahead]);
      slots[i] = map_.find(ids[i]);
      if (slots[i] != no_slot) pin(policy, slots[i], i);
    }
    for (std::size_t i = 0; i < ids.size(); ++i) {
      if (slots[i] != no_slot) continue;
      slots[i] = map_.find(ids[i]);
      if (slots[i] != no_slot) {  // It came earlier in this batch.
        pin(policy, slots[i], i);
        continue;
      }
      missing.push_back(i);
      slots[i] = vacate(policy);
      if (slots[i] == no_slot) continue;
      entries_[slots[i]] = {ids[i], 1};
      map_.set(ids[i], slots[i]);
      policy.use(slots[i], Eviction::Was::empty, ids[i], i);
    }
  }

  void release(Eviction& policy, std::span<const Slot> slots) {
    for (const Slot slot : slots) {
      if (slot == no_slot || --entries_[slot].pins != 0) continue;
      policy.idle(slot);
      ++idle_;
    }
  }

  /// Disowns a slot's contents, which a failed read has left undefined.
  void invalidate(Slot slot) { map_.erase(std::exchange(entries_[slot].id, no_node)); }

 private:
  struct Entry {
    NodeId id = no_node;
    std::uint32_t pins = 0;
  };

  void pin(Eviction& policy, Slot slot, std::size_t index) {
    const bool was_idle = entries_[slot].pins++ == 0;
    if (was_idle) --idle_;
    policy.use(slot, was_idle ? Eviction::Was::idle : Eviction::Was::pinned, entries_[slot].id,
               index);
  }

  Slot vacate(Eviction& policy) {
    if (filled_ < entries_.size()) return filled_++;
    if (idle_ == 0) return no_slot;
    --idle_;
    const Slot slot = policy.evict();
    invalidate(slot);
    return slot;
  }

  IdMap map_;
  std::vector<Entry> entries_;
  Slot filled_ = 0;
  std::size_t idle_ = 0;
};

}  // namespace sagebrush::detail

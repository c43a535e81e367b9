#pragma once

// The policies that look back.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "sagebrush/store/cache/eviction.hpp"

namespace sagebrush::detail {

/// Evicts the least recently used row. Rows of the `hot` set go only when there is no other.
class Lru final : public Eviction {
 public:
  Lru(std::size_t slots, std::vector<NodeId> hot)
      : lists_(slots, 2), list_of_(slots), hot_(std::move(hot)) {
    std::sort(hot_.begin(), hot_.end());
  }

  void use(Slot slot, Was was, NodeId id, std::size_t /*index*/) override {
    if (was == Was::idle) lists_.remove(slot);
    if (was == Was::empty)
      list_of_[slot] = std::binary_search(hot_.begin(), hot_.end(), id) ? kept : passing;
  }

  void idle(Slot slot) override { lists_.push_back(list_of_[slot], slot); }

  Slot evict() override {
    return lists_.remove(lists_.front(lists_.front(passing) != no_slot ? passing : kept));
  }

 private:
  static constexpr std::uint8_t passing = 0;
  static constexpr std::uint8_t kept = 1;

  SlotLists lists_;
  std::vector<std::uint8_t> list_of_;
  std::vector<NodeId> hot_;
};

/// SIEVE (Zhang et al., NSDI 2024). Rows stay in the order they came. A hand moves from old to
/// new, spares once each row that was hit, and evicts the first that was not.
class Sieve final : public Eviction {
 public:
  explicit Sieve(std::size_t slots) : queue_(slots, 1), marks_(slots) {}

  void use(Slot slot, Was was, NodeId /*id*/, std::size_t /*index*/) override {
    if (was == Was::empty) queue_.push_back(0, slot);
    marks_[slot] = {.hit = was != Was::empty, .pinned = true};
  }

  void idle(Slot slot) override { marks_[slot].pinned = false; }

  Slot evict() override {
    while (true) {
      const Slot slot = hand_ != no_slot ? hand_ : queue_.front(0);
      hand_ = queue_.after(slot);
      if (!marks_[slot].pinned && !std::exchange(marks_[slot].hit, false))
        return queue_.remove(slot);
    }
  }

 private:
  struct Marks {
    bool hit;
    bool pinned;
  };

  SlotLists queue_;
  std::vector<Marks> marks_;
  Slot hand_ = no_slot;
};

}  // namespace sagebrush::detail

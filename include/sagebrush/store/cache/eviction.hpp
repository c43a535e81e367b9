#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "sagebrush/core/ids.hpp"

namespace sagebrush::detail {

/// A place for one row in a cache.
using Slot = std::uint32_t;
inline constexpr Slot no_slot = ~Slot{0};

/// Decides which row leaves a cache. It sees slots and ids, and never the rows' bytes.
class Eviction {
 public:
  /// What a slot was before a use. It is pinned from then until idle() is called for it.
  enum class Was : std::uint8_t { empty, idle, pinned };

  Eviction() = default;
  Eviction(const Eviction&) = delete;
  Eviction& operator=(const Eviction&) = delete;
  virtual ~Eviction() = default;

  /// A batch arrives. use() then names its rows by their index in `ids`.
  virtual void begin(std::span<const NodeId> /*ids*/) {}
  virtual void use(Slot slot, Was was, NodeId id, std::size_t index) = 0;
  virtual void idle(Slot slot) = 0;

  /// Picks an idle slot, and forgets it. There is one.
  virtual Slot evict() = 0;
};

/// Doubly linked lists through a cache's slots. A slot is in one list at most.
class SlotLists {
 public:
  SlotLists(std::size_t slots, std::size_t lists) : slots_(slots), links_(slots + lists) {
    for (std::size_t list = 0; list < lists; ++list) links_[head(list)] = {head(list), head(list)};
  }

  /// Both give `no_slot` at the list's end.
  Slot front(std::size_t list) const { return after(head(list)); }
  Slot after(Slot slot) const { return links_[slot].next < slots_ ? links_[slot].next : no_slot; }

  void push_back(std::size_t list, Slot slot) {
    const Slot last = links_[head(list)].previous;
    links_[slot] = {last, head(list)};
    links_[last].next = links_[head(list)].previous = slot;
  }

  Slot remove(Slot slot) {
    const Link link = links_[slot];
    links_[link.previous].next = link.next;
    links_[link.next].previous = link.previous;
    return slot;
  }

 private:
  struct Link {
    Slot previous;
    Slot next;
  };

  Slot head(std::size_t list) const { return static_cast<Slot>(slots_ + list); }

  std::size_t slots_;
  std::vector<Link> links_;
};

}  // namespace sagebrush::detail

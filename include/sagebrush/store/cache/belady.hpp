#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/store/cache/eviction.hpp"
#include "sagebrush/store/cache/id_map.hpp"

namespace sagebrush::detail {

/// Evicts the row whose next use is furthest away (Belady, 1966), as far as a window of announced
/// batches shows. Among rows that the window does not show again, the least recently used goes.
///
/// Each use in the window links to the batch of its row's next use. An idle slot waits in the list
/// of that batch, so every step takes constant time.
class Belady final : public Eviction {
 public:
  static constexpr std::size_t most_batches = 1024;

  /// The memory for a window of `uses` uses of `rows` distinct rows.
  static std::size_t window_bytes(std::size_t uses, std::size_t rows) {
    return (uses * sizeof(Use)) + (std::min(uses, rows) * IdMap::bytes_per_item) + KiB(16);
  }

  /// `cached` is the cache's own map from nodes to slots.
  Belady(std::size_t slots, const IdMap& cached, std::size_t uses, std::size_t rows)
      : cached_(cached),
        lists_(slots, most_batches + 1),
        states_(slots),
        window_(std::max<std::size_t>(uses, 1)),
        last_use_(std::min(uses, rows)),
        sizes_(most_batches) {}

  /// Whether one more batch like the last would fit.
  bool has_room() const {
    return batches_ < most_batches && used_ + latest_size_ <= window_.size();
  }

  bool is_too_small() const { return latest_size_ > window_.size(); }

  bool is_next(std::span<const NodeId> ids) const {
    if (batches_ == 0 || sizes_[first_batch_] != ids.size()) return false;
    std::size_t at = first_use_;
    return std::all_of(ids.begin(), ids.end(), [&](NodeId id) {
      return window_[std::exchange(at, place(at + 1))].id == id;
    });
  }

  /// False if it does not fit.
  bool announce(std::span<const NodeId> ids) {
    latest_size_ = ids.size();
    if (!has_room()) return false;
    const List batch = list_at(batches_++);
    sizes_[batch] = static_cast<std::uint32_t>(ids.size());
    for (std::size_t i = 0; i < ids.size(); ++i) {
      if (i + lookahead < ids.size()) {
        last_use_.prefetch(ids[i + lookahead]);
        cached_.prefetch(ids[i + lookahead]);
      }
      if (const std::uint32_t last = last_use_.find(ids[i]); last != IdMap::none) {
        window_[last].next = batch;
      } else if (const Slot slot = cached_.find(ids[i]); slot != IdMap::none) {
        move(slot, batch);
      }
      const std::size_t at = place(first_use_ + used_++);
      window_[at] = {ids[i], never};
      last_use_.set(ids[i], static_cast<std::uint32_t>(at));
    }
    return true;
  }

  void clear() {
    if (batches_ == 0) return;
    for (Slot slot = 0; slot < states_.size(); ++slot) move(slot, never);
    last_use_.clear();
    batches_ = used_ = 0;
  }

  void begin(std::span<const NodeId> ids) override {
    announced_ = is_next(ids);
    if (announced_) {
      current_ = first_use_;
      for (std::size_t i = 0; i < ids.size(); ++i) {
        if (i + lookahead < ids.size()) last_use_.prefetch(ids[i + lookahead]);
        if (window_[place(current_ + i)].next == never) last_use_.erase(ids[i]);
      }
      first_use_ = place(first_use_ + ids.size());
      used_ -= ids.size();
      first_batch_ = list_at(1);
      --batches_;
    }
    searched_ = 0;
  }

  void use(Slot slot, Was was, NodeId /*id*/, std::size_t index) override {
    if (was == Was::idle) lists_.remove(slot);
    states_[slot].idle = false;
    if (announced_) {
      states_[slot].next = window_[place(current_ + index)].next;
    } else if (was == Was::empty) {
      states_[slot].next = never;
    }
  }

  void idle(Slot slot) override {
    states_[slot].idle = true;
    lists_.push_back(states_[slot].next, slot);
  }

  Slot evict() override {
    Slot slot = lists_.front(never);
    while (slot == no_slot) {
      slot = lists_.front(list_at(batches_ + most_batches - 1 - searched_));
      if (slot == no_slot) ++searched_;
    }
    return lists_.remove(slot);
  }

 private:
  /// A batch's number modulo `most_batches`, or `never`.
  using List = std::uint16_t;
  static constexpr List never = most_batches;
  static constexpr std::size_t lookahead = 12;

  struct Use {
    NodeId id;
    List next;
  };

  struct State {
    List next = never;
    bool idle = false;
  };

  List list_at(std::size_t distance) const {
    return static_cast<List>((first_batch_ + distance) % most_batches);
  }
  std::size_t place(std::size_t at) const { return at < window_.size() ? at : at - window_.size(); }

  void move(Slot slot, List list) {
    states_[slot].next = list;
    if (states_[slot].idle) lists_.push_back(list, lists_.remove(slot));
  }

  const IdMap& cached_;
  SlotLists lists_;
  std::vector<State> states_;

  std::vector<Use> window_;  // A ring of the announced batches' rows, in order.
  std::size_t first_use_ = 0;
  std::size_t used_ = 0;
  IdMap last_use_;  // Where in the window each row is last.
  std::vector<std::uint32_t> sizes_;
  List first_batch_ = 0;
  std::size_t batches_ = 0;
  std::size_t latest_size_ = 0;

  // The batch being lent.
  bool announced_ = false;
  std::size_t current_ = 0;
  std::size_t searched_ = 0;  // Lists found empty, from the furthest back.
};

}  // namespace sagebrush::detail

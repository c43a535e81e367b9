#pragma once

#include <condition_variable>
#include <cstddef>
#include <exception>
#include <functional>
#include <mutex>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/threads.hpp"

namespace sagebrush::detail {

/// Prepares items `[first, end)` ahead of one consumer, which takes them in order.
///
/// Item i goes into slot `i % slots`, once the consumer has moved past the item that was there.
/// With no workers, each item is prepared when it is asked for. Destruction waits only for the
/// items that are being prepared at the time.
class Prefetcher {
 public:
  Prefetcher(std::size_t first, std::size_t end, std::size_t slots, std::size_t workers,
             std::function<void(std::size_t item)> prepare)
      : prepare_(std::move(prepare)), end_(end), next_(first), in_use_(first), outcomes_(slots) {
    workers_.start(
        workers, "loader", [this](std::size_t) { work(); },
        [this] {
          const std::lock_guard lock(mutex_);
          next_ = end_;
          slot_freed_.notify_all();
        });
  }

  /// Gives up the slots of earlier items, and blocks until `item` is ready. If preparing it threw,
  /// so does this.
  void advance_to(std::size_t item) {
    if (workers_.size() == 0) {
      prepare_(item);
      return;
    }
    std::unique_lock lock(mutex_);
    in_use_ = item;
    slot_freed_.notify_all();
    const Outcome& outcome = outcomes_[item % outcomes_.size()];
    item_ready_.wait(lock, [&] { return outcome.item == item; });
    if (outcome.error) std::rethrow_exception(outcome.error);
  }

 private:
  struct Outcome {
    std::size_t item = ~std::size_t{0};
    std::exception_ptr error;
  };

  void work() {
    std::unique_lock lock(mutex_);
    while (true) {
      slot_freed_.wait(lock,
                       [this] { return next_ >= end_ || next_ < in_use_ + outcomes_.size(); });
      if (next_ >= end_) return;
      Outcome outcome{next_++, nullptr};
      lock.unlock();
      try {
        prepare_(outcome.item);
      } catch (...) {
        outcome.error = std::current_exception();
      }
      lock.lock();
      std::swap(outcomes_[outcome.item % outcomes_.size()], outcome);
      item_ready_.notify_one();
    }
  }

  std::function<void(std::size_t)> prepare_;
  std::size_t end_;
  std::size_t next_;
  std::size_t in_use_;
  std::vector<Outcome> outcomes_;
  std::mutex mutex_;
  std::condition_variable slot_freed_;
  std::condition_variable item_ready_;
  Threads workers_;
};

}  // namespace sagebrush::detail

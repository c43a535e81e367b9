#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <utility>

#include "sagebrush/core/detail/threads.hpp"
#include "sagebrush/dist/communicator.hpp"

namespace sagebrush::detail {

/// Runs blocking exchanges in order, on a thread of its own. A message moves only while somebody
/// waits for it, so this is what lets one travel under the arithmetic.
///
/// An exchange that throws ends the job, since another rank is waiting for it.
class CommThread {
 public:
  explicit CommThread(Ranks ranks) : ranks_(std::move(ranks)) {
    thread_.start(
        1, "message", [this](std::size_t) { work(); },
        [this] {
          const std::lock_guard lock(mutex_);
          closing_ = true;
          changed_.notify_all();
        });
  }

  const Ranks& ranks() const { return ranks_; }

  void add(std::function<void()> exchange) {
    const std::lock_guard lock(mutex_);
    queue_.push_back(std::move(exchange));
    changed_.notify_all();
  }

  /// Blocks until every queued exchange is done.
  void wait() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return queue_.empty(); });
  }

 private:
  void work() {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [this] { return closing_ || !queue_.empty(); });
      if (closing_) return;
      const std::function<void()>& exchange = queue_.front();  // Adding more does not move it.
      lock.unlock();
      try {
        exchange();
      } catch (const std::exception& error) {
        ranks_.abort(error.what());
      }
      lock.lock();
      queue_.pop_front();
      changed_.notify_all();
    }
  }

  Ranks ranks_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> queue_;
  bool closing_ = false;
  Threads thread_;
};

}  // namespace sagebrush::detail

#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <list>
#include <mutex>

#include "sagebrush/infer/serving/served_model.hpp"
#include "sagebrush/infer/serving/worker.hpp"

namespace sagebrush::detail::serving {

/// Keeps the workers that no request is using. There are as many as have ever run at once.
class WorkerPool {
 public:
  enum class Access : std::uint8_t {
    shared,     ///< Beside any number of other shared turns.
    exclusive,  ///< Once the running turns have ended. Later turns wait for this one.
  };

  /// The right to run, with a worker, until the end of the scope.
  class Turn {
   public:
    Turn(WorkerPool& pool, Access access) : pool_(pool), access_(access) {
      std::unique_lock lock(pool.mutex_);
      pool.changed_.wait(lock, [&] { return !pool.is_claimed_; });
      if (access == Access::exclusive) {
        pool.is_claimed_ = true;
        pool.changed_.wait(lock, [&] { return pool.running_ == 0; });
      }
      ++pool.running_;
      if (!pool.idle_.empty()) own_.splice(own_.begin(), pool.idle_, pool.idle_.begin());
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() {
      const std::lock_guard lock(pool_.mutex_);
      pool_.idle_.splice(pool_.idle_.begin(), own_);  // The next turn finds it in the cache.
      --pool_.running_;
      if (pool_.is_claimed_) pool_.changed_.notify_all();
      if (access_ == Access::exclusive) pool_.is_claimed_ = false;
    }

    Worker& worker(ServedModel& model) {
      return own_.empty() ? own_.emplace_back(model) : own_.front();
    }

    /// Gives back the memory of this turn's worker, and of every worker if the turn is exclusive.
    void free_memory() {
      own_.clear();
      if (access_ == Access::exclusive) pool_.idle_.clear();
    }

   private:
    WorkerPool& pool_;
    Access access_;
    std::list<Worker> own_;  // At most one. Splicing lists allocates nothing.
  };

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Worker> idle_;
  std::size_t running_ = 0;
  bool is_claimed_ = false;  // By an exclusive turn, which is running or waiting to.
};

}  // namespace sagebrush::detail::serving

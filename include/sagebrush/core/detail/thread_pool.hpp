#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/core/detail/threads.hpp"

namespace sagebrush::detail {

/// Runs numbered tasks on a fixed set of threads, of which the caller is one.
///
/// Threads claim tasks one at a time, so a thread that loses its core to the loader delays nobody
/// for long. Results repeat exactly as long as the tasks do not depend on the number of threads.
class ThreadPool {
 public:
  using Body = FunctionRef<void(std::size_t task, std::size_t thread)>;

  explicit ThreadPool(std::size_t threads) : runs_(std::max<std::size_t>(threads, 1)) {
    helpers_.start(
        threads == 0 ? 0 : threads - 1, "compute", [this](std::size_t i) { serve(i + 1); },
        [this] {
          stopping_ = true;
          announce(nullptr);
        });
  }

  std::size_t size() const { return helpers_.size() + 1; }

  /// Calls `body` once for each task, and blocks until all are done. `body` must not throw.
  /// One caller at a time.
  void run(std::size_t tasks, Body body) { run(tasks, body, 1); }

  /// The same, but each thread starts on a run of the tasks of its own, and only then helps the
  /// others. So one kernel after another finds its rows in the cache of the core that wrote them.
  void run_in_shares(std::size_t tasks, Body body) { run(tasks, body, std::min(tasks, size())); }

  /// The same for a body that may throw. Every task still runs, and then the error of the first
  /// that failed, by number, is thrown again.
  void run_fallible(std::size_t tasks, Body body) {
    std::size_t first_failed = tasks;
    std::exception_ptr error;
    run(tasks, [&](std::size_t task, std::size_t thread) {
      try {
        body(task, thread);
      } catch (...) {
        const std::lock_guard lock(mutex_);
        if (task > first_failed) return;
        first_failed = task;
        error = std::current_exception();
      }
    });
    if (error) std::rethrow_exception(error);
  }

 private:
  struct alignas(64) Run {
    std::atomic<std::size_t> next = 0;
    std::size_t end = 0;
  };

  struct TaskSet {
    Body body;
    std::span<Run> runs;

    void drain(std::size_t thread) const {
      for (std::size_t i = 0; i < runs.size(); ++i) {
        Run& run = runs[(thread + i) % runs.size()];
        if (run.next >= run.end) continue;
        for (std::size_t task = run.next++; task < run.end; task = run.next++) body(task, thread);
      }
    }
  };

  void run(std::size_t tasks, Body body, std::size_t runs) {
    if (tasks < 2 || size() == 1) {
      for (std::size_t task = 0; task < tasks; ++task) body(task, 0);
      return;
    }
    for (std::size_t i = 0; i < runs; ++i) {
      runs_[i].next = tasks * i / runs;
      runs_[i].end = tasks * (i + 1) / runs;
    }
    TaskSet task_set{body, std::span(runs_).first(runs)};
    announce(&task_set);
    task_set.drain(0);
    {
      const std::lock_guard lock(mutex_);
      task_set_ = nullptr;
    }
    await(idle_, [this] { return busy_ == 0; });
  }

  /// Kernels follow each other within microseconds, sooner than a sleeper wakes. So poll first,
  /// yielding, which hands the core to the loader if it wants one.
  void await(std::condition_variable& signal, FunctionRef<bool()> ready) {
    for (int poll = 0; poll < 200; ++poll) {
      if (ready()) return;
      std::this_thread::yield();
    }
    std::unique_lock lock(mutex_);
    signal.wait(lock, ready);
  }

  void announce(TaskSet* task_set) {
    {
      const std::lock_guard lock(mutex_);
      task_set_ = task_set;
      ++announcements_;
    }
    work_.notify_all();
  }

  SAGEBRUSH_OUT_OF_LINE void serve(std::size_t thread) {
    for (std::size_t seen = 0;;) {
      await(work_, [&] { return announcements_ != seen; });
      std::unique_lock lock(mutex_);
      if (stopping_) return;
      seen = announcements_;
      const TaskSet* const task_set = task_set_;
      if (task_set == nullptr) continue;
      ++busy_;
      lock.unlock();
      task_set->drain(thread);
      lock.lock();
      if (--busy_ == 0) idle_.notify_one();
    }
  }

  std::vector<Run> runs_;
  std::mutex mutex_;
  std::condition_variable work_;
  std::condition_variable idle_;
  TaskSet* task_set_ = nullptr;
  std::atomic<std::size_t> announcements_ = 0;
  std::atomic<std::size_t> busy_ = 0;
  std::atomic<bool> stopping_ = false;
  Threads helpers_;
};

}  // namespace sagebrush::detail

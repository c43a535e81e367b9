#pragma once

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <condition_variable>
#include <cstddef>
#include <mutex>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/detail/threads.hpp"
#include "sagebrush/core/machine.hpp"
#include "sagebrush/io/detail/read_queue.hpp"

namespace sagebrush::detail {

/// Reads on a pool of threads, each blocked in pread(2). It works wherever files do.
class PreadQueue final : public ReadQueue {
 public:
  PreadQueue(int descriptor, std::size_t depth)
      : descriptor_(descriptor), waiting_(depth), done_(depth) {
    // Each thread's stack takes 8 MiB of what `ulimit -v` allows.
    const std::size_t most_threads = std::clamp<std::size_t>(address_limit() / 16 / MiB(8), 1, 32);
    threads_.start(
        std::min(depth, most_threads), "reader", [this](std::size_t) { serve(); },
        [this] {
          const std::lock_guard lock(mutex_);
          stopping_ = true;
          submitted_.notify_all();
        });
  }

  void submit(const Read& read) override {
    {
      const std::lock_guard lock(mutex_);
      waiting_.push(read);
    }
    submitted_.notify_one();
  }

  Completion wait() override {
    std::unique_lock lock(mutex_);
    while (done_.empty()) completed_.wait(lock);
    return done_.pop();
  }

 private:
  void serve() {
    std::unique_lock lock(mutex_);
    while (!stopping_) {
      if (waiting_.empty()) {
        submitted_.wait(lock);
        continue;
      }
      const Read read = waiting_.pop();
      lock.unlock();
      const ssize_t got = ::pread(descriptor_, read.buffer.data(), read.buffer.size(),
                                  static_cast<off_t>(read.offset));
      const Completion completion{read.tag, got < 0 ? -errno : got};
      lock.lock();
      done_.push(completion);
      completed_.notify_one();
    }
  }

  int descriptor_;
  Ring<Read> waiting_;
  Ring<Completion> done_;
  bool stopping_ = false;
  std::mutex mutex_;
  std::condition_variable submitted_;
  std::condition_variable completed_;
  Threads threads_;
};

}  // namespace sagebrush::detail

#pragma once

// Runs long calls without the GIL, in such a way that Ctrl-C stops them.

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <future>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>

#include "binding.hpp"

namespace binding {

inline constexpr std::chrono::milliseconds poll_period{50};

/// Runs Python's signal handlers, and throws what they raise. It is for code without the GIL.
inline void check_signals() {
  if (!WithoutGil::is_in_force()) return;
  const WithGil gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

/// check_signals() for a tight loop: it waits for the GIL only once in a while.
class SignalPoll {
 public:
  void operator()() {
    if (Clock::now() < next_) return;
    check_signals();
    next_ = Clock::now() + poll_period;
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point next_ = Clock::now() + poll_period;
};

/// For work that the library cannot stop, such as sorting edges. Ctrl-C leaves it to end on its own
/// thread, so it must own its inputs, hold no Python object and change no file.
template <class Work>
auto abandonable(Work work) {
  std::packaged_task<decltype(work())()> task(std::move(work));
  auto result = task.get_future();
  const WithoutGil released;
  std::thread(std::move(task)).detach();
  while (result.wait_for(poll_period) != std::future_status::ready) check_signals();
  return result.get();
}

/// Holds an object that serves one thread at a time, and only in the process that made it. A forked
/// process has none of its threads and must not delete its files, so it neither uses nor ends it.
template <class T>
class Exclusive {
 public:
  Exclusive(const char* name, std::unique_ptr<T> value) : name_(name), value_(std::move(value)) {}
  Exclusive(const Exclusive&) = delete;
  Exclusive& operator=(const Exclusive&) = delete;
  ~Exclusive() {
    if (::getpid() != process_) [[maybe_unused]]
      const T* const kept = value_.release();
  }

  /// Releases the GIL, waits for other threads' calls, and returns `call(object)`.
  template <class Call>
  auto use(Call call) {
    if (::getpid() != process_) {
      throw sb::Error(std::string(name_) + ": it was made before this process was forked; " +
                      "make a new one in each worker");
    }
    if (user_ == std::this_thread::get_id())
      throw sb::Error(std::string(name_) + ": it is in the middle of a call; use it afterwards");
    const WithoutGil released;
    std::unique_lock lock(mutex_, std::defer_lock);
    while (!lock.try_lock_for(poll_period)) check_signals();
    user_ = std::this_thread::get_id();
    const std::unique_ptr<Exclusive, Leave> leave(this);
    return call(*value_);
  }

 private:
  struct Leave {
    void operator()(Exclusive* self) const { self->user_ = std::thread::id(); }
  };

  const char* name_;
  std::unique_ptr<T> value_;
  pid_t process_ = ::getpid();
  std::timed_mutex mutex_;
  std::atomic<std::thread::id> user_;
};

}  // namespace binding

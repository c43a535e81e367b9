#pragma once

#include <cstddef>
#include <functional>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/core/error.hpp"

namespace sagebrush::detail {

/// Threads that are told to stop, and joined, on destruction. Declare it as the last member, so
/// that this happens while the others still live.
class Threads {
 public:
  Threads() = default;
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
  ~Threads() {
    if (stop_) stop_();
    for (std::thread& thread : threads_) thread.join();
  }

  /// Runs `body(i)` on `count` new threads. `stop` must make them all return.
  SAGEBRUSH_OUT_OF_LINE void start(std::size_t count, const char* kind,
                                   const std::function<void(std::size_t)>& body,
                                   std::function<void()> stop) {
    stop_ = std::move(stop);
    try {
      for (std::size_t i = 0; i < count; ++i) threads_.emplace_back(body, i);
    } catch (const std::system_error& error) {
      fail("cannot start ", count, " ", kind, " threads (", error.what(),
           "); ask for fewer, or raise the process's limits");
    }
  }

  std::size_t size() const { return threads_.size(); }

 private:
  std::function<void()> stop_;
  std::vector<std::thread> threads_;
};

}  // namespace sagebrush::detail

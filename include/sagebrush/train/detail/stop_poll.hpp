#pragma once

#include <chrono>
#include <exception>
#include <functional>

namespace sagebrush::detail {

/// Ends an evaluation early, because fit() was asked to stop.
class EvaluationStopped : public std::exception {};

/// Asks a `should_stop` function now and then, and throws EvaluationStopped if it says so.
class StopPoll {
 public:
  StopPoll() = default;
  explicit StopPoll(const std::function<bool()>& should_stop)
      : should_stop_(should_stop ? &should_stop : nullptr) {}

  /// It reads the clock, which is cheap enough for each row.
  void operator()() {
    if (should_stop_ == nullptr || Clock::now() < next_) return;
    if ((*should_stop_)()) throw EvaluationStopped();
    next_ = Clock::now() + period;
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds period{100};

  const std::function<bool()>* should_stop_ = nullptr;
  Clock::time_point next_ = Clock::now() + period;
};

}  // namespace sagebrush::detail

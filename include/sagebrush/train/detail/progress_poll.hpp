#pragma once

#include <chrono>
#include <exception>
#include <functional>

namespace sagebrush::detail {

/// Ends an evaluation early, because fit() was asked to stop.
class EvaluationStopped : public std::exception {};

/// Reports a pass's progress now and then. It then asks `should_stop`, and throws EvaluationStopped
/// if that says so. Either function may be empty, and both must outlive it.
class ProgressPoll {
 public:
  ProgressPoll() = default;
  explicit ProgressPoll(const std::function<void(double)>& on_progress,
                        const std::function<bool()>* should_stop = nullptr)
      : on_progress_(on_progress ? &on_progress : nullptr),
        should_stop_(should_stop != nullptr && *should_stop ? should_stop : nullptr) {}

  /// It reads the clock, which is cheap enough for each row.
  void operator()(double done) {
    if ((on_progress_ == nullptr && should_stop_ == nullptr) || Clock::now() < next_) return;
    if (on_progress_ != nullptr) (*on_progress_)(done);
    if (should_stop_ != nullptr && (*should_stop_)()) throw EvaluationStopped();
    next_ = Clock::now() + period;
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds period{100};

  const std::function<void(double)>* on_progress_ = nullptr;
  const std::function<bool()>* should_stop_ = nullptr;
  Clock::time_point next_ = on_progress_ != nullptr ? Clock::time_point() : Clock::now() + period;
};

}  // namespace sagebrush::detail

#pragma once

#include <chrono>
#include <cstddef>

#include "sagebrush/train/fit_options.hpp"

namespace sagebrush::detail {

inline double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Decides when fit() makes a checkpoint, from its options and from how long the last one took.
class CheckpointTimer {
  using Clock = std::chrono::steady_clock;

 public:
  /// `options` must outlive it. The run starts after `steps`.
  CheckpointTimer(const FitOptions& options, std::size_t steps)
      : options_(options), saved_steps_(steps) {}

  /// Whether the run has moved on since the last checkpoint.
  bool has_unsaved_work() const { return unsaved_; }
  void note_work() { unsaved_ = true; }

  /// Whether `checkpoint_steps` or `checkpoint_seconds` asks for one after this many steps.
  bool is_due(std::size_t steps) const {
    const std::size_t period = options_.checkpoint_steps;
    return options_.on_checkpoint && ((period != 0 && steps / period != saved_steps_ / period) ||
                                      (options_.checkpoint_seconds != 0 &&
                                       seconds_since(saved_) >= options_.checkpoint_seconds));
  }

  /// Whether a checkpoint now keeps within `checkpoint_share`, if `seconds` more will pass after
  /// it.
  bool is_affordable(double seconds) const {
    return unsaved_ &&
           saving_ <= options_.checkpoint_share * (saving_ + seconds_since(saved_) + seconds);
  }

  void note_saved(std::size_t steps, Clock::time_point start) {
    saving_ = seconds_since(start);
    saved_ = Clock::now();
    saved_steps_ = steps;
    unsaved_ = false;
  }

 private:
  const FitOptions& options_;
  Clock::time_point saved_ = Clock::now();
  std::size_t saved_steps_;
  double saving_ = 0;  // The seconds that the last checkpoint took.
  bool unsaved_ = false;
};

}  // namespace sagebrush::detail

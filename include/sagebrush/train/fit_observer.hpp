#pragma once

#include <functional>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/phase.hpp"
#include "sagebrush/core/task.hpp"
#include "sagebrush/train/fit_options.hpp"

namespace sagebrush {

/// The interface through which fit() reports to a Recorder, from the model's thread.
class FitObserver : public detail::PhaseObserver {
 public:
  /// All of these last until stop().
  struct Run {
    const FitOptions& options;
    const Ranks& ranks;
    Task task;
    Budget& budget;
    Budget& device_budget;  ///< `budget` itself if there is no device.
  };

  /// Collective. Throws on every rank, or on none.
  virtual void start(const Run& run) = 0;
  /// Gives a function for the totals so far, which any thread may call until the next is given.
  virtual void count_with(std::function<StorageCounters()> counters) = 0;
  virtual void start_epoch() = 0;
  virtual void end_step(const StepReport& step) = 0;
  virtual void end_epoch(const EpochReport& epoch) = 0;
  /// Collective. Left out if training throws.
  virtual void finish(const FitResult& result) = 0;
  virtual void stop() noexcept = 0;
};

namespace detail {

/// The scope in which an observer, if there is one, watches a run.
class Observation {
 public:
  Observation(FitObserver* observer, const FitObserver::Run& run) : observer_(observer) {
    if (observer_ != nullptr) observer_->start(run);
  }
  Observation(const Observation&) = delete;
  Observation& operator=(const Observation&) = delete;
  ~Observation() {
    if (observer_ != nullptr) observer_->stop();
  }

  void finish(const FitResult& result) const {
    if (observer_ != nullptr) observer_->finish(result);
  }

 private:
  FitObserver* observer_;
};

}  // namespace detail
}  // namespace sagebrush

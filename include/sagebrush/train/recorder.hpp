#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <new>
#include <numeric>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/threads.hpp"
#include "sagebrush/core/machine.hpp"
#include "sagebrush/dist/detail/together.hpp"
#include "sagebrush/report/detail/binned_series.hpp"
#include "sagebrush/report/detail/metrics_file.hpp"
#include "sagebrush/report/detail/page.hpp"
#include "sagebrush/report/detail/trace_file.hpp"
#include "sagebrush/train/fit_observer.hpp"
#include "sagebrush/train/run_metrics.hpp"

namespace sagebrush {

/// A file whose path is empty is not written. Among several ranks, only rank 0's options count.
struct RecorderOptions {
  std::filesystem::path metrics{};             ///< JSON lines.
  std::filesystem::path trace{};               ///< For Perfetto.
  std::filesystem::path report{};              ///< HTML.
  double interval = 1;                         ///< The seconds between snapshots in `metrics`.
  std::string title = "Training";              ///< The report's,
  std::map<std::string, std::string> notes{};  ///< and the settings that it lists.
};

/// Measures a call of fit(), and changes none of its results.
///
///     Recorder recorder({.trace = "trace.json", .report = "run.html"});
///     fit(model, dataset, {.recorder = &recorder});
///
/// fit() refuses a path that cannot be written before its first step. If a write fails later,
/// training goes on, and fit() throws at its end, with its result in metrics().
class Recorder final : public FitObserver {
 public:
  explicit Recorder(RecorderOptions options = {}) : options_(std::move(options)) {
    const bool is_valid = options_.interval >= shortest_period;
    if (!is_valid) {
      detail::fail("Recorder: an interval of ", options_.interval, " seconds; give at least ",
                   shortest_period);
    }
  }

  /// The state of the run, or after it, its last. For a callback, or any other thread. It may wait
  /// for a read from the disk to end.
  Snapshot snapshot() const {
    const std::lock_guard watching(watch_mutex_);
    if (!watched_) return metrics_.last;
    const Run& run = *watched_;
    const StorageCounters storage = counters_ ? counters_() : StorageCounters();  // It may wait.
    Snapshot now{read_clock(), run.budget.pools()};
    now.totals.storage = storage;
    now.totals.memory = use_of(run.budget);
    if (&run.device_budget != &run.budget) {
      now.totals.device_memory = use_of(run.device_budget);
      now.device_pools = run.device_budget.pools();
    }
    now.totals.resident_bytes = detail::read_proc_bytes("/proc/self/status", "VmRSS:").value_or(0);
    now.totals.bytes_sent = bytes_sent(run.ranks) - sent_before_;
    return now;
  }

  /// Of the last call of fit(), once that has returned or thrown.
  const RunMetrics& metrics() const { return metrics_; }

  // The rest is for fit() to call.

  [[gnu::cold]] void start(const Run& run) override {
    bool traces = !options_.trace.empty();
    broadcast(run.ranks, std::span(&traces, 1));
    std::unique_ptr<Log> log;
    detail::together(run.ranks, [&] {
      if (log_) detail::fail("Recorder: it is recording another run; give each its own");
      log = std::make_unique<Log>(options_, run, traces);
    });
    {
      const std::lock_guard watching(watch_mutex_);
      log_ = std::move(log);
      start_ = Clock::now();  // The ranks have just met, so their clocks agree.
      metrics_ = {.task = run.task};
      sent_before_ = bytes_sent(run.ranks);
      watched_ = std::make_unique<Run>(run);
    }
    try {
      detail::together(run.ranks, [&] { start_monitor(); });
    } catch (...) {
      stop_watching();
      log_.reset();
      throw;
    }
  }

  void count_with(std::function<StorageCounters()> counters) override {
    const std::lock_guard watching(watch_mutex_);
    counters_ = std::move(counters);
  }

  void enter(Phase phase, std::size_t batch) override {
    const std::lock_guard lock(mutex_);
    log_->clock.enter(std::this_thread::get_id(), phase, batch, now());
  }

  void leave() noexcept override {
    const std::lock_guard lock(mutex_);
    const detail::report::Span span = log_->clock.leave(std::this_thread::get_id(), now());
    try {
      if (log_->trace) log_->trace->add(span);
    } catch (...) {  // As a write that fails, it is thrown at the end of the run.
      log_->failure = std::current_exception();
    }
  }

  void start_epoch() override {
    log_->epoch_start = read_clock();
    const std::lock_guard lock(mutex_);
    log_->clock.free_idle_tracks();
  }

  void end_step(const StepReport& step) override {
    const std::lock_guard lock(mutex_);
    ++log_->totals.steps;
    log_->totals.nodes += step.nodes;
    log_->totals.edges += step.edges;
    log_->steps.add({step.step, 1, step.loss, step.seconds});
    if (log_->lines) log_->lines->add(step);
    if (log_->trace) log_->trace->add_loss(now(), step.loss);
  }

  void end_epoch(const EpochReport& epoch) override {
    const RankTotals end = read_clock();
    const std::lock_guard lock(mutex_);
    EpochReport kept = epoch;
    if (kept.val) {  // The history has no room for the figures of each class.
      kept.val->classes = std::vector<ClassCounts>();
      kept.val->confusion = std::vector<std::size_t>();
    }
    log_->epochs.add(std::move(kept));
    if (log_->lines) log_->lines->add(epoch, log_->epoch_start, end);
    if (log_->trace) log_->trace->add_epoch(epoch.epoch, log_->epoch_start.seconds, end.seconds);
  }

  [[gnu::cold]] void finish(const FitResult& result) override {
    const Run run = *watched_;
    stop_watching();
    metrics_.ranks = all_gather(run.ranks, metrics_.last.totals);
    metrics_.bottleneck = detail::report::find_bottleneck(metrics_.ranks, run.options, result);
    metrics_.result = result;
    const std::unique_ptr<Log> log = std::move(log_);
    std::exception_ptr failure = log->failure;
    const auto attempt = [&](detail::FunctionRef<void()> write) {  // Each file has its own chance.
      try {
        write();
      } catch (const Error&) {
        if (!failure) failure = std::current_exception();
      }
    };
    attempt([&] {
      if (!log->trace) return;
      log->trace->gather(run.ranks);
      log->trace->commit();
    });
    attempt([&] {
      if (log->lines) log->lines->commit(metrics_);
    });
    attempt([&] {
      if (!log->page) return;
      log->page->write(
          detail::report::Page(metrics_, result, options_.title, options_.notes).html());
      log->page->commit();
    });
    detail::together(run.ranks, [&] {
      if (failure) std::rethrow_exception(failure);
    });
  }

  /// If training has thrown, the lines and the trace so far may show why.
  [[gnu::cold]] void stop() noexcept override {
    if (!log_) return;
    try {
      stop_watching();
      if (log_->lines) log_->lines->commit(metrics_);
      if (log_->trace) log_->trace->commit();
    } catch (...) {  // NOLINT(bugprone-empty-catch): training's own error is on its way
    }
    log_.reset();
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr double shortest_period = 0.01;

  /// All that grows during a run.
  struct Log {
    [[gnu::cold]] Log(const RecorderOptions& options, const Run& run, bool traces) {
      using namespace detail::report;
      if (const int rank = run.ranks.rank(); rank != 0) {
        const BufferedFile::Scratch scratch{run.options.storage.scratch};
        if (traces) trace = std::make_unique<TraceFile>(rank, scratch);
        return;
      }
      if (traces) trace = std::make_unique<TraceFile>(options.trace);
      if (!options.metrics.empty())
        lines = std::make_unique<MetricsFile>(options.metrics, run.task, run.ranks.size());
      if (!options.report.empty()) page = std::make_unique<BufferedFile>(options.report);
    }

    detail::report::PhaseClock clock{std::this_thread::get_id()};
    std::exception_ptr failure;
    RankTotals totals;
    RankTotals epoch_start;
    detail::report::BinnedSeries<StepRange> steps;
    detail::report::BinnedSeries<EpochReport> epochs;
    detail::report::BinnedSeries<Moment> moments;
    std::unique_ptr<detail::report::MetricsFile> lines;
    std::unique_ptr<detail::report::TraceFile> trace;
    std::unique_ptr<detail::report::BufferedFile> page;
    bool is_over = false;
  };

  static MemoryUse use_of(const Budget& budget) {
    const std::size_t used = budget.used();
    return {used, std::max(used, budget.peak()), budget.limit()};
  }

  static std::uint64_t bytes_sent(const Ranks& ranks) {
    const std::vector<std::uint64_t> sent = ranks.bytes_sent();
    return std::accumulate(sent.begin(), sent.end(), std::uint64_t{0});
  }

  double now() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  RankTotals read_clock() const {
    const std::lock_guard lock(mutex_);
    log_->clock.read(now(), log_->totals);
    return log_->totals;
  }

  /// Snapshots have a thread of their own, so that they go on through a long step or evaluation,
  /// and so that the model never waits for a cache's counters.
  void start_monitor() {
    monitor_ = std::make_unique<detail::Threads>();
    monitor_->start(
        1, "recorder", [this](std::size_t) { monitor(); },
        [this] {
          const std::lock_guard lock(mutex_);
          log_->is_over = true;
          over_.notify_all();
        });
  }

  void monitor() try {
    for (double line_due = options_.interval;;) {
      const Snapshot state = snapshot();
      const double seconds = state.totals.seconds;
      std::unique_lock lock(mutex_);
      remember(state);
      if (seconds >= line_due) {
        if (log_->lines) log_->lines->add(state);
        line_due = std::max(line_due + options_.interval, seconds + shortest_period);
      }
      // A short run needs close moments, and a long one would only merge them.
      const double period = std::clamp(seconds / 256, shortest_period, 1.0);
      const std::chrono::duration<double> pause(std::min(period, line_due - seconds));
      if (over_.wait_for(lock, pause, [this] { return log_->is_over; })) return;
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the run is worth more
  }

  void remember(const Snapshot& state) {
    const RankTotals& totals = state.totals;
    Moment moment{totals.seconds, totals.resident_bytes, totals.storage.cache_hits,
                  totals.storage.cache_misses, totals.storage.bytes_read};
    moment.pools.reserve(state.pools.size());
    for (const Pool& pool : state.pools) moment.pools.push_back(pool.used);
    for (const Pool& pool : state.device_pools) moment.device_pools.push_back(pool.used);
    log_->moments.add(std::move(moment));
    if (log_->trace) log_->trace->add(totals);
  }

  [[gnu::cold]] void stop_watching() {
    monitor_.reset();
    Snapshot last = snapshot();
    const std::lock_guard watching(watch_mutex_);
    watched_.reset();
    counters_ = nullptr;
    metrics_.last = std::move(last);
    metrics_.steps = log_->steps.take();
    metrics_.epochs = log_->epochs.take();
    metrics_.moments = log_->moments.take();
  }

  RecorderOptions options_;
  RunMetrics metrics_;
  Clock::time_point start_;

  mutable std::mutex watch_mutex_;  // For the next three. It is taken before `mutex_`.
  std::unique_ptr<const Run> watched_;
  std::function<StorageCounters()> counters_;
  std::uint64_t sent_before_ = 0;

  mutable std::mutex mutex_;  // For what is in the log. Nothing slow but a buffer's write holds it.
  std::unique_ptr<Log> log_;
  std::condition_variable over_;
  std::unique_ptr<detail::Threads> monitor_;
};

}  // namespace sagebrush

#pragma once

// What a Recorder measures. docs/metrics.md defines each figure.

#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/phase.hpp"
#include "sagebrush/core/task.hpp"
#include "sagebrush/train/fit_options.hpp"

namespace sagebrush {

/// The time in each phase. One that runs within another counts only once, for the inner.
struct PhaseSeconds {
  std::array<double, phase_count> values{};

  double operator[](Phase phase) const { return values.at(static_cast<std::size_t>(phase)); }
  double& operator[](Phase phase) { return values.at(static_cast<std::size_t>(phase)); }
  double total() const { return std::accumulate(values.begin(), values.end(), 0.0); }
};

/// In bytes.
struct MemoryUse {
  std::size_t used = 0;
  std::size_t peak = 0;
  std::size_t limit = 0;
};

/// One rank's totals since training began, and its memory at that moment.
struct RankTotals {
  double seconds = 0;
  std::size_t steps = 0;
  double nodes = 0;  ///< These two are of all ranks.
  double edges = 0;
  PhaseSeconds model{};    ///< The thread that called fit(). They add up to `seconds`.
  PhaseSeconds workers{};  ///< The sum over the loader's threads, which run beside it.
  MemoryUse memory{};
  MemoryUse device_memory{};       ///< All 0 without a device.
  std::size_t resident_bytes = 0;  ///< The whole process's, as the kernel counts them.
  StorageCounters storage{};
  std::uint64_t bytes_sent = 0;  ///< Without what goes straight from device to device.
};

struct Snapshot {
  RankTotals totals{};
  std::vector<Pool> pools{};
  std::vector<Pool> device_pools{};
};

/// Consecutive steps, and their means.
struct StepRange {
  std::size_t last_step = 0;
  std::size_t steps = 0;
  double loss = 0;
  double seconds = 0;
};

/// What a snapshot leaves in a run's history.
struct Moment {
  double seconds = 0;
  std::size_t resident_bytes = 0;
  std::size_t cache_hits = 0;
  std::size_t cache_misses = 0;
  std::size_t bytes_read = 0;
  /// The bytes in use of the last snapshot's pools, in order. Later pools are left out.
  std::vector<std::size_t> pools{};
  std::vector<std::size_t> device_pools{};
};

/// What took most of the model's time, outside evaluation.
struct Bottleneck {
  /// `forward` stands for all of the model's arithmetic. If the model waited for batches, it is the
  /// loader's longest phase.
  Phase phase = Phase::other;
  double share = 0;     ///< Of that time, in the mean over the ranks.
  std::string cause{};  ///< For people, as is `cure`.
  std::string cure{};
};

struct RunMetrics {
  Task task = Task::multiclass;
  std::optional<FitResult> result{};  ///< Empty if training threw.
  Snapshot last{};                    ///< This rank's.
  std::vector<RankTotals> ranks{};    ///< Every rank's last totals. Empty without a `result`,
  Bottleneck bottleneck{};            ///< as this is.

  // These keep at most 256 entries each, spread evenly over the run. Steps merge into ranges, an
  // epoch gives way to a later one, and a moment to one with more memory in use.
  std::vector<StepRange> steps{};
  std::vector<EpochReport> epochs{};
  std::vector<Moment> moments{};
};

}  // namespace sagebrush

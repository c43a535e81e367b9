#pragma once

#include <cstddef>
#include <functional>
#include <optional>

#include "sagebrush/sample/pair_sampler.hpp"
#include "sagebrush/store/any_feature_store.hpp"
#include "sagebrush/train/fit_options.hpp"

namespace sagebrush {

struct LinkEpochReport {
  std::size_t epoch = 0;  ///< Counts from 0.
  double loss = 0;        ///< The mean over its steps.
  double seconds = 0;     ///< Without evaluation.
  std::optional<double> val_auc{};
};

/// What has no comment is as in FitOptions.
struct FitLinksOptions {
  PairSamplerOptions pairs{};  ///< The batches, their negatives and their sampler.
  std::size_t epochs = 10;
  AdamOptions optimizer{};
  LrSchedule schedule{};
  std::size_t patience = 0;
  bool keep_best = true;
  std::size_t workers = automatic_workers;
  Transform transform{};
  StorageOptions storage{};
  std::optional<AnyFeatureStore> edge_features{};  ///< By the edge ids of the graph that was split.
  std::function<void(const MemoryPlan&)> on_plan{};
  std::function<void(const StepReport&)> on_step{};
  std::function<void(const LinkEpochReport&)> on_epoch{};
  std::function<bool()> should_stop{};
  bool auto_scale = true;
};

struct FitLinksResult {
  std::size_t steps = 0;
  double step_ms = 0;  ///< Mean wall time, with loading and without evaluation.
  double loss = 0;     ///< The last step's.
  /// At the first epoch with the best validation AUC; with no validation links, at the last.
  std::optional<double> val_auc{};
  std::optional<double> test_auc{};
  std::size_t best_epoch = 0;
  Ending ending = Ending::finished;
  MemoryPlan plan{};            ///< Its batch and part sizes count positive pairs.
  std::size_t split_steps = 0;  ///< Steps whose batch went through the model in parts.
  StorageCounters storage{};
  std::size_t peak_device_bytes = 0;   ///< As in FitResult.
  std::optional<double> device_use{};  ///< As in FitResult.
};

}  // namespace sagebrush

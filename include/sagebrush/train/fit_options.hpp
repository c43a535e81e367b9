#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <variant>
#include <vector>

#include "sagebrush/data/transform.hpp"
#include "sagebrush/nn/optimizers.hpp"
#include "sagebrush/train/storage.hpp"

namespace sagebrush {

struct StepReport {
  std::size_t step = 0;  ///< Steps done, this one included.
  std::size_t total_steps = 0;
  std::size_t epoch = 0;  ///< Counts from 0.
  double loss = 0;
};

struct EpochReport {
  std::size_t epoch = 0;  ///< Counts from 0.
  double loss = 0;        ///< The mean over its steps.
  double seconds = 0;     ///< Without evaluation.
  std::optional<double> val_accuracy{};
};

struct FitOptions {
  std::vector<int> fanouts{10, 10};  ///< For the default sampler, NeighborSampler.
  std::size_t batch_size = 64;
  std::size_t epochs = 10;
  /// If not 0, the steps to take after the warm-up, in place of `epochs`. Evaluation then runs
  /// once, at the end.
  std::size_t steps = 0;
  std::size_t warmup = 0;  ///< First steps that train, but that `step_ms` and `rows` leave out.
  std::variant<AdamOptions, SgdOptions> optimizer{};
  bool evaluate = true;
  std::size_t workers = 2;  ///< The loader's: one can sample while the other waits for the disk.
  Transform transform{};
  StorageOptions storage{};
  std::function<void(const MemoryPlan&)> on_plan{};  ///< Once, before the first step.
  std::function<void(const StepReport&)> on_step{};
  std::function<void(const EpochReport&)> on_epoch{};
};

struct FitResult {
  std::size_t steps = 0;       ///< After the warm-up.
  double step_ms = 0;          ///< Mean wall time, with loading and without evaluation.
  std::vector<double> rows{};  ///< Mean input rows, then mean output rows of each layer.
  double loss = 0;             ///< The last step's.
  /// At the first epoch with the best validation accuracy; with no validation nodes, at the last.
  /// Empty for a split that was not evaluated.
  std::optional<double> val_accuracy{};
  std::optional<double> test_accuracy{};
  std::size_t best_epoch = 0;
  MemoryPlan plan{};
  std::size_t split_steps = 0;  ///< Steps whose batch went through the model in parts.
  StorageCounters storage{};    ///< Of training, with the warm-up.
};

}  // namespace sagebrush

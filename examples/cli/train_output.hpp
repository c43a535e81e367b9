#pragma once

#include <cstddef>
#include <optional>
#include <sagebrush/core/task.hpp>
#include <sagebrush/train/run_metrics.hpp>
#include <string>

namespace cli {

/// What `train` prints: lines for people, or JSON.
struct TrainOutput {
  sagebrush::Task task;
  bool json;
  bool sharded;

  void print_plan(const sagebrush::MemoryPlan& plan) const;
  void print_scaling(const sagebrush::detail::DataRecord& record) const;
  void print_epoch(const sagebrush::EpochReport& report) const;
  /// `remote` counts, over all ranks, the reads of rows in another's shard.
  void print_result(const sagebrush::FitResult& fit, const std::string& kernels,
                    const std::optional<sagebrush::CacheCounters>& remote) const;
  void print_bottleneck(const sagebrush::Bottleneck& bottleneck) const;
};

}  // namespace cli

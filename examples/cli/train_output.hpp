#pragma once

#include <cstddef>
#include <optional>
#include <sagebrush/core/task.hpp>
#include <sagebrush/graph/link_split.hpp>
#include <sagebrush/train/run_metrics.hpp>
#include <string>
#include <vector>

#include "output.hpp"

namespace cli {

using Scored = std::optional<sagebrush::Evaluation>;

/// Adds keys that start with `prefix`. The accuracy is always there, and for links the AUC, perhaps
/// as null. The other figures are there where they apply.
void add_scores(Json& json, const std::string& prefix, sagebrush::Task task, const Scored& scores);

/// MRR, hits, recall and NDCG on one line.
std::string ranking_text(const sagebrush::Ranking& ranking);

/// Targets may be of any size, and so may a loss.
std::string figure_text(double value);

/// The task's usual figure, and the one that picks the best epoch if that is another.
std::string merit_text(const std::string& split, sagebrush::Task task, sagebrush::Metric selected,
                       const Scored& scores);

/// What `train` prints: lines for people, or JSON.
struct TrainOutput {
  sagebrush::Task task;
  bool json;
  bool sharded;
  std::string chosen_flags;
  bool of_graphs = false;
  const sagebrush::LinkSplit* links = nullptr;
  std::size_t links_per_item = 1;

  void print_plan(const sagebrush::MemoryPlan& plan) const;
  void print_scaling(const std::vector<std::string>& scaled) const;
  void print_epoch(const sagebrush::EpochReport& report) const;
  /// `remote` counts, over all ranks, the reads of rows in another's shard.
  void print_result(const sagebrush::FitResult& fit, const std::string& kernels,
                    const std::optional<sagebrush::CacheCounters>& remote) const;
  void print_bottleneck(const sagebrush::Bottleneck& bottleneck) const;
};

}  // namespace cli

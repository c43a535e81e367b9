#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sagebrush/core/ids.hpp"
#include "sagebrush/core/task.hpp"

namespace sagebrush {

/// What a model is to predict for each node. Give `labels` or `targets`, or neither.
///
///     {.labels = {0, 2, -1, 1}, .names = {"cat", "dog", "fox"}}
///     {.targets = {0.5F, 1.5F, NAN, 4}, .task = Task::regression}
struct Supervision {
  std::vector<Label> labels{};   ///< A class number for each node, or -1 where it has none.
  std::vector<float> targets{};  ///< A row for each node, end to end, with NaN for what is missing.

  /// By default, labels are multiclass, rows of 0 and 1 are multi-label, and targets that are
  /// mostly fractions are regression.
  std::optional<Task> task{};
  std::vector<std::string> names{};  ///< One for each class or column of targets, or none.
};

/// The ids of the nodes to train, validate and test on.
struct Splits {
  std::vector<NodeId> train{};
  std::vector<NodeId> val{};
  std::vector<NodeId> test{};
};

}  // namespace sagebrush

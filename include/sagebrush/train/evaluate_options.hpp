#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sagebrush/core/temporal.hpp"
#include "sagebrush/data/transform.hpp"
#include "sagebrush/dist/communicator.hpp"
#include "sagebrush/train/storage.hpp"

namespace sagebrush {

struct EvaluateOptions {
  /// One for each layer, to sample. Empty: every neighbour, for a LayerwiseModel of any depth or
  /// another model of two layers. On a graph with times: those that the model was trained with.
  std::vector<int> fanouts{};
  /// The most nodes at a time; the budget may allow fewer. 0: 256, or 8192 beyond two layers, where
  /// each batch reaches much of the graph whatever its size.
  std::size_t batch_size = 0;
  Transform transform{};
  StorageOptions storage{};
  /// They all make the same call. Each scores some of the nodes, and gets the figures of all.
  Ranks ranks{};
  /// Gets an estimate of the share of the work that is done, up to ten times a second.
  std::function<void(double)> on_progress{};
  /// On a graph with times, every seed sees what is strictly before this. Unset: each item's own.
  std::optional<Time> time{};
  std::optional<Temporal> temporal{};  ///< Unset: the strategy that the model was trained with.
  /// Only for a graph with times: the relations that are not to take `fanouts`. A relation that had
  /// its own in training keeps them unless it is named here.
  std::map<std::string, std::vector<int>> relation_fanouts{};
};

}  // namespace sagebrush

#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>

#include "sagebrush/core/temporal.hpp"
#include "sagebrush/data/transform.hpp"
#include "sagebrush/dist/communicator.hpp"
#include "sagebrush/train/storage.hpp"

namespace sagebrush {

struct InferOptions {
  std::size_t layers = 0;  ///< How many to run. Fewer than all give embeddings. 0: all.
  /// The most nodes at a time, for a layer that gathers its neighbours. The budget may allow fewer.
  std::size_t batch_size = 1024;
  Transform transform{};
  StorageOptions storage{};
  /// They all make the same call. Each runs every layer for some of the nodes, and gets all rows.
  Ranks ranks{};
  /// Gets an estimate of the share of the work that is done, up to ten times a second.
  std::function<void(double)> on_progress{};

  /// On a graph with times, every node sees what is strictly before this. Unset: Graph::time_of(),
  /// or after everything for a model of links.
  std::optional<Time> time{};
  /// In place of `time`: one for each listed node, or for each pair of predict_edges().
  std::span<const Time> times{};
  /// How to sample such a graph, with a fanout for each layer that runs. Unset: as in training.
  std::optional<TemporalSamplerOptions> sampling{};
};

}  // namespace sagebrush

#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "sagebrush/data/transform.hpp"
#include "sagebrush/dist/communicator.hpp"
#include "sagebrush/train/storage.hpp"

namespace sagebrush {

struct EvaluateOptions {
  /// One for each layer, to sample. Empty: every neighbour, for a LayerwiseModel of any depth or
  /// another model of two layers.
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
};

}  // namespace sagebrush

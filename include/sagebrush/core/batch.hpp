#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/block.hpp"
#include "sagebrush/core/dtype.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/core/labels.hpp"
#include "sagebrush/core/layout.hpp"
#include "sagebrush/core/random.hpp"
#include "sagebrush/core/stored_rows.hpp"

namespace sagebrush {

namespace detail {

class BatchSums;

/// Tells whether a counter has moved on since this was made.
class Lifetime {
 public:
  Lifetime() = default;
  explicit Lifetime(std::shared_ptr<const std::size_t> counter)
      : counter_(std::move(counter)), start_(*counter_) {}

  bool watches() const { return counter_ != nullptr; }
  bool ended() const { return watches() && *counter_ != start_; }

 private:
  std::shared_ptr<const std::size_t> counter_;
  std::size_t start_ = 0;
};

}  // namespace detail

/// All that one training step reads. A view, valid until its loader moves to the next batch.
struct Batch {
  std::span<const NodeId> seeds{};  ///< The node, or the graph of a set, of each output row.
  std::span<const NodeId> nodes{};  ///< The node of each input row; the seeds come first.
  std::span<const Block> blocks{};  ///< In the order the layers run: the last ends at the seeds.
  StoredRows features{};            ///< The rows of `nodes`.
  Labels labels{};                  ///< The labels of `seeds`.
  RandomKey key{};                  ///< Random numbers that all of its parts share.
  std::size_t index = 0;            ///< Its place in the epoch.
  bool ends_step = true;            ///< False for a part of a batch, other than its last.
  std::span<const NodeId> step_seeds{};  ///< The seeds of all of its parts.
  std::size_t first_seed = 0;            ///< Where `seeds` start among those.
  RandomKey epoch_key{};                 ///< The one that its sampler got.
  /// Lets a tape refuse the batch once its loader has moved on. Leave it empty in one of your own.
  detail::Lifetime lifetime{};
  /// For the library: set if fit() keeps the batch on a GPU. `nodes` and the blocks are then there
  /// too, padded to their largest size, and this has their true sizes: the seeds, and then the
  /// edges and the rows of each hop.
  std::span<const float> device_counts{};
  const RandomKey* device_key = nullptr;  ///< For the library: with those, the GPU's copy of `key`.
  bool of_graphs = false;                 ///< Whether the seeds are the graphs of a set.
  GraphPiece piece{};  ///< For the library: set if its one seed is a graph that has been cut.
  detail::BatchSums* sums = nullptr;  ///< For the library: what joins it to the other parts.
};

}  // namespace sagebrush

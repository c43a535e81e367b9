#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/core/batch.hpp"
#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/data/detail/typed_split.hpp"
#include "sagebrush/data/schedule.hpp"
#include "sagebrush/sample/sample.hpp"
#include "sagebrush/store/feature_source.hpp"

namespace sagebrush::detail {

/// The memory behind one batch. A loader has a slot for each worker, and one for the model.
struct BatchSlot {
  /// What each input row takes, without a staged or transformed copy of its values.
  static constexpr std::size_t bytes_per_row = Sample::bytes_per_node + RowLease::bytes_per_row;

  /// The most that a slot takes for a sample of this size. The sampler's scratch space, edge
  /// features and copies of rows come on top.
  static constexpr std::size_t bytes_for(std::size_t rows, std::size_t edges) {
    return (rows * bytes_per_row) + (edges * Hop::bytes_per_edge) + KiB(32);
  }

  /// What it takes to list a batch's seeds and their labels, with room to grow.
  static constexpr std::size_t bytes_for_seeds(std::size_t seeds) {
    return saturating_mul(seeds, (sizeof(NodeId) + sizeof(Label)) * 3 / 2);
  }

  /// What it takes to convert one stored row for a transform.
  static constexpr std::size_t bytes_to_convert(std::size_t row_size) {
    return row_size * sizeof(float);
  }

  BatchSlot(Budget& budget, std::size_t place)
      : index(place), held(budget, "the loader's batches") {
    stored.outlasts_device_work = true;
  }

  /// What it holds now.
  std::size_t bytes() const {
    return sample.bytes() + stored.bytes() + transformed.bytes() + edge_rows.bytes() +
           typed.bytes() + capacity_bytes(seeds, labels, row, edges);
  }

  /// The batch's blocks, to be changed. The first call for a batch copies them from the sample.
  std::span<Block> own_blocks() {
    if (batch.blocks.data() != blocks.data()) {
      blocks.assign(batch.blocks.begin(), batch.blocks.end());
      batch.blocks = blocks;
    }
    return blocks;
  }

  std::size_t index;          ///< Its place among the loader's slots.
  std::size_t number = 0;     ///< The place of `part` in the epoch.
  std::vector<NodeId> seeds;  ///< The batch's, if they are not a run of the epoch's.
  Part part;
  Sample sample;
  bool fits = true;  ///< If not, the model's thread makes the part in pieces while workers go on.
  RowLease stored;
  RowLease transformed;
  std::vector<float> row;
  std::vector<NodeId> edges;
  RowLease edge_rows;
  TypedSplit typed;
  std::vector<Block> blocks;
  std::vector<Label> labels;  ///< The whole batch's.
  Batch batch;
  Reservation held;
};

}  // namespace sagebrush::detail

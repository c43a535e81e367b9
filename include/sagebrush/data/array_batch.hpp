#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "sagebrush/core/dtype.hpp"
#include "sagebrush/core/shape.hpp"

namespace sagebrush {

/// Feature rows end to end, each in its stored shape. Copies share the values.
struct RowArray {
  std::shared_ptr<std::byte> data{};  ///< Null if there is no such array.
  DType dtype = DType::float32;
  Extents shape{};  ///< The number of rows, and then the shape of one.
};

/// Edges in PyG's form, with ids that are places in a batch's nodes.
struct EdgeArrays {
  std::vector<std::int64_t> index{};  ///< `[2, edges]`: sources, then ascending destinations.
  /// The graph's weights times the sampler's corrections. Empty if it has neither.
  std::vector<float> weights{};
  RowArray features{};
  std::size_t sources = 0;
  std::size_t destinations = 0;  ///< They are the first sources.
};

/// A batch that owns its arrays, for a model in another library. It outlives its loader.
struct ArrayBatch {
  std::vector<std::int64_t> nodes{};  ///< The node of each row of `features`; the seeds come first.
  std::size_t seeds = 0;
  RowArray features{};

  std::vector<std::int64_t> labels{};  ///< One for each seed, or -1, unless there are targets.
  std::vector<float> targets{};        ///< A row for each seed, if the dataset has targets.
  std::vector<float> loss_weights{};   ///< One for each seed, if the sampler favours some.

  std::vector<EdgeArrays> layers{};  ///< In the order that they run: the last ends at the seeds.

  /// One graph for all layers, as PyG's NeighborLoader gives. A node draws its in-edges again for
  /// each layer; this has only its first draw, the one nearest to the seeds.
  EdgeArrays subgraph{};
  std::vector<std::size_t> hop_nodes{};  ///< The seeds, and then the nodes that each hop adds.
  std::vector<std::size_t> hop_edges{};  ///< The edges of `subgraph` that each hop adds.
};

}  // namespace sagebrush

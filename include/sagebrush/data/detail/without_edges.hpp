#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/data/dataset.hpp"

namespace sagebrush::detail {

/// The dataset on `rest`, which is its graph less the edges `removed`. Those ascend, and take their
/// features with them.
inline Dataset without_edges(const Dataset& dataset, const Graph& rest,
                             std::span<const EdgeId> removed) {
  const std::optional<AnyFeatureStore>& all = dataset.edge_features();
  if (!all)
    return with_edge_rows(dataset.with_graph(rest), {}, dataset.schema().edge_feature_names);
  if (const std::size_t edges = rest.num_edges() + removed.size(); all->size() != edges) {
    fail(all->path(), ": it has ", all->size(), " rows, but the graph that was split has ", edges,
         " edges; give each a row");
  }
  std::vector<NodeId> positions(all->size());
  for (std::size_t edge = 0, gone = 0; edge < all->size(); ++edge) {
    if (gone < removed.size() && removed[gone] == edge) {
      ++gone;
    } else {
      positions[edge - gone] = static_cast<NodeId>(all->position(edge));
    }
  }
  return with_edge_rows(
      dataset.with_graph(rest),
      all->decoded({std::move(positions), {all->scales().begin(), all->scales().end()}}),
      dataset.schema().edge_feature_names);
}

}  // namespace sagebrush::detail

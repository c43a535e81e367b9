#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_set>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/data_record.hpp"
#include "sagebrush/data/detail/row_sample.hpp"
#include "sagebrush/data/names.hpp"
#include "sagebrush/graph/detail/edge_scan.hpp"

namespace sagebrush::detail {

/// One id, for a message.
inline std::string id_for_people(const IdList& ids, NodeId number) {
  std::string found;
  std::size_t at = 0;
  ids.for_each([&](std::string_view id) {
    if (at++ == number) found = printable(id);
  });
  return found;
}

inline std::string id_for_people(const Dataset& dataset, NodeId node) {
  return id_for_people(IdList::of_nodes(dataset), node);
}

/// Throws if a sample of the edge features has a row that is not finite.
inline void check_edge_features(const Dataset& dataset) {
  const std::optional<AnyFeatureStore>& edges = dataset.edge_features();
  if (!edges) return;
  const AnySource rows = *edges;
  for (const std::size_t id : evenly_spaced(edges->size(), 8 * rows_to_sample(rows))) {
    if (all_finite(row_of(rows, id))) continue;
    fail(edges->path(), ": row ", edges->position(id),
         " has a NaN or an infinite value; correct it");
  }
}

/// Throws because a step's loss is NaN or infinite. It names a row at fault, if a sample has one.
[[noreturn, gnu::cold]] inline void refuse_loss(const Dataset& dataset, double loss,
                                                std::size_t step) {
  dataset.check_unchanged();
  check_edge_features(dataset);
  const AnySource& features = dataset.source();
  const std::vector<std::size_t> ids = evenly_spaced(features.size(), 8 * rows_to_sample(features));
  const auto bad = std::find_if(ids.begin(), ids.end(),
                                [&](std::size_t id) { return !all_finite(row_of(features, id)); });
  fail(dataset.name(), ": the loss is ", loss, " at step ", step,
       bad == ids.end()
           ? "; look for NaN or infinite features, or lower the learning rate"
           : text(", and node ", id_for_people(dataset, static_cast<NodeId>(*bad)), " has NaN or ",
                  "infinite features; correct them, or import the dataset with --fill"));
}

/// Throws because a model's output for `node`, or for that graph of a set, is NaN or infinite. It
/// searches the nearest rows that the output was made from, to name the one at fault.
[[noreturn, gnu::cold]] inline void refuse_non_finite(const Dataset& dataset, NodeId node,
                                                      std::size_t hops) {
  dataset.check_unchanged();
  check_edge_features(dataset);
  const std::size_t most = 8 * rows_to_sample(dataset.source());
  std::vector<std::pair<NodeId, std::size_t>> queue = {{node, 0}};
  std::unordered_set<NodeId> seen = {node};
  if (const std::span<const NodeId> offsets = dataset.graph_offsets(); !offsets.empty()) {
    queue.clear();
    for (NodeId own = offsets[node]; own < offsets[node + 1] && queue.size() < most; ++own)
      queue.emplace_back(own, hops);
  }
  std::vector<NodeId> buffer;
  for (std::size_t i = 0; i < queue.size(); ++i) {
    const NodeId at = queue[i].first;
    const std::size_t distance = queue[i].second;
    if (!all_finite(row_of(dataset.source(), at))) {
      fail(dataset.source().name(), ": node ", id_for_people(dataset, at),
           " has a NaN or an infinite feature, which spoils the outputs of the nodes near it; ",
           "correct it, or import the dataset with --fill");
    }
    if (distance == hops) continue;
    for_each_source(dataset.graph(), dataset.graph().in_edges(at), buffer, [&](NodeId source) {
      if (queue.size() < most && seen.insert(source).second)
        queue.emplace_back(source, distance + 1);
    });
  }
  fail(dataset.name(), ": the model's output for ", items_of(dataset).word(), " ",
       id_for_people(IdList::of_items(dataset), node),
       " is NaN or infinite; look for such features of nodes or edges near it, use a wider ",
       "precision, or train with a lower learning rate");
}

}  // namespace sagebrush::detail

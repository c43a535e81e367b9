#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/core/block.hpp"
#include "sagebrush/core/graph_types.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/core/stored_rows.hpp"

namespace sagebrush::detail {

/// One layer's edges, by relation. Rows count within their type, destinations first.
struct TypedBlock {
  std::vector<std::size_t> destinations;  ///< For each node type.
  std::vector<Adjacency> edges;           ///< For each relation.
};

/// A batch, divided by node type and by relation. It is a view, as a Batch is.
struct TypedBatch {
  const GraphTypes* types = nullptr;
  std::vector<std::span<const NodeId>> nodes;  ///< For each type, by their ids in the graph.
  std::vector<StoredRows> features;            ///< The rows of those nodes.
  std::vector<TypedBlock> blocks;
  /// One edge for each seed, from its place when the seeds are listed type by type. Empty if they
  /// are of one type.
  Adjacency seed_order;
};

/// The `features` of such a Batch, which no model that takes one tensor can mistake for its input.
inline constexpr StoredRows no_plain_rows{.layout = {0, 1}, .standardized = true};

/// Finds the types of nodes that come in no order, with no branch to mispredict if types are few.
inline TypeId quick_type_of(const GraphTypes& types, NodeId node) {
  const std::size_t count = types.node_types().size();
  if (count > 8) return types.type_of(node);
  unsigned type = 0;
  for (std::size_t next = 1; next < count; ++next) type += node >= types.first(next) ? 1U : 0U;
  return static_cast<TypeId>(type);
}

/// How many of `nodes` each type has.
inline std::vector<std::size_t> count_by_type(const GraphTypes& types,
                                              std::span<const NodeId> nodes) {
  std::vector<std::size_t> counts(types.node_types().size());
  for (const NodeId node : nodes) ++counts[quick_type_of(types, node)];
  return counts;
}

/// For each node type, the relations that lead to it.
inline std::vector<std::vector<TypeId>> relations_into(const GraphTypes& types) {
  std::vector<std::vector<TypeId>> lists(types.node_types().size());
  TypeId place = 0;
  for (const Relation& relation : types.relations()) lists[relation.to].push_back(place++);
  return lists;
}

}  // namespace sagebrush::detail

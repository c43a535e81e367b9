#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "sagebrush/graph/detail/link_relations.hpp"
#include "sagebrush/train/infer_options.hpp"

namespace sagebrush {

struct TopKOptions {
  std::size_t k = 10;
  /// As "rates" or "user:rates:movie". Empty: the only one that starts from the sources' type.
  std::string relation{};
  /// Whether to rank the targets that a source is already linked to, and the source itself.
  bool keep_known = false;
  InferOptions infer{};  ///< For the embeddings. With a `time`, later links are not known.
};

/// The relation of that name, or with no name the graph's only one that is not a reverse. Empty if
/// the graph has no types.
inline std::optional<Relation> relation_for(const Graph& graph, const std::string& name) {
  if (graph.types() == nullptr) return std::nullopt;
  return graph.types()->relations()[detail::relations_named(graph, name).only({})];
}

}  // namespace sagebrush

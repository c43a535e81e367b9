#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "sagebrush/core/schema.hpp"
#include "sagebrush/data/detail/node_labels.hpp"
#include "sagebrush/data/detail/random_split.hpp"
#include "sagebrush/data/manifest.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/io/detail/input_files.hpp"
#include "sagebrush/store/any_source.hpp"

namespace sagebrush::detail {

/// The folder that a dataset was read from. It is empty for a dataset that was made in memory.
struct DatasetOrigin {
  std::filesystem::path folder{};
  bool is_prepared = false;
  NodeOrder order = NodeOrder::original;
  InputFiles files{};         ///< No output may replace these.
  bool has_own_graph = true;  ///< False once another graph has replaced the folder's.
};

/// Everything that a Dataset holds. Whoever makes one has checked that the parts agree.
struct DatasetParts {
  std::string name;
  Graph graph;
  AnySource source;
  std::optional<AnyFeatureStore> edge_features;
  NodeLabels truth;
  SplitLists splits;
  Schema schema{};  ///< Dataset fills in what the source and the graph say.
  DatasetOrigin origin{};
  std::vector<NodeId> graph_offsets{};  ///< Empty unless it is a set of graphs.
};

}  // namespace sagebrush::detail

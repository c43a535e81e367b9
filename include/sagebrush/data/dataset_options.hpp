#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "sagebrush/core/ids.hpp"
#include "sagebrush/core/task.hpp"
#include "sagebrush/io/detail/scratch_file.hpp"
#include "sagebrush/store/any_feature_store.hpp"
#include "sagebrush/store/any_source.hpp"

namespace sagebrush {

/// For Dataset::open().
struct DatasetOptions {
  /// The whole run's budget; 0 for no limit. The graph gets at most a quarter, or stays on disk.
  std::size_t memory = 0;

  /// Where the graph of a plain folder is built if it does not fit its quarter, and where edge
  /// features from a .pt file are kept.
  std::filesystem::path scratch = detail::default_scratch_folder;

  /// By default, the task that import recorded. Without one, a list of labels is multiclass, a
  /// table of 0 and 1 is multi-label, and numbers that are mostly fractions are regression.
  std::optional<Task> task{};

  /// If false, as for inference, labels and splits are not read, and their files may be absent.
  bool labelled = true;
};

/// The features of one node type, for Dataset::from().
struct TypeFeatures {
  std::string type;
  AnySource rows;                    ///< One for each node of the type, from its first.
  std::vector<std::string> names{};  ///< One for each column, or none.
};

/// For Dataset::from().
struct DatasetExtras {
  std::string name = "the dataset";                ///< What messages and reports call it.
  std::vector<std::string> feature_names{};        ///< One for each column, or none.
  std::optional<AnyFeatureStore> edge_features{};  ///< A row for each edge id; see edge_rows().
  /// Makes it a set of graphs: the first node of each, and then the number of nodes. This is PyG's
  /// `ptr`. The labels and the splits are then those of the graphs.
  std::vector<NodeId> graph_offsets{};
};

}  // namespace sagebrush

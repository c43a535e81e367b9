#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sagebrush/core/dtype.hpp"
#include "sagebrush/core/shape.hpp"
#include "sagebrush/data/manifest.hpp"
#include "sagebrush/graph/partitioners.hpp"

namespace sagebrush {

struct ImportProgress {
  std::string_view stage;  ///< Such as "edges", "graph", "order" or "features".
  std::size_t done = 0;    ///< Of `total`, in this stage.
  std::size_t total = 0;
};

struct ImportOptions {
  /// The most that the process may keep resident; 0 for four fifths of the machine. The program
  /// itself is allowed 8.75 MiB of it.
  std::size_t memory = 0;
  NodeOrder order = NodeOrder::original;

  /// A float type, or int8 with a scale for each channel. By default, the source's.
  std::optional<DType> dtype{};
  bool compress_graph = false;

  /// Where edges are sorted. By default, beside the output.
  std::filesystem::path scratch{};

  /// Whether a dataset that import prepared earlier may be replaced. Nothing else ever is.
  bool overwrite = false;

  /// For the order `parts`: how to cut the graph, or else the file of a saved Partition. With
  /// neither, the source must lie by part already, and keeps its partition.
  std::size_t parts = 0;
  Partitioner partitioner = Partitioner::automatic;
  std::uint64_t seed = 0;  ///< Also for splits that import makes.
  std::filesystem::path partition_file{};

  /// What a NaN, an infinite or an empty feature becomes. By default it is an error.
  std::optional<float> fill{};

  /// The task to record, unless the sources name one. By default, a prepared source keeps its own,
  /// and other labels suggest one.
  std::optional<Task> task{};

  /// If it throws, the import stops and leaves nothing.
  std::function<void(const ImportProgress&)> on_progress{};
};

/// How the edges in a file became the graph's: `listed - unknown - dropped_loops + mirrored -
/// merged` are left.
struct EdgeCounts {
  std::size_t listed = 0;
  std::size_t unknown = 0;  ///< Dropped, because they name a node that has no features.
  std::size_t dropped_loops = 0;
  std::size_t mirrored = 0;  ///< Reverses that were added.
  std::size_t merged = 0;
};

struct ImportedType {
  std::string name{};
  std::size_t nodes = 0;
  Extents row_shape{};
  DType dtype = DType::float32;
  std::size_t feature_bytes = 0;  ///< 0 if it has no features.
};

struct ImportedRelation {
  std::string name{};  ///< Such as "user:rates:movie".
  std::size_t edges = 0;
};

struct ImportSummary {
  std::size_t nodes = 0;
  std::size_t edges = 0;
  Extents row_shape{};
  DType dtype = DType::float32;
  std::size_t feature_bytes = 0;
  std::size_t graph_bytes = 0;
  std::size_t parts = 0;  ///< 0 unless the order is `parts`.
  PartitionQuality quality{};

  /// What import assumed, dropped, merged or made up, and why: a sentence each, with no control
  /// characters but those of the paths. Show them to the user.
  std::vector<std::string> notes{};
  EdgeCounts edge_counts{};

  /// Those of the notes that put a later result in doubt, such as splits that overlap.
  std::vector<std::string> warnings{};

  std::size_t labelled = 0;    ///< Nodes, or the graphs of a set.
  std::size_t outputs = 0;     ///< The number of classes, or of targets for each node.
  std::optional<Task> task{};  ///< Nothing if the labels fit none without being told.

  std::size_t graphs = 0;          ///< 0 unless it is a set of graphs.
  std::size_t smallest_graph = 0;  ///< In nodes.
  std::size_t largest_graph = 0;

  /// Empty unless the graph has types. Each type then has its own `row_shape` and `dtype`.
  std::vector<ImportedType> node_types{};
  std::vector<ImportedRelation> relations{};
};

}  // namespace sagebrush

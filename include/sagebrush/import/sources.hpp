#pragma once

// Names the files that a dataset is imported from. docs/import-rules.md gives their formats.

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sagebrush/core/task.hpp"
#include "sagebrush/import/text_format.hpp"

namespace sagebrush {

/// A file to import. Its contents decide its format.
struct SourceFile {
  std::filesystem::path path{};

  /// Which of the file's arrays, if it has several. For a sparse matrix, its parts' prefix.
  std::string array{};

  /// Which of a table's columns, by name or by number from 1. For edges: the source, the
  /// destination and, if wanted, the weight.
  std::vector<std::string> columns{};

  /// The column of node ids in a table of features or labels, or "none" if its rows go in order.
  std::string id_column{};

  TextFormat text{};

  /// Further parts of the same table, or further arrays of edges. A path may also be a folder of
  /// parts.
  std::vector<std::filesystem::path> more{};

  /// From find_sources(): why it could not choose this file. Import throws it, so replace the file.
  std::string unsettled{};
  /// For features of nodes or edges: a table with the same rows and layout, whose columns become
  /// one-hot features after those of `path`. It may be `path` itself.
  std::filesystem::path categories{};
};

/// How text holds the edges. Only a file's name shows that it is a METIS graph (.graph, .metis or
/// .mgraph) or an adjacency list (.adjlist).
enum class EdgeFormat : std::uint8_t { automatic, list, metis, adjlist, matrix };

enum class FeatureFormat : std::uint8_t {
  automatic,
  table,    ///< A row for each node. A list in a cell is a vector.
  indices,  ///< The same, but a list in a cell names the features that are 1.
  triples,  ///< A row for each value: the node, the feature and the value, which is 1 by default.
};

enum class LabelFormat : std::uint8_t {
  table,
  lists,  ///< A line has an id and then any number of labels.
};

/// Which number comes first in a date such as 01/02/2020. By default the column must show it.
enum class DateOrder : std::uint8_t { automatic, day_first, month_first, year_first };

/// What else is known of each listed edge. With one column and no path, a part is that column of
/// the edges' table.
struct EdgeValues {
  SourceFile times{};   ///< Numbers or dates.
  SourceFile labels{};  ///< Classes or targets.
  SourceFile splits{};  ///< "train", "val" or "test"; or 0, 1 or 2.

  /// Or row numbers from 0, or masks. Without `train`, it has every edge that is not held out.
  SourceFile train{};
  SourceFile val{};
  SourceFile test{};
};

/// The files of one type of node. They mean what those of ImportSources do, with the type's own
/// ids. Only one type may have labels and splits.
struct NodeTypeSources {
  std::string name{};
  SourceFile features{};
  SourceFile labels{};
  SourceFile train{};
  SourceFile val{};
  SourceFile test{};
  SourceFile splits{};
  SourceFile times{};
  std::vector<std::string> categorical{};
  std::optional<std::size_t> nodes{};
};

/// The edges from one type of node to another, such as {"user", "rates", "movie", {"ratings.csv"}}.
struct RelationSources {
  std::string from{};
  std::string name{};
  std::string to{};
  SourceFile edges{};
  EdgeValues values{};
};

/// The files of a dataset. Only the edges, or else the points or the relations, are required.
struct ImportSources {
  SourceFile edges{};
  SourceFile features{};  ///< Without them, every node has the one feature 1.

  /// With columns and no path, these are columns of the features' table.
  SourceFile labels{};
  std::optional<Task> task{};  ///< Whether labels that are numbers are classes or targets.

  /// Node ids, or masks. Without any, the labelled nodes are split at random within each class.
  SourceFile train{};
  SourceFile val{};
  SourceFile test{};
  SourceFile splits{};  ///< Or one table that says "train", "val" or "test" for each node.
  std::array<double, 3> split{0.6, 0.2, 0.2};  ///< The shares of such a split.

  SourceFile edge_weights{};   ///< An array with one for each listed edge.
  SourceFile edge_features{};  ///< A row for each listed edge, or columns of the edges' table.

  /// Says that the ids are the numbers from `first_id` on, and how many there are.
  std::optional<std::size_t> nodes{};

  /// The id of the first row of features that have no ids. By default 0, or the format's own.
  std::optional<std::int64_t> first_id{};

  EdgeFormat edge_format = EdgeFormat::automatic;
  bool reverse = false;           ///< Turn every edge round.
  bool undirected = false;        ///< Add the reverse of every edge, and merge duplicates.
  bool merge_duplicates = false;  ///< Keep one of each set of parallel edges.
  bool drop_self_loops = false;
  bool drop_weights = false;
  bool mixed_ids = false;  ///< Accept a table whose ids are numbers but for a very few.

  /// Drop edges and labels whose ids lie outside the features' rows. Where the features have ids of
  /// their own, that is the default, unless most would go.
  bool drop_unknown = false;

  /// Take the edges one way, as they are listed, even if their file calls them undirected.
  bool directed = false;

  /// Whether the two ends of an edge list number different kinds of node, such as users and items.
  /// They then become two types, named after their columns. By default the header decides.
  std::optional<bool> bipartite{};

  FeatureFormat feature_format = FeatureFormat::automatic;
  std::vector<std::string>
      categorical{};  ///< Columns of the features that become one-hot channels.

  /// Whether images and volumes are stored as [nodes, ..., channels]. Import moves the channels to
  /// the front. By default it stops where the shape suggests that.
  std::optional<bool> channels_last{};

  LabelFormat label_format = LabelFormat::table;
  std::vector<std::string> missing_labels{};  ///< What else means "no label", such as "unknown".

  std::string encoding{};  ///< Of every text file that names none. By default UTF-8.

  /// In place of the edges: the nodes' coordinates, as an array or as columns of a table. By
  /// default those are x, y and z. Without features, this file gives them too.
  SourceFile points{};
  std::size_t knn = 0;  ///< Each point gets an edge from so many nearest others.
  double radius = 0;    ///< Or from all others within this distance.

  /// For a set of graphs: the id of each node's graph, as an array such as PyG's `batch`, a table,
  /// or a column of the features' table. By default that is a column named like `graph_id`.
  SourceFile graphs{};
  SourceFile graph_offsets{};  ///< Or where each graph's nodes start, as in PyG's `ptr`.
  /// Or each graph's number of nodes, as OGB lists them: an array, or a table of one column.
  SourceFile graph_nodes{};
  /// Each graph's number of edges, if the edges come graph by graph and count its nodes from 0.
  SourceFile graph_edges{};

  EdgeValues edge_values{};         ///< With types, a column here is for each relation that has it.
  std::optional<Task> edge_task{};  ///< Whether the edges' labels are classes or targets.

  /// An array, a table, or a column of the features' table. Labelled nodes are then split by time.
  SourceFile node_times{};
  DateOrder date_order = DateOrder::automatic;

  /// For a graph with types, in place of `edges`. `undirected` then adds each one's reverse.
  std::vector<RelationSources> relations{};
  std::vector<NodeTypeSources> node_types{};  ///< Those that have files of their own.

  /// The column of the edges that names each one's relation, or "none". By default it is the middle
  /// one of a header such as `head,relation,tail`.
  std::string relation_column{};
};

/// The files that find_sources() found in a folder or an archive, and how to read them.
struct FoundSources {
  ImportSources sources{};
  std::vector<std::string> notes{};  ///< Which layout was recognised, and what is left out.

  /// Keeps alive a temporary file that `sources` may name, so keep this until the import is done.
  std::shared_ptr<const void> temporary{};
};

}  // namespace sagebrush

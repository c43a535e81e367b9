#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/core/batch.hpp"
#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/core/rows.hpp"
#include "sagebrush/core/schema.hpp"
#include "sagebrush/data/dataset_options.hpp"
#include "sagebrush/data/detail/dataset_parts.hpp"
#include "sagebrush/data/detail/folder_reader.hpp"
#include "sagebrush/data/detail/given_parts.hpp"
#include "sagebrush/data/supervision.hpp"
#include "sagebrush/graph/detail/graph_set.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/graph/partition.hpp"
#include "sagebrush/store/any_source.hpp"
#include "sagebrush/store/memory_store.hpp"
#include "sagebrush/store/no_features.hpp"

namespace sagebrush {

class Dataset;

namespace detail {
/// A copy in which class or target column `i` is `new_of_old[i]` of `outputs`, which have these
/// `names`. A negative entry drops the class, and a column that nothing becomes is all NaN.
inline Dataset with_classes(const Dataset& dataset, std::span<const Label> new_of_old,
                            std::size_t outputs, std::vector<std::string> names);

/// A copy with these edge features, which may have rows beyond the graph's last edge.
inline Dataset with_edge_rows(Dataset dataset, std::optional<AnyFeatureStore> edge_features,
                              std::vector<std::string> names = {});

/// Whether its graph is the one in its folder, so that the folder's files about edges apply.
inline bool has_folder_graph(const Dataset& dataset);
}  // namespace detail

/// A graph with a source of features, labels and splits. Copies share the graph and the features.
///
/// It may be a set of graphs, which lie side by side in graph() as in a PyG Batch. Its labels,
/// targets and splits are then those of the graphs, which are numbered from 0.
class Dataset {
 public:
  /// Opens a folder's features, reads the rest, and checks that the files agree. It writes nothing
  /// there.
  ///
  /// The folder holds `features.npy`, `edge_index.npy`, `labels.npy`, `train_idx.npy` and, if it
  /// has those splits, `val_idx.npy` and `test_idx.npy`. It may have `edge_weight.npy` and
  /// `edge_features.npy`, in the order of its edge list. Or import_dataset() prepared it.
  ///
  /// Any array but the features may be a .pt file. The features may be `features.bin` with its
  /// metadata. Then, without `train_idx`, the labelled nodes are split as from() splits them.
  SAGEBRUSH_OUT_OF_LINE static Dataset open(const std::filesystem::path& folder,
                                            const DatasetOptions& options = {}) {
    return Dataset(detail::FolderReader(folder, options).read());
  }

  /// Makes a dataset of a graph and any FeatureSource, and checks that the parts agree.
  ///
  ///     Dataset::from(graph, MemoryStore(values, {16}), {.labels = labels}, {.train = ids});
  ///
  /// Without any split, the labelled nodes are split 60/20/20 within each class, always in the same
  /// way, or by time if they have times. The source's rows must not change while the dataset is in
  /// use.
  SAGEBRUSH_OUT_OF_LINE static Dataset from(Graph graph, AnySource features,
                                            Supervision supervision = {}, Splits splits = {},
                                            DatasetExtras extras = {}) {
    return Dataset(detail::given_parts(std::move(graph), std::move(features),
                                       std::move(supervision), std::move(splits),
                                       std::move(extras)));
  }

  /// The same for a graph with types, each of which has its own features, or none.
  ///
  ///     Dataset::from(graph, {{"paper", words}, {"figure", images}}, {.labels = labels});
  ///
  /// Labels and splits go by the ids of the whole graph.
  [[gnu::cold]] static Dataset from(const Graph& graph, std::vector<TypeFeatures> features,
                                    Supervision supervision = {}, Splits splits = {},
                                    DatasetExtras extras = {}) {
    return Dataset(detail::given_parts(graph, std::move(features), std::move(supervision),
                                       std::move(splits), std::move(extras)));
  }

  /// The same nodes and features with other edges, and with no labels, splits or partition.
  Dataset with_graph(Graph graph, std::optional<AnyFeatureStore> edge_features = {}) const {
    detail::check_graph_fits(graph, source(), edge_features);
    Dataset copy({name(), std::move(graph), source(), std::move(edge_features),
                  detail::NodeLabels(num_nodes()), detail::SplitLists(), schema_of_rows(),
                  parts_.origin});
    copy.has_partition_ = false;
    copy.parts_.origin.has_own_graph = false;
    return copy;
  }

  /// The same nodes, edges and features as a set of graphs with these offsets, or with none as one
  /// graph. It has no labels or splits.
  Dataset with_graph_offsets(std::vector<NodeId> offsets) const {
    if (!offsets.empty()) {
      refuse_types("it cannot be a set of graphs");
      detail::check_graph_offsets(name(), offsets, num_nodes());
      detail::check_graphs_are_apart(name(), offsets, graph());
    }
    detail::NodeLabels none(offsets.empty() ? num_nodes() : offsets.size() - 1);
    const AnySource rows =
        source().is_blank() && !offsets.empty() ? NoFeatures::ones(num_nodes()) : source();
    Schema rows_schema = schema_of_rows();
    rows_schema.edge_feature_names = schema().edge_feature_names;
    return Dataset({name(), graph(), rows, edge_features(), std::move(none), detail::SplitLists(),
                    std::move(rows_schema), parts_.origin, std::move(offsets)});
  }

  /// What messages call it: its folder, or the name that from() was given.
  const std::string& name() const { return parts_.name; }

  /// Empty unless it was opened from one.
  const std::filesystem::path& folder() const { return parts_.origin.folder; }

  const Graph& graph() const { return parts_.graph; }

  /// The rows of features. A graph that was not told its size may count fewer nodes.
  std::size_t num_nodes() const { return source().size(); }

  /// 0 unless it is a set of graphs.
  std::size_t num_graphs() const { return graph_offsets().empty() ? 0 : labels().size(); }

  /// In a set, graph `g` has the nodes from `graph_offsets()[g]` up to `graph_offsets()[g + 1]`.
  std::span<const NodeId> graph_offsets() const { return parts_.graph_offsets; }

  /// The nodes of these graphs of a set, graph by graph.
  std::vector<NodeId> nodes_of(std::span<const NodeId> graphs) const {
    std::vector<NodeId> nodes;
    detail::list_nodes(graph_offsets(), graphs, nodes);
    return nodes;
  }

  /// Where training and inference read the features.
  const AnySource& source() const { return parts_.source; }

  /// Whether each of the graph's node types has its own features. source() then lends rows of
  /// several shapes, which only a Network with those types can read.
  bool has_types() const { return source().typed() != nullptr; }

  /// The features of one of those types, by the ids within it. NoFeatures if it has none.
  const AnySource& source(TypeId type) const {
    if (type < schema().node_types.size()) return source().typed()->sources()[type];
    detail::fail(name(), ": it has no node type number ", type, " with features of its own");
  }

  /// The features' file. Throws if the source is of another kind.
  const AnyFeatureStore& features() const {
    refuse_types("it has no one file of features");
    if (source().file() != nullptr) return *source().file();
    detail::fail(name(), ": its features are not a plain file store; read them through source()");
  }

  /// False for NoFeatures, and for a folder that was imported without features.
  bool has_features() const { return has_features_; }

  /// Reads the features from another source with the same rows, such as a staged copy.
  void set_features(AnySource features) {
    refuse_types("one source cannot replace their features");
    if (features.typed() != nullptr)
      detail::fail(name(), ": it has no node types, but these features do; use Dataset::from()");
    if (features.size() != num_nodes()) {
      detail::fail(features.name(), ": it has ", features.size(), " rows, but the dataset has ",
                   num_nodes(), " nodes; give each a row");
    }
    parts_.source = std::move(features);
    const Extents shape = schema().shape;
    describe_parts();
    if (schema().shape != shape) parts_.schema.feature_names = {};  // The columns are others.
  }

  /// A row for each edge id, if it has any.
  const std::optional<AnyFeatureStore>& edge_features() const { return parts_.edge_features; }

  /// What the rows and labels mean. If the labels were not read, it has the task and the class
  /// names that import recorded, and `outputs` is the number of those names.
  const Schema& schema() const { return parts_.schema; }

  Task task() const { return parts_.truth.task; }

  /// One for each node; negative where it has none. Unless the task is multiclass, it is 0 for a
  /// node that has any target.
  std::span<const Label> labels() const { return parts_.truth.labels; }

  /// A row for each node, with NaN for what is missing. Empty if the task is multiclass.
  Rows<const float> targets() const {
    const std::vector<float>& values = parts_.truth.targets;
    return {values.data(), values.empty() ? 0 : labels().size(), classes()};
  }

  /// The outputs that a model needs: the number of classes, or of targets in a row.
  std::size_t classes() const { return parts_.truth.classes; }

  /// The nodes of each split. A split that was not given is empty.
  std::span<const NodeId> train() const { return parts_.splits[0]; }
  std::span<const NodeId> val() const { return parts_.splits[1]; }
  std::span<const NodeId> test() const { return parts_.splits[2]; }

  /// Whether import_dataset() wrote the folder.
  bool is_prepared() const { return parts_.origin.is_prepared; }

  /// How the rows lie in their file. Ids are in the user's numbering whatever it is.
  NodeOrder order() const { return parts_.origin.order; }

  /// The partition that the rows lie by, if the order is `parts`. Each call reads its file and
  /// checks it against the edges, so keep the result. resident_bytes() does not count it.
  std::optional<Partition> partition() const {
    if (!has_partition_) return std::nullopt;
    return Partition::open(folder() / detail::partition_name, graph());
  }

  /// Throws if the features, the edge features or the graph's file were written to or cut since
  /// they were opened. It takes a system call for each. Call it before keeping a model or a result.
  void check_unchanged() const {
    source().check_unchanged();
    if (parts_.edge_features) parts_.edge_features->check_unchanged();
    graph().check_file();
  }

  /// The most memory that it can keep resident, but for feature rows that are in a file.
  std::size_t resident_bytes() const {
    const std::size_t ids = (parts_.edge_features ? parts_.edge_features->size() : 0) +
                            train().size() + val().size() + test().size() + graph_offsets().size();
    return graph().resident_bytes() + source().memory().resident + labels().size_bytes() +
           targets().flat().size_bytes() + (ids * sizeof(NodeId)) +
           detail::resident_bytes_of(schema().feature_names) +
           detail::resident_bytes_of(schema().edge_feature_names) +
           detail::resident_bytes_of(schema().class_names);
  }

 private:
  friend Dataset detail::with_classes(const Dataset&, std::span<const Label>, std::size_t,
                                      std::vector<std::string>);
  friend bool detail::has_folder_graph(const Dataset&);
  friend Dataset detail::with_edge_rows(Dataset, std::optional<AnyFeatureStore>,
                                        std::vector<std::string>);

  explicit Dataset(detail::DatasetParts parts)
      : parts_(std::move(parts)), has_partition_(order() == NodeOrder::parts) {
    describe_parts();
  }

  Schema schema_of_rows() const {
    return {.feature_names = schema().feature_names, .node_types = schema().node_types};
  }

  void refuse_types(const char* consequence) const {
    if (has_types())
      detail::fail(name(), ": it has node types, so ", consequence, "; leave that option out");
  }

  /// Moves the types' features to the graph, which may be a new one, and lists their files.
  [[gnu::cold]] void describe_types(std::vector<std::filesystem::path>& paths) {
    const detail::TypedRows& rows = *source().typed();
    if (graph().types() == nullptr ||
        !std::ranges::equal(graph().types()->node_types(), rows.types().node_types()))
      detail::fail(name(), ": the new graph has other node types; give it the dataset's");
    std::vector<AnySource> sources(rows.sources().begin(), rows.sources().end());
    for (const AnySource& own : sources) paths.push_back(own.path());
    parts_.source = detail::TypedRows(graph(), std::move(sources));
    detail::describe_types(*graph().types(), labels(), parts_.schema);
  }

  /// Updates all that follows from the source and the graph.
  void describe_parts() {
    Schema& schema = parts_.schema;
    schema.shape.assign(source().row_shape().begin(), source().row_shape().end());
    schema.dtype = source().dtype();
    schema.edge_weights = !graph().weights().empty();

    const AnyFeatureStore* const file = source().file();
    has_features_ =
        !source().is_blank() && (!is_prepared() || file == nullptr ||
                                 !schema.feature_names.empty() || !detail::is_placeholder(*file));

    std::vector<std::filesystem::path> paths = {source().path()};
    if (parts_.edge_features) paths.push_back(parts_.edge_features->path());
    if (has_types()) describe_types(paths);
    std::erase(paths, std::filesystem::path());
    source_files_ = detail::InputFiles(std::move(paths));
  }

  detail::DatasetParts parts_;
  detail::InputFiles source_files_;  ///< No output may replace these, which may lie anywhere.
  bool has_partition_;
  bool has_features_ = true;
};

namespace detail {

inline Dataset with_edge_rows(Dataset dataset, std::optional<AnyFeatureStore> edge_features,
                              std::vector<std::string> names) {
  dataset.parts_.schema.edge_feature_names = std::move(names);
  dataset.parts_.edge_features = std::move(edge_features);
  dataset.describe_parts();
  return dataset;
}

inline Dataset with_classes(const Dataset& dataset, std::span<const Label> new_of_old,
                            std::size_t outputs, std::vector<std::string> names) {
  Dataset copy = dataset;
  copy.parts_.truth.renumber(new_of_old, outputs);
  copy.parts_.schema.outputs = outputs;
  copy.parts_.schema.class_names = std::move(names);
  return copy;
}

inline bool has_folder_graph(const Dataset& dataset) {
  return !dataset.folder().empty() && dataset.parts_.origin.has_own_graph;
}

inline LabelledItems items_of(const Dataset& dataset) {
  return {dataset.labels().size(), dataset.num_graphs() != 0};
}

/// What a message calls split 0, 1 or 2: its file, or else the dataset and a few words.
inline std::string split_name(const Dataset& dataset, std::size_t split) {
  if (dataset.folder().empty()) return text(dataset.name(), ": ", split_words.at(split));
  return array_path(dataset.folder(), split_stems.at(split)).native();
}

/// A sentence that names the dataset and the splits that share nodes, with no cure. Empty if no
/// node is in two splits.
inline std::string split_overlap(const Dataset& dataset) {
  SplitOverlap overlap(dataset.num_nodes());
  const std::array splits{dataset.train(), dataset.val(), dataset.test()};
  for (std::size_t i = 0; i < splits.size(); ++i) {
    overlap.add(dataset.folder().empty()
                    ? split_words.at(i)
                    : array_path(dataset.folder(), split_stems.at(i)).filename().native(),
                splits.at(i));
  }
  return overlap.found() ? text(dataset.name(), ": ", overlap.description()) : "";
}

}  // namespace detail

}  // namespace sagebrush

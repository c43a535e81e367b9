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
#include "sagebrush/core/layout.hpp"
#include "sagebrush/core/rows.hpp"
#include "sagebrush/core/schema.hpp"
#include "sagebrush/data/dataset_files.hpp"
#include "sagebrush/data/dataset_paths.hpp"
#include "sagebrush/data/edge_data.hpp"
#include "sagebrush/data/manifest.hpp"
#include "sagebrush/data/name_lists.hpp"
#include "sagebrush/data/random_split.hpp"
#include "sagebrush/data/raw_folder.hpp"
#include "sagebrush/data/split_overlap.hpp"
#include "sagebrush/data/supervision.hpp"
#include "sagebrush/graph/build.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/graph/partition.hpp"
#include "sagebrush/io/scratch_file.hpp"
#include "sagebrush/store/any_feature_store.hpp"
#include "sagebrush/store/metadata.hpp"

namespace sagebrush {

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

class Dataset;

namespace detail {
/// A copy in which class or target column `i` is `new_of_old[i]` of `outputs`, which have these
/// `names`. A negative entry drops the class, and a column that nothing becomes is all NaN.
inline Dataset with_classes(const Dataset& dataset, std::span<const Label> new_of_old,
                            std::size_t outputs, std::vector<std::string> names);
}  // namespace detail

/// A graph with features, labels and splits.
///
/// Its folder holds `features.npy`, `edge_index.npy`, `labels.npy`, `train_idx.npy` and, if it has
/// those splits, `val_idx.npy` and `test_idx.npy`. It may have `edge_weight.npy` and
/// `edge_features.npy`, in the order of its edge list. Or it is one that import_dataset() prepared.
///
/// Any array but the features may be a .pt file. The features may be `features.bin` with its
/// metadata. Then, without `train_idx`, the labelled nodes are split 60/20/20 within each class,
/// always in the same way.
class Dataset {
 public:
  /// Opens the features, reads the rest, and checks that the files agree. Writes nothing there.
  static Dataset open(const std::filesystem::path& folder, const DatasetOptions& options = {}) {
    return {folder, options};
  }

  const std::filesystem::path& folder() const { return folder_; }
  const AnyFeatureStore& features() const { return features_; }
  const Graph& graph() const { return graph_; }

  /// What the rows and labels mean. If the labels were not read, it has the task and the class
  /// names that import recorded, and `outputs` is the number of those names.
  const Schema& schema() const { return schema_; }

  /// Reads the features from another store with the same rows, such as a staged copy.
  void set_features(AnyFeatureStore store) {
    if (store.size() != features_.size()) {
      detail::fail(store.path(), ": it has ", store.size(), " rows, but the dataset has ",
                   features_.size(), " nodes; give each a row");
    }
    features_file_ = detail::InputFiles({store.path()});
    features_ = std::move(store);
    describe_rows();
  }

  /// A row for each edge id, if it has any.
  const std::optional<AnyFeatureStore>& edge_features() const { return edge_features_; }

  Task task() const { return truth_.task; }

  /// One for each node; negative where it has none. Unless the task is multiclass, it is 0 for a
  /// node that has any target.
  std::span<const Label> labels() const { return truth_.labels; }

  /// A row for each node, with NaN for what is missing. Empty if the task is multiclass.
  Rows<const float> targets() const {
    return {truth_.targets.data(), truth_.targets.empty() ? 0 : features_.size(), truth_.classes};
  }

  /// The outputs that a model needs: the largest label plus one, or the targets in a row.
  std::size_t classes() const { return truth_.classes; }

  /// The nodes of each split. One whose file is absent is empty.
  std::span<const NodeId> train() const { return splits_[0]; }
  std::span<const NodeId> val() const { return splits_[1]; }
  std::span<const NodeId> test() const { return splits_[2]; }

  /// Whether import_dataset() wrote the folder.
  bool is_prepared() const { return manifest_.has_value(); }

  /// How the rows lie in their file. Ids are in the user's numbering whatever it is.
  NodeOrder order() const { return manifest_ ? manifest_->order : NodeOrder::original; }

  /// The partition that the rows lie by, if the order is `parts`. Each call reads its file and
  /// checks it against the edges, so keep the result. resident_bytes() does not count it.
  std::optional<Partition> partition() const {
    if (order() != NodeOrder::parts) return std::nullopt;
    return Partition::open(folder_ / detail::partition_name, graph_);
  }

  /// Throws if the features, the edge features or the graph's file were written to or cut since
  /// they were opened. It takes a system call for each. Call it before keeping a model or a result.
  void check_unchanged() const {
    features_.check_unchanged();
    if (edge_features_) edge_features_->check_unchanged();
    graph_.check_file();
  }

  /// The most memory that all but the feature rows can keep resident.
  std::size_t resident_bytes() const {
    const RowEncoding& encoding = detail::StoreAccess::encoding(features_);
    const std::size_t ids = (edge_features_ ? edge_features_->size() : 0) + train().size() +
                            val().size() + test().size() + encoding.positions.size();
    return graph_.resident_bytes() + labels().size_bytes() + targets().flat().size_bytes() +
           (ids * sizeof(NodeId)) + (encoding.scales.size() * sizeof(float)) +
           detail::resident_bytes_of(schema_.feature_names) +
           detail::resident_bytes_of(schema_.class_names);
  }

 private:
  friend Dataset detail::with_classes(const Dataset&, std::span<const Label>, std::size_t,
                                      std::vector<std::string>);

  Dataset(const std::filesystem::path& folder, const DatasetOptions& options)
      : folder_(folder),
        manifest_(detail::read_manifest(folder)),
        features_(open_features()),
        truth_(options.labelled ? detail::Supervision(open_array("labels"), features_.size(),
                                                      named_task(options))
                                : detail::Supervision(features_.size())),
        splits_(options.labelled ? read_splits() : detail::Splits()),
        graph_(open_graph(options)),
        edge_features_(detail::open_edge_data(folder, is_prepared(), options.scratch, graph_)) {
    // Import has checked a prepared folder. One from the first release opens whatever it holds.
    if (!manifest_) detail::check_class_numbers(detail::array_path(folder, "labels"), labels());
    describe_rows();
    schema_.task = options.labelled ? task() : named_task(options).value_or(Task::multiclass);
    schema_.outputs = classes();
    if (manifest_) finish_prepared(*manifest_, options.labelled);
  }

  void finish_prepared(const detail::Manifest& manifest, bool labelled) {
    // These were read whole. The features and the graph are not, and only verify_dataset() checks
    // them.
    detail::check_checksums(folder_, manifest,
                            {detail::positions_name, detail::scales_name, detail::edge_weights_name,
                             detail::edge_rows_name});
    if (labelled) {
      detail::check_checksums(folder_, manifest,
                              {"labels.npy", "train_idx.npy", "val_idx.npy", "test_idx.npy"});
    }
    read_feature_names();
    read_class_names(manifest.task, labelled);
  }

  std::optional<Task> named_task(const DatasetOptions& options) const {
    return options.task || !manifest_ ? options.task : manifest_->task;
  }

  /// Rows of another shape have other columns, so the names go.
  void describe_rows() {
    Extents shape(features_.row_shape().begin(), features_.row_shape().end());
    if (shape != schema_.shape) schema_.feature_names = {};
    schema_.shape = std::move(shape);
    schema_.dtype = features_.dtype();
  }

  void read_feature_names() {
    const std::filesystem::path list = folder_ / detail::feature_names_name;
    schema_.feature_names = detail::read_names(list);
    if (const std::size_t count = schema_.feature_names.size();
        count != 0 && count != features_.row_size()) {
      detail::fail(list, ": it has ", count, " names for ", features_.row_size(),
                   " columns of features; copy or import the dataset again");
    }
  }

  /// The names of classes do not name targets, nor the other way round.
  void read_class_names(std::optional<Task> imported_as, bool labelled) {
    if (detail::has_classes(imported_as) != detail::has_classes(schema_.task)) return;
    const std::filesystem::path list = folder_ / detail::class_names_name;
    std::vector<std::string> names = detail::read_names(list);
    if (names.empty()) return;
    if (!labelled) schema_.outputs = names.size();
    if (names.size() < schema_.outputs) {
      detail::fail(list, ": it has ", names.size(), " names, but the labels need ", schema_.outputs,
                   "; copy or import the dataset again");
    }
    names.resize(schema_.outputs);
    schema_.class_names = std::move(names);
  }

  detail::Array open_array(const char* stem) const {
    return detail::open_npy_or_tensor(detail::array_path(folder_, stem));
  }

  AnyFeatureStore open_features() const {
    if (detail::is_raw_folder(folder_))
      return open_with_metadata(folder_ / detail::raw_features_name);
    AnyFeatureStore store = AnyFeatureStore::open(folder_ / "features.npy");
    if (!manifest_) return store;
    const std::size_t channels = Layout::of(0, store.row_shape()).channels;
    return store.decoded(detail::read_encoding(folder_, *manifest_, store.size(), channels));
  }

  detail::Splits read_splits() const {
    const auto& stems = detail::split_stems;
    const auto is_given = [&](const char* stem) {
      return detail::is_present(detail::array_path(folder_, stem));
    };
    if (detail::is_raw_folder(folder_) && std::none_of(stems.begin(), stems.end(), is_given))
      return detail::random_split(truth_.labels);
    detail::Splits splits;
    for (std::size_t i = 0; i < stems.size(); ++i) {
      if (i == 0 || is_given(stems[i]))
        splits[i] = detail::read_split(open_array(stems[i]), features_.size());
    }
    return splits;
  }

  Graph open_graph(const DatasetOptions& options) const {
    const std::size_t share =
        options.memory == 0 ? 0 : std::max(options.memory / 4, detail::never_map);
    if (manifest_) return detail::open_prepared_graph(folder_, *manifest_, share);
    const std::filesystem::path path = detail::array_path(folder_, "edge_index");
    const std::size_t nodes = features_.size();
    if (detail::open_finished(path).starts_with(detail::graph_magic))
      return Graph::open(path, {.num_nodes = nodes, .memory = share});
    const detail::EdgeIndex list(detail::open_npy_or_tensor(path));
    if (share == 0 || detail::csr_bytes(nodes, list.size()) <= share)
      return detail::GraphAccess::build(list, {.num_nodes = nodes, .memory = share});
    const GraphBuildOptions build{.num_nodes = nodes, .memory = share, .scratch = options.scratch};
    return detail::scratch_graph(options.scratch, share, [&](detail::WriteAt write) {
      return detail::write_sorted(list, build, write, detail::no_progress);
    });
  }

  std::filesystem::path folder_;
  detail::InputFiles files_{detail::dataset_paths(folder_)};  ///< No output may replace these,
  detail::InputFiles features_file_;                          ///< or that of set_features().
  std::optional<detail::Manifest> manifest_;
  AnyFeatureStore features_;
  detail::Supervision truth_;
  detail::Splits splits_;
  Graph graph_;
  std::optional<AnyFeatureStore> edge_features_;
  Schema schema_;
};

namespace detail {

inline Dataset with_classes(const Dataset& dataset, std::span<const Label> new_of_old,
                            std::size_t outputs, std::vector<std::string> names) {
  Dataset copy = dataset;
  copy.truth_.renumber(new_of_old, outputs);
  copy.schema_.outputs = outputs;
  copy.schema_.class_names = std::move(names);
  return copy;
}

/// A sentence that names the folder and the splits that share nodes, with no cure. Empty if no node
/// is in two splits.
inline std::string split_overlap(const Dataset& dataset) {
  SplitOverlap overlap(dataset.features().size());
  const std::array splits{dataset.train(), dataset.val(), dataset.test()};
  for (std::size_t i = 0; i < splits.size(); ++i)
    overlap.add(array_path(dataset.folder(), split_stems.at(i)).filename(), splits.at(i));
  return overlap.found() ? text(dataset.folder(), ": ", overlap.description()) : "";
}

}  // namespace detail

}  // namespace sagebrush

#pragma once

// Reads a dataset's folder for Dataset::open(). docs/data.md gives its layout.

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/core/layout.hpp"
#include "sagebrush/data/dataset_options.hpp"
#include "sagebrush/data/dataset_paths.hpp"
#include "sagebrush/data/detail/dataset_files.hpp"
#include "sagebrush/data/detail/dataset_parts.hpp"
#include "sagebrush/data/detail/edge_data.hpp"
#include "sagebrush/data/detail/graph_offsets.hpp"
#include "sagebrush/data/detail/name_lists.hpp"
#include "sagebrush/data/detail/raw_folder.hpp"
#include "sagebrush/data/detail/split_overlap.hpp"
#include "sagebrush/data/detail/typed_folder.hpp"
#include "sagebrush/data/detail/typed_parts.hpp"
#include "sagebrush/graph/build.hpp"
#include "sagebrush/store/metadata.hpp"

namespace sagebrush::detail {

class FolderReader {
 public:
  /// Both arguments must outlive it.
  FolderReader(const std::filesystem::path& folder, const DatasetOptions& options)
      : folder_(folder), options_(options), manifest_(read_manifest(folder)) {}

  [[gnu::cold]] DatasetParts read() const {
    std::optional<TypedFolder> typed;
    if (manifest_ && TypedFolder::has_types(folder_, *manifest_))
      typed.emplace(folder_, *manifest_);
    AnySource features = typed ? AnySource(NoFeatures(typed->num_nodes())) : open_features();
    const std::size_t nodes = features.size();
    std::vector<NodeId> offsets = read_graph_offsets(nodes);
    const LabelledItems items{offsets.empty() ? nodes : offsets.size() - 1, !offsets.empty()};
    NodeLabels truth = options_.labelled ? NodeLabels(open_array("labels"), items, named_task())
                                         : NodeLabels(items.count);
    SplitLists splits = options_.labelled ? read_splits(truth, items) : SplitLists();
    Graph graph = open_graph(nodes);
    if (typed) graph = typed->with_types(graph);
    std::optional<AnyFeatureStore> edge_features =
        open_edge_data(folder_, manifest_.has_value(), options_.scratch, graph);

    Schema schema{.task = options_.labelled ? truth.task : named_task().value_or(Task::multiclass),
                  .outputs = truth.classes};
    if (typed) features = typed_rows(folder_.native(), graph, typed->open_features(), schema);
    DatasetOrigin origin{.folder = folder_, .files = InputFiles(dataset_paths(folder_))};
    if (manifest_) {
      check_small_files(*manifest_);
      schema.feature_names = read_feature_names(feature_names_name, features.row_size());
      if (edge_features) {
        schema.edge_feature_names =
            read_feature_names(edge_feature_names_name, edge_features->row_size());
      }
      read_class_names(manifest_->task, schema);
      origin.is_prepared = true;
      origin.order = manifest_->order;
    } else {
      // Import has checked a prepared folder. One from the first release opens whatever it holds.
      check_class_numbers(array_path(folder_, "labels"), truth.labels);
      if (!offsets.empty())
        check_graphs_are_apart(array_path(folder_, "edge_index"), offsets, graph);
    }
    return {folder_.native(),         std::move(graph),  features,
            std::move(edge_features), std::move(truth),  std::move(splits),
            std::move(schema),        std::move(origin), std::move(offsets)};
  }

 private:
  /// Checks the files that were read whole. Only verify_dataset() checks the features and graph.
  void check_small_files(const Manifest& manifest) const {
    check_checksums(
        folder_, manifest,
        {positions_name, scales_name, edge_weights_name, edge_rows_name, graph_offsets_name});
    // Without one of these, the dataset would open and read the future, or mean something else.
    const std::initializer_list<std::string_view> needed = {edge_times_name, node_times_name,
                                                            edge_splits_name, edge_labels_name};
    check_checksums(folder_, manifest, needed);
    for (const ListedFile& file : manifest.files) {
      const bool is_needed =
          std::ranges::count(needed, file.name) != 0 || file.name == "edge_class_names.txt";
      if (is_needed && !is_present(folder_ / file.name))
        fail(folder_ / file.name, ": it is missing; copy or import the dataset again");
    }
    if (!options_.labelled) return;
    check_checksums(folder_, manifest,
                    {"labels.npy", "train_idx.npy", "val_idx.npy", "test_idx.npy"});
  }

  std::vector<NodeId> read_graph_offsets(std::size_t nodes) const {
    const std::filesystem::path path = array_path(folder_, "graph_offsets");
    if (!is_present(path)) {
      const auto is_offsets = [](const ListedFile& file) {
        return file.name == graph_offsets_name;
      };
      if (manifest_ && std::ranges::any_of(manifest_->files, is_offsets))
        fail(folder_ / graph_offsets_name, ": it is missing; copy or import the dataset again");
      return {};
    }
    std::vector<NodeId> offsets = open_npy_or_tensor(path).read_all<NodeId>();
    check_graph_offsets(path, offsets, nodes);
    return offsets;
  }

  std::optional<Task> named_task() const {
    return options_.task || !manifest_ ? options_.task : manifest_->task;
  }

  std::vector<std::string> read_feature_names(const char* file, std::size_t columns) const {
    const std::filesystem::path list = folder_ / file;
    std::vector<std::string> names = read_names(list);
    if (!names.empty() && names.size() != columns) {
      fail(list, ": it has ", names.size(), " names for ", columns,
           " columns of features; copy or import the dataset again");
    }
    return names;
  }

  /// The names are left out if they were imported for classes and the task now has targets, or the
  /// other way round.
  void read_class_names(std::optional<Task> imported_as, Schema& schema) const {
    if (has_classes(imported_as) != has_classes(schema.task)) return;
    const std::filesystem::path list = folder_ / class_names_name;
    std::vector<std::string> names = read_names(list);
    if (names.empty()) return;
    if (!options_.labelled) schema.outputs = names.size();
    if (names.size() < schema.outputs) {
      fail(list, ": it has ", names.size(), " names, but the labels need ", schema.outputs,
           "; copy or import the dataset again");
    }
    names.resize(schema.outputs);
    schema.class_names = std::move(names);
  }

  Array open_array(const char* stem) const { return open_npy_or_tensor(array_path(folder_, stem)); }

  AnyFeatureStore open_features() const {
    if (is_raw_folder(folder_)) return open_with_metadata(folder_ / raw_features_name);
    AnyFeatureStore store = AnyFeatureStore::open(folder_ / "features.npy");
    if (!manifest_) return store;
    const std::size_t channels = Layout::of(0, store.row_shape()).channels;
    return store.decoded(read_encoding(folder_, *manifest_, store.size(), channels));
  }

  SplitLists read_splits(const NodeLabels& truth, LabelledItems items) const {
    const auto is_given = [&](const char* stem) { return is_present(array_path(folder_, stem)); };
    if (is_raw_folder(folder_) && std::none_of(split_stems.begin(), split_stems.end(), is_given))
      return random_split(truth.labels);
    SplitLists splits;
    for (std::size_t i = 0; i < split_stems.size(); ++i) {
      if (i == 0 || is_given(split_stems[i]))
        splits[i] = read_split(open_array(split_stems[i]), items);
    }
    return splits;
  }

  Graph open_graph(std::size_t nodes) const {
    const std::size_t share = options_.memory == 0 ? 0 : std::max(options_.memory / 4, never_map);
    if (manifest_) return open_prepared_graph(folder_, *manifest_, share);
    const std::filesystem::path path = array_path(folder_, "edge_index");
    if (open_finished(path).starts_with(graph_magic))
      return Graph::open(path, {.num_nodes = nodes, .memory = share});
    const EdgeIndex list(open_npy_or_tensor(path));
    if (share == 0 || csr_bytes(nodes, list.size()) <= share)
      return GraphAccess::build(list, {.num_nodes = nodes, .memory = share});
    const GraphBuildOptions build{.num_nodes = nodes, .memory = share, .scratch = options_.scratch};
    return scratch_graph(options_.scratch, share, [&](WriteAt write) {
      return write_sorted(list, build, write, no_progress);
    });
  }

  const std::filesystem::path& folder_;
  const DatasetOptions& options_;
  std::optional<Manifest> manifest_;
};

/// Whether a store holds what import writes for a graph without features: one column, with the
/// same value in every row. It stops at the first row that differs.
inline bool is_placeholder(const AnyFeatureStore& store) {
  if (store.row_size() != 1) return false;
  const File& file = StoreAccess::map(store).file();
  const std::size_t start = StoreAccess::format(store).data_offset;
  const std::size_t width = store.row_bytes();
  // Each piece starts with the last row of the one before.
  for (std::size_t row = 0, count = 0; row + 1 < store.size(); row += count - 1) {
    count = std::min(store.size() - row, KiB(16));
    const std::string piece = file.read_text(start + (row * width), count * width);
    if (piece.compare(width, std::string::npos, piece, 0, piece.size() - width) != 0) return false;
  }
  return true;
}

}  // namespace sagebrush::detail

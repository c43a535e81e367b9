#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>
#include <system_error>
#include <vector>

#include "sagebrush/core/batch.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/io/npy.hpp"
#include "sagebrush/store/any_feature_store.hpp"

namespace sagebrush {

/// A graph with features, labels and splits, for node classification.
///
/// Its folder holds `features.npy`, `edge_index.npy`, `labels.npy`, `train_idx.npy` and, if it has
/// those splits, `val_idx.npy` and `test_idx.npy`.
class Dataset {
 public:
  /// Maps the features, reads the rest, and checks that the files agree. Writes nothing.
  static Dataset open(const std::filesystem::path& folder) {
    if (std::error_code ignored; !std::filesystem::is_directory(folder, ignored)) {
      detail::fail(folder, ": this is not a folder; a dataset is a folder with features.npy, ",
                   "edge_index.npy, labels.npy and train_idx.npy");
    }
    return Dataset(folder);
  }

  const std::filesystem::path& folder() const { return folder_; }
  const AnyFeatureStore& features() const { return features_; }
  const Graph& graph() const { return graph_; }

  /// One for each node; negative where it has none.
  std::span<const Label> labels() const { return labels_; }

  /// The largest label plus one.
  std::size_t classes() const { return classes_; }

  /// The nodes of each split. One whose file is absent is empty.
  std::span<const NodeId> train() const { return train_; }
  std::span<const NodeId> val() const { return val_; }
  std::span<const NodeId> test() const { return test_; }

 private:
  explicit Dataset(const std::filesystem::path& folder)
      : folder_(folder),
        features_(AnyFeatureStore::open(folder / "features.npy")),
        labels_(read_labels()),
        classes_(Labels(labels_).classes()),
        train_(read_split(folder / "train_idx.npy")),
        val_(read_optional_split(folder / "val_idx.npy")),
        test_(read_optional_split(folder / "test_idx.npy")),
        graph_(Graph::open(folder / "edge_index.npy", {.num_nodes = features_.size()})) {}

  static bool is_list(const Extents& shape) {
    return shape.size() == 1 || (shape.size() == 2 && shape[1] == 1);
  }

  std::vector<Label> read_labels() const {
    const detail::NpyReader reader(folder_ / "labels.npy");
    const Extents& shape = reader.header().shape;
    if (!is_list(shape) || shape[0] != features_.size()) {
      detail::fail(reader.path(), ": the shape is ", detail::shape_text(shape), ", but there are ",
                   features_.size(), " rows of features; give each node one class number, ",
                   "or -1 for none");
    }
    return reader.read_all<Label>();
  }

  /// A list of ids, or a mask with one entry for each node.
  std::vector<NodeId> read_split(const std::filesystem::path& path) const {
    const std::size_t nodes = features_.size();
    const detail::NpyReader reader(path);
    if (!is_list(reader.header().shape)) {
      detail::fail(path, ": the shape is ", detail::shape_text(reader.header().shape),
                   "; a split is one list of node ids");
    }
    std::vector<NodeId> ids = reader.read_all<NodeId>();
    const NodeId largest = ids.empty() ? 0 : *std::max_element(ids.begin(), ids.end());
    const bool boolean = reader.header().type.kind == detail::NpyType::Kind::boolean;
    if (boolean && ids.size() != nodes) {
      detail::fail(path, ": a mask of ", ids.size(), " entries for ", nodes,
                   " nodes; give one for each node, or a list of ids");
    }
    if (boolean || (ids.size() == nodes && nodes > 2 && largest <= 1)) {
      std::vector<NodeId> chosen;
      for (NodeId node = 0; node < nodes; ++node) {
        if (ids[node] != 0) chosen.push_back(node);
      }
      return chosen;
    }
    if (!ids.empty() && largest >= nodes) {
      detail::fail(path, ": it names node ", largest, ", but there are ", nodes,
                   " rows of features; ids count from 0");
    }
    return ids;
  }

  std::vector<NodeId> read_optional_split(const std::filesystem::path& path) const {
    std::error_code ignored;
    const auto type = std::filesystem::symlink_status(path, ignored).type();
    return type == std::filesystem::file_type::not_found ? std::vector<NodeId>() : read_split(path);
  }

  std::filesystem::path folder_;
  AnyFeatureStore features_;
  std::vector<Label> labels_;
  std::size_t classes_;
  std::vector<NodeId> train_;
  std::vector<NodeId> val_;
  std::vector<NodeId> test_;
  Graph graph_;
};

}  // namespace sagebrush

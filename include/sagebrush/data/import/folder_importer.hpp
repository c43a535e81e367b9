#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <optional>
#include <string_view>
#include <system_error>

#include "sagebrush/data/edge_data.hpp"
#include "sagebrush/data/import/row_stage.hpp"
#include "sagebrush/data/prepared_folder.hpp"
#include "sagebrush/data/supervision.hpp"
#include "sagebrush/graph/build.hpp"

namespace sagebrush::detail {

/// Imports a dataset folder, plain or prepared.
class FolderImporter {
 public:
  FolderImporter(ImportJob& job, const std::filesystem::path& source)
      : job_(job),
        source_(source),
        prepared_(read_manifest(source)),
        features_(open_npy(Blob(source / "features.npy")), job.options.dtype, job.options.fill),
        nodes_(features_.format().rows),
        rows_(job, features_, source, prepared_) {}

  void run() {
    check_folder_spares(job_.out, source_);
    rows_.check_memory(array_bytes());
    DraftFolder folder(job_.out, prepared_folder, job_.options.overwrite);
    const std::filesystem::path& draft = folder.draft();
    rows_.check_space(draft);
    copy_labels_and_splits(draft);
    write_graph(draft / graph_name);
    copy_edge_data(draft);
    rows_.finish(draft);
    folder.commit();
  }

 private:
  static constexpr std::array split_names = {"train_idx.npy", "val_idx.npy", "test_idx.npy"};

  /// The most that labels, a split or the edges' data take.
  std::size_t array_bytes() const {
    const std::size_t targets = NpyReader(source_ / "labels.npy").header().count();
    std::size_t arrays = std::max(edge_bytes(), 4 * (targets + nodes_));
    for (const char* name : split_names) {
      if (!is_present(source_ / name)) continue;
      arrays = std::max(arrays, NpyReader(source_ / name).header().count() * sizeof(NodeId));
    }
    return arrays;
  }

  /// Targets stay as they are, since their task is chosen when the dataset is opened.
  void copy_labels(const std::filesystem::path& draft) const {
    const NpyReader reader(source_ / "labels.npy");
    const bool is_table = !is_list(reader.header().shape);
    const Supervision truth(reader.path(), nodes_,
                            is_table ? std::optional(Task::regression) : std::nullopt);
    if (is_table || reader.header().type.kind == NpyType::Kind::real) {
      copy_file(reader.path(), draft / "labels.npy");
    } else {
      save_npy(draft / "labels.npy", truth.labels);
    }
  }

  static void copy_file(const std::filesystem::path& from, const std::filesystem::path& to) {
    std::error_code error;
    std::filesystem::copy_file(from, to, error);
    if (error) fail_io(to, "write to it", error.value());
    File(to).sync();
  }

  void copy_edge_data(const std::filesystem::path& draft) const {
    if (!has_edge_data(source_)) return;
    const std::size_t share =
        std::max((job_.memory - rows_.fixed_bytes() - edge_bytes()) / 2, never_map);
    Graph graph = Graph::open(draft / graph_name, {.memory = share});
    save_npy(draft / edge_rows_name, read_edge_rows(source_, prepared_.has_value(), graph));
    open_edge_data(source_, prepared_.has_value(), graph);  // For its checks.
    for (const char* name : {edge_weights_name, edge_features_name}) {
      if (is_present(source_ / name)) copy_file(source_ / name, draft / name);
    }
  }

  /// The edges' rows, and their weights in both orders.
  std::size_t edge_bytes() const {
    if (!has_edge_data(source_)) return 0;
    return 13 * (prepared_ ? prepared_->edges : EdgeIndex(source_ / "edge_index.npy").size());
  }

  void copy_labels_and_splits(const std::filesystem::path& draft) const {
    copy_labels(draft);
    for (const std::string_view name : split_names) {
      if (name != split_names[0] && !is_present(source_ / name)) continue;
      save_npy(draft / name, read_split(source_ / name, nodes_));
      return_freed_memory();
    }
    for (const char* name : {node_ids_name, class_names_name}) {
      if (prepared_ && is_present(source_ / name)) copy_file(source_ / name, draft / name);
    }
  }

  void write_graph(const std::filesystem::path& path) const {
    if (prepared_) open_prepared_graph(source_, *prepared_, never_map);
    const GraphBuildOptions build{nodes_, job_.memory - ImportJob::reserve,
                                  job_.options.compress_graph, job_.scratch};
    build_graph_file(source_ / (prepared_ ? graph_name : "edge_index.npy"), path, build,
                     job_.stage("graph"));
    job_.summary.edge_counts.listed = read_graph_header(File(path)).edges;
  }

  ImportJob& job_;
  std::filesystem::path source_;
  std::optional<Manifest> prepared_;
  FeatureConverter features_;
  std::size_t nodes_;
  RowStage rows_;
};

}  // namespace sagebrush::detail

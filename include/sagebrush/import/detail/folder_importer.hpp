#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "sagebrush/data/detail/edge_data.hpp"
#include "sagebrush/data/detail/node_labels.hpp"
#include "sagebrush/data/detail/prepared_folder.hpp"
#include "sagebrush/data/detail/split_overlap.hpp"
#include "sagebrush/graph/build.hpp"
#include "sagebrush/import/detail/row_stage.hpp"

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
    if (prepared_) check_source_checksums(source_, *prepared_, job_.stage("source checksums"));
    const std::optional<Task> task = copy_labels(draft);
    copy_splits(draft);
    return_freed_memory();
    copy_names(draft, task);
    write_graph(draft / graph_name);
    copy_edge_data(draft);
    rows_.finish(draft, task);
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

  /// Returns the task to record. If nobody names one, a table stays as it is for whoever opens it.
  std::optional<Task> copy_labels(const std::filesystem::path& draft) const {
    const NpyReader reader(source_ / "labels.npy");
    const std::optional<Task> named =
        job_.options.task || !prepared_ ? job_.options.task : prepared_->task;
    const bool is_undecided = !named && !is_list(reader.header().shape);
    const NodeLabels truth(reader, nodes_, is_undecided ? Task::regression : named);
    check_class_numbers(reader.path(), truth.labels);
    if (truth.task != Task::multiclass || reader.header().type.kind == NpyType::Kind::real) {
      copy_file(reader.path(), draft / "labels.npy");
    } else {
      save_npy(draft / "labels.npy", truth.labels);
    }
    if (!is_undecided) return truth.task;
    const Task guess = suggested_task(truth.targets, truth.classes);
    return fit_task(guess, truth.targets, truth.classes) ? std::optional(guess) : std::nullopt;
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
    open_edge_data(source_, prepared_.has_value(), job_.scratch, graph);  // For its checks.
    for (const char* name : {edge_weights_name, edge_features_name}) {
      if (is_present(source_ / name)) copy_file(source_ / name, draft / name);
    }
  }

  /// The edges' rows, and their weights in both orders.
  std::size_t edge_bytes() const {
    if (!has_edge_data(source_)) return 0;
    return 13 * (prepared_ ? prepared_->edges : EdgeIndex(source_ / "edge_index.npy").size());
  }

  void copy_splits(const std::filesystem::path& draft) const {
    SplitOverlap overlap(nodes_);
    for (const std::string_view name : split_names) {
      if (name != split_names[0] && !is_present(source_ / name)) continue;
      return_freed_memory();
      const std::vector<NodeId> split = read_split(source_ / name, nodes_);
      save_npy(draft / name, split);
      overlap.add(std::string(name), split);
    }
    if (overlap.found()) job_.warn(source_, ": ", overlap.description(), split_overlap_cure);
  }

  /// The names of classes do not name targets, nor the other way round.
  void copy_names(const std::filesystem::path& draft, std::optional<Task> task) const {
    if (!prepared_) return;
    const auto copy = [&](const char* name) {
      if (is_present(source_ / name)) copy_file(source_ / name, draft / name);
    };
    copy(node_ids_name);
    copy(feature_names_name);
    if (has_classes(task) == has_classes(prepared_->task)) copy(class_names_name);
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

#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/import/detail/id_checks.hpp"
#include "sagebrush/import/detail/row_mover.hpp"
#include "sagebrush/import/labels/supervision_stage.hpp"
#include "sagebrush/import/nodes/feature_file.hpp"
#include "sagebrush/import/times/node_times.hpp"

namespace sagebrush::detail {

/// The nodes of one type. Their files are read just as those of a plain graph are.
class TypeNodes {
 public:
  TypeNodes(ImportJob& job, std::string name, ImportSources sources, bool is_labelled)
      : name_(std::move(name)),
        sources_(checked(job, std::move(sources))),
        intake_(job, sources_, name_),
        features_(intake_, false) {
    if (sources_.nodes) intake_.count_nodes(text("the count of ", name_), *sources_.nodes);
    if (is_labelled) supervision_.emplace(intake_, features_.table());
  }

  /// Refuses the files of a prepared dataset, whose rows may be reordered and scaled.
  static ImportSources checked(ImportJob& job, ImportSources sources) {
    check_sources(job, sources);
    if (const std::optional<PreparedSource> prepared = PreparedSource::find(sources))
      fail(prepared->folder,
           ": its files cannot be parts of a graph with types; give the original files");
    return sources;
  }

  const std::string& name() const { return name_; }
  Intake& intake() { return intake_; }
  Nodes& nodes() { return intake_.nodes; }
  FeatureTable* table() const { return features_.table(); }

  /// Before the edges. `is_open` says whether their files may count from 1.
  void start_edges(bool is_open) { first_id_.emplace(intake_, is_open); }

  void note_end(Nodes::Code code) {
    if (first_id_) first_id_->add(std::span(&code, 1));
  }

  /// After the edges.
  void close() {
    if (first_id_) first_id_->finish();
    if (nodes().is_open()) {
      features_.add_nodes();
      if (supervision_) supervision_->add_nodes();
      nodes().close(sources_.edges.path);
    }
    if (nodes().size() == 0)
      fail(sources_.edges.path, ": it names no node of the type ", in_quotes(name_),
           "; check that this is the right file");
    warn_of_lookalike_ids(intake_);
  }

  /// Returns the nodes' times, if they have any.
  std::vector<double> write_labels(const std::filesystem::path& draft, RunOfType run) {
    read_node_times(intake_, features_.table());
    if (supervision_) supervision_->write(draft, run);
    return std::exchange(intake_.node_times, {});
  }

  ImportedType write_features(const std::filesystem::path& draft, std::size_t index) {
    ImportJob& job = intake_.job;
    ImportedType type{name_, nodes().size()};
    if (features_.has_rows()) {
      FeatureConverter rows(features_.finish(draft, file_of_type(index, feature_names_name)),
                            job.options.dtype, job.options.fill);
      if (rows.needs_scales()) rows.find_scales(job.stage("scales"));
      if (!rows.scales().empty()) save_npy(draft / file_of_type(index, scales_name), rows.scales());
      const auto progress = job.stage("features");
      RowMover(rows, draft / file_of_type(index, "features.npy"), progress).write({}, 0);
      if (!rows.filling_note().empty()) job.note(rows.filling_note());
      type.row_shape = rows.format().row_shape;
      type.dtype = rows.format().dtype;
      type.feature_bytes = rows.format().bytes();
    }
    return type;
  }

 private:
  std::string name_;
  ImportSources sources_;
  Intake intake_;
  FeatureFile features_;
  std::optional<SupervisionStage> supervision_;
  std::optional<FirstIdCheck> first_id_;
};

}  // namespace sagebrush::detail

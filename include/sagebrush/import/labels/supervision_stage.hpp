#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/data/detail/split_overlap.hpp"
#include "sagebrush/import/detail/request.hpp"
#include "sagebrush/import/labels/label_array.hpp"
#include "sagebrush/import/labels/label_table.hpp"
#include "sagebrush/import/labels/splits.hpp"
#include "sagebrush/import/nodes/feature_table.hpp"

namespace sagebrush::detail {

/// Reads the labels and the splits, from their own files or from the features' table.
class SupervisionStage {
 public:
  /// `features` may be null. Labels without ids count the nodes, if nothing has yet.
  SupervisionStage(Intake& intake, FeatureTable* features)
      : intake_(intake), job_(intake.job), sources_(intake.sources), features_(features) {
    const SourceFile& source = sources_.labels;
    if (is_declined(source)) return;
    if (is_in_feature_table(source, "--labels")) {
      if (!features->labels().values.empty()) {
        labels_.emplace(intake, features->table(), features->labels());
      } else if (!source.path.empty()) {
        fail(source.path, ": no column is known to have the labels; name it (--labels-columns)");
      }
    } else if (!source.path.empty()) {
      is_array(source.path) ? void(array_.emplace(intake)) : open_table(source);
    }
  }

  /// Null unless the labels have a table of their own.
  const Table* table() const { return table_.get(); }

  /// While the nodes are open.
  void add_nodes() {
    if (labels_) labels_->add_nodes();
  }

  /// What write() takes.
  std::size_t bytes() const {
    const std::size_t width = labels_ ? labels_->width() : 1;
    const std::size_t lists = is_given(sources_.train) ? 1 : 3;
    return saturating_mul(intake_.nodes.size(), 4 * (array_ ? array_->width() + lists : width + 3));
  }

  void write(const std::filesystem::path& draft) {
    intake_.need(bytes(), sources_.labels.path.empty() ? job_.out : sources_.labels.path,
                 "the labels and splits");
    const SplitLists splits = find_splits(write_labels(draft));
    SplitOverlap overlap(intake_.nodes.size());
    for (std::size_t i = 0; i < splits.size(); ++i) {
      if (i == 0 || !splits.at(i).empty())
        save_npy(draft / text(split_parts.at(i), "_idx.npy"), splits.at(i));
      const std::filesystem::path& source = parts_.at(i)->path;
      overlap.add(text(split_parts.at(i), source.empty() ? "" : text(" (", source, ")")),
                  splits.at(i));
    }
    if (overlap.found()) job_.warn(overlap.description(), split_overlap_cure);
  }

 private:
  /// Whether a part comes from the features' table. Throws if it should, and there is none.
  bool is_in_feature_table(const SourceFile& file, std::string_view flag) const {
    if (file.path.empty() && !file.columns.empty() && features_ == nullptr) {
      fail(job_.out, ": ", flag, "-columns is given, but no table; give ", flag,
           " a file, or --features a table");
    }
    return features_ != nullptr && (file.path.empty() || are_same_files(file, sources_.features));
  }

  void open_table(const SourceFile& source) {
    table_ = std::make_unique<Table>(intake_.table(
        source, {"--labels", 1, true,
                 "if each line lists a node's labels, say --labels-format lists; otherwise "}));
    Table& table = *table_;
    const NodeColumns columns = LabelTable::columns_of(table, source);
    const Nodes& nodes = intake_.nodes;
    if (!nodes.is_open() && !nodes.is_counted() && source.id_column.empty() && columns.id == 0 &&
        has_index_column(table) && table.profile(0).counts_up()) {
      fail(table.path(), ": its first column could be ids of ", nodes.origin(), ", or could ",
           "only count the rows; say which with --labels-id 1 or --labels-id none");
    }
    if (table.width() > 1) {
      job_.note(table.path(), ": ",
                columns.values.size() == 1 ? table.describe(columns.values[0]) + " has the labels"
                                           : text(columns.values.size(), " columns are targets"),
                "; ", describe_ids(table, columns));
    }
    if (!columns.id) intake_.check_row_order(source, "--labels");
    labels_.emplace(intake_, table, columns);
  }

  /// Returns each node's class, if the splits may need that.
  std::vector<Label> write_labels(const std::filesystem::path& draft) {
    const std::size_t nodes = intake_.nodes.size();
    ImportedLabels labels;
    if (array_) labels = array_->read();
    if (labels_) labels = labels_->read();
    if (!array_ && !labels_) labels.classes.assign(nodes, -1);
    const std::size_t width = labels.targets.size() / nodes;
    if (width == 0) {
      save_npy(draft / "labels.npy", labels.classes);
    } else {
      save_npy(draft / "labels.npy", labels.targets,
               width == 1 ? Extents{nodes} : Extents{nodes, width});
    }
    write_names(draft / class_names_name, labels.names);
    ImportSummary& summary = job_.summary;
    summary.task = labels.task;
    summary.labelled = labels.labelled();
    summary.outputs = width != 0 ? width : Labels(labels.classes).classes();
    if (!array_ && !labels_) job_.note("no labels were given, so no node has one");
    if (!labels_ && (sources_.label_format != LabelFormat::table || sources_.labels.text.separator))
      job_.warn(
          "--labels-format and --labels-separator were not used, because no table has labels");
    if (!array_ && !labels_ && !sources_.missing_labels.empty())
      job_.warn("--labels-missing was not used, because there are no labels");
    if (array_ && summary.labelled != nodes)
      job_.note(sources_.labels.path, ": ", nodes - summary.labelled, " of ", nodes,
                " nodes have no label");
    if (is_given(sources_.train)) return {};
    return std::move(labels.classes);
  }

  SplitLists find_splits(const std::vector<Label>& classes) {
    std::optional<SplitLists> given = read_splits();
    if (given && sources_.split != ImportSources().split)
      job_.warn("--split was not used, because the files give the splits");
    if (given) return std::move(*given);
    if (intake_.prepared && is_present(intake_.prepared->folder / scans_name) &&
        job_.summary.labelled != 0) {
      fail(intake_.prepared->folder,
           ": it was cut from images, and a random split would put patches of ",
           "one scan in training and in testing; import the scans again with --split, or give your "
           "own (--splits)");
    }
    SplitLists splits = random_split(classes, sources_.split, job_.options.seed);
    if (job_.summary.labelled != 0) {
      job_.note("no splits were given, so each class was split at random, with the seed ",
                job_.options.seed, ": ", splits[0].size(), " nodes to train, ", splits[1].size(),
                " to validate and ", splits[2].size(), " to test");
    }
    return splits;
  }

  std::optional<SplitLists> read_splits() {
    const SourceFile& source = sources_.splits;
    if (is_declined(source) && !is_given(sources_.train)) return std::nullopt;
    const bool with_features = !is_declined(source) && is_in_feature_table(source, "--splits");
    if (is_given(sources_.train))
      return read_split_files({sources_.train, sources_.val, sources_.test});
    if (with_features && !features_->splits().values.empty())
      return read_split_names(intake_, features_->table(), features_->splits());
    if (!source.path.empty() && is_array(source.path))
      return read_split_files(split_arrays_in(source));
    if (!source.path.empty()) {
      Table table = intake_.table(source, {"--splits"});
      const NodeColumns columns = split_columns_of(table, source);
      if (!columns.id) intake_.check_row_order(source, "--splits");
      return read_split_names(intake_, table, columns);
    }
    const auto column = table_ ? table_->find(Meaning::split) : std::nullopt;
    if (!column || !labels_) return std::nullopt;
    job_.note(table_->path(), ": ", table_->describe(*column), " has the splits");
    return read_split_names(intake_, *table_, {labels_->id_column(), {*column}});
  }

  /// From a file with an array for each split, such as `train_mask`.
  std::array<SourceFile, 3> split_arrays_in(const SourceFile& source) const {
    std::array<SourceFile, 3> files;
    for (std::size_t i = 0; i < files.size(); ++i) {
      if (source.array.empty() && usual_array(intake_.arrays.file(source), split_parts.at(i)))
        files.at(i) = source;
    }
    if (is_given(files[0])) return files;
    fail(source.path, ": it has no array called train_mask or train_idx; give each split its own ",
         "array with --train, --val and --test, as FILE or FILE:NAME");
  }

  /// Only a split with node 0 shows that MATLAB's lists do not count from 1, as MATLAB does.
  void check_first_id(const SplitLists& splits, const std::filesystem::path& path) const {
    const auto has_first = [](const std::vector<NodeId>& split) {
      return std::ranges::count(split, 0U) != 0;
    };
    if (!intake_.nodes.is_plain() || sources_.first_id || std::ranges::any_of(splits, has_first))
      return;
    fail(path, ": no split has node 0, so its lists may count from 0 or from 1; say which with ",
         "--first-id 0 or --first-id 1");
  }

  SplitLists read_split_files(const std::array<SourceFile, 3>& files) {
    SplitLists splits;
    std::filesystem::path matlab;
    for (std::size_t i = 0; i < splits.size(); ++i) {
      const SourceFile& source = files.at(i);
      if (!is_given(source)) continue;
      const char* const part = split_parts.at(i);
      const std::string flag = text("--", part);
      SplitFile file(intake_, source, part);
      if (is_in_feature_table(source, flag)) {
        splits.at(i) = file.read_mask(features_->table(), features_->splits().id);
      } else if (is_array(source.path)) {
        splits.at(i) = file.read(intake_.arrays.open(source, part));
      } else {
        splits.at(i) = file.read(intake_.table(source, {flag}), splits);
      }
      if (file.is_matlab_list()) matlab = source.path;
    }
    if (!matlab.empty()) check_first_id(splits, matlab);
    return splits;
  }

  Intake& intake_;
  ImportJob& job_;
  const ImportSources& sources_;
  FeatureTable* features_;
  std::array<const SourceFile*, 3> parts_{&sources_.train, &sources_.val, &sources_.test};
  std::unique_ptr<Table> table_;
  std::optional<LabelTable> labels_;
  std::optional<LabelArray> array_;
};

}  // namespace sagebrush::detail

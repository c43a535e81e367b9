#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <sagebrush/import/graphs/graph_labels.hpp>
#include <sagebrush/import/labels/label_output.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/data/detail/split_overlap.hpp"
#include "sagebrush/data/detail/time_split.hpp"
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
      is_array(source.path) ? open_array(source) : open_table(source);
    }
  }

  /// Null unless the labels have a table of their own.
  const Table* table() const { return table_.get(); }

  /// While the nodes are open.
  void add_nodes() {
    if (labels_) labels_->add_nodes();
  }

  /// After write(): whether the labels and the splits are those of graphs.
  bool is_set() const { return is_set_; }

  /// What write() takes.
  std::size_t bytes() const {
    const std::size_t lists = is_given(sources_.train) ? 1 : 3;
    const bool is_short = intake_.graphs && are_of_graphs_;
    return saturating_mul(is_short ? intake_.graphs->size() : intake_.nodes.size(),
                          4 * (array_ ? array_->width() + lists : width() + 3));
  }

  void write(const std::filesystem::path& draft, RunOfType run = {}) {
    const std::size_t padded = saturating_mul(run.total, 4 * (array_ ? array_->width() : width()));
    intake_.need(saturating_add(bytes(), padded + (12 * intake_.node_times.size())),
                 sources_.labels.path.empty() ? job_.out : sources_.labels.path,
                 "the labels and splits");
    SplitLists splits = find_splits(write_labels(draft, run));
    SplitOverlap overlap(intake_.nodes.size());
    for (std::size_t i = 0; i < splits.size(); ++i) {
      const std::filesystem::path& source = parts_.at(i)->path;
      overlap.add(text(split_parts.at(i), source.empty() ? "" : text(" (", source, ")")),
                  splits.at(i));
    }
    if (overlap.found()) job_.warn(overlap.description(), split_overlap_cure);
    for (std::vector<NodeId>& split : splits) {
      for (NodeId& node : split) node += static_cast<NodeId>(run.first);
    }
    save_splits(splits, draft);
  }

 private:
  std::size_t width() const { return labels_ ? labels_->width() : 1; }

  /// Whether a part comes from the features' table. Throws if it should, and there is none.
  bool is_in_feature_table(const SourceFile& file, std::string_view flag) const {
    if (file.path.empty() && !file.columns.empty() && features_ == nullptr) {
      fail(job_.out, ": ", flag, "-columns is given, but no table; give ", flag,
           " a file, or --features a table");
    }
    return features_ != nullptr && (file.path.empty() || are_same_files(file, sources_.features));
  }

  /// Whether an array has an entry for each node, where that is not one for each graph.
  bool has_entries_of_nodes(const Array& array) const {
    const std::size_t nodes = intake_.nodes.size();
    const Extents& shape = array.shape();
    return !intake_.graphs || (nodes != intake_.graphs->size() && !shape.empty() &&
                               (shape[0] == nodes || (shape[0] == 1 && array.size() == nodes &&
                                                      intake_.graphs->size() != 1)));
  }

  void open_array(const SourceFile& source) {
    are_of_graphs_ = intake_.graphs && !has_entries_of_nodes(intake_.arrays.open(source, "labels"));
    const GraphsAsNodes scope(intake_, are_of_graphs_);
    array_.emplace(intake_);
  }

  void open_table(const SourceFile& source) {
    table_ = std::make_unique<Table>(intake_.table(
        source, {"--labels", 1, true,
                 "if each line lists a node's labels, say --labels-format lists; otherwise "}));
    Table& table = *table_;
    if (table.width() == 2) table.allow_missing_last();
    intake_.check_graphs_are_known(
        table, "name a column or a file that does (--graphs-columns, --graphs)");
    are_of_graphs_ = table.is_of_graphs = has_rows_of_graphs(intake_, table, source);
    const GraphsAsNodes scope(intake_, are_of_graphs_);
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

  ImportedLabels read_labels() {
    if (!array_ && !labels_) are_of_graphs_ = intake_.graphs.has_value();
    const GraphsAsNodes scope(intake_, are_of_graphs_);
    if (array_) return array_->read();
    if (labels_) return labels_->read();
    return {.classes = std::vector<Label>(intake_.nodes.size(), -1)};
  }

  /// Labels of nodes that are the same throughout each graph are the graphs' own.
  bool settle_set(const GraphSet& graphs, ImportedLabels& labels) const {
    if (are_of_graphs_) return true;
    const std::optional<NodeId> mixed = label_graphs(graphs, labels);
    if (mixed) {
      job_.note("the labels vary within graphs, such as ", graphs.ids.id(*mixed).shown(),
                ", so the nodes of all ", graphs.size(),
                " graphs make one dataset, with a label for each node");
    } else {
      job_.note("the nodes of each graph have one label, so it is the graph's");
    }
    return !mixed;
  }

  const char* unit() const { return is_set_ ? "graph" : "node"; }

  /// Returns the class of each node or graph, if the splits may need that.
  std::vector<Label> write_labels(const std::filesystem::path& draft, RunOfType run) {
    ImportedLabels labels = read_labels();
    is_set_ = intake_.graphs && settle_set(*intake_.graphs, labels);
    save_labels(job_, labels, draft, run);
    const std::size_t rows = labels.classes.size();
    const ImportSummary& summary = job_.summary;
    if (!array_ && !labels_) job_.note("no labels were given, so no ", unit(), " has one");
    if (!labels_ && (sources_.label_format != LabelFormat::table || sources_.labels.text.separator))
      job_.warn(
          "--labels-format and --labels-separator were not used, because no table has labels");
    if (!array_ && !labels_ && !sources_.missing_labels.empty())
      job_.warn("--labels-missing was not used, because there are no labels");
    if (array_ && summary.labelled != rows)
      job_.note(sources_.labels.path, ": ", rows - summary.labelled, " of ", rows, " ", unit(),
                "s have no label");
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
    if (intake_.prepared && !intake_.graphs && joins_graphs(*intake_.prepared, sources_) &&
        job_.summary.labelled != 0) {
      fail(intake_.prepared->folder,
           ": it was made of several graphs, and a new split would put nodes of one graph in "
           "training and in testing; import the original files again with --split, give each "
           "node's graph (--graphs), or give your own splits (--splits)");
    }
    if (intake_.graphs && !is_set_ && intake_.graphs->size() > 1) {
      const GraphSet& graphs = *intake_.graphs;
      intake_.need((12 * classes.size()) + (9 * graphs.size()), job_.out, "the splits");
      return deal_groups(job_, classes, graphs.graph_of, graphs.size(), sources_.split, "node",
                         "graph");
    }
    if (!intake_.node_times.empty() && job_.summary.labelled != 0) return split_in_time(classes);
    SplitLists splits = random_split(classes, sources_.split, job_.options.seed);
    if (job_.summary.labelled != 0) {
      job_.note(
          "no splits were given, so ",
          job_.summary.task == Task::multiclass ? "each class was" : text("the ", unit(), "s were"),
          " split at random, with the seed ", job_.options.seed, ": ",
          describe_sizes(splits, unit()));
    }
    return splits;
  }

  SplitLists split_in_time(const std::vector<Label>& classes) const {
    SplitLists splits = split_by_time(
        classes, [&](NodeId node) { return intake_.node_times[node]; }, sources_.split);
    job_.note("no splits were given, so the nodes were split by time, with the latest to test: ",
              describe_sizes(splits, "node"));
    const auto is_empty = [&](std::size_t i) {
      return splits.at(i).empty() && sources_.split.at(i) > 0;
    };
    if (is_empty(1) || is_empty(2))
      job_.warn("no node is left to ", is_empty(2) ? "test" : "validate",
                " on, because the labelled nodes have too few different times; give --splits");
    return splits;
  }

  /// Turns a split that lists graphs or nodes into one that lists whichever have the labels.
  std::vector<NodeId> as_labelled(std::vector<NodeId> split, bool is_of_graphs,
                                  const std::filesystem::path& origin) {
    if (!intake_.graphs || is_of_graphs == is_set_) return split;
    return is_of_graphs ? nodes_in(*intake_.graphs, split)
                        : graphs_of(*intake_.graphs, split, is_in_split_, origin);
  }

  SplitLists read_names(Table& table, const NodeColumns& columns) {
    SplitLists splits;
    {
      const GraphsAsNodes scope(intake_, table.is_of_graphs);
      splits = read_split_names(intake_, table, columns);
    }
    for (std::vector<NodeId>& split : splits)
      split = as_labelled(std::move(split), table.is_of_graphs, table.path());
    return splits;
  }

  std::optional<SplitLists> read_splits() {
    const SourceFile& source = sources_.splits;
    if (is_declined(source) && !is_given(sources_.train)) return std::nullopt;
    const bool with_features = !is_declined(source) && is_in_feature_table(source, "--splits");
    if (is_given(sources_.train))
      return read_split_files({sources_.train, sources_.val, sources_.test});
    if (with_features && !features_->splits().values.empty())
      return read_names(features_->table(), features_->splits());
    if (!source.path.empty() && is_array(source.path))
      return read_split_files(split_arrays_in(source));
    if (!source.path.empty()) {
      Table table = intake_.table(source, {"--splits"});
      table.is_of_graphs = has_rows_of_graphs(intake_, table, source);
      const NodeColumns columns = split_columns_of(table, source);
      if (!columns.id && !table.is_of_graphs) intake_.check_row_order(source, "--splits");
      return read_names(table, columns);
    }
    const auto column = table_ ? table_->find(Meaning::split) : std::nullopt;
    if (!column || !labels_) return std::nullopt;
    job_.note(table_->path(), ": ", table_->describe(*column), " has the splits");
    return read_names(*table_, {labels_->id_column(), {*column}});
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

  /// An array of numbers lists whichever have the labels, unless it comes with a folder.
  bool lists_graphs(const SourceFile& source, const Array& array) const {
    if (const PreparedSource* prepared = intake_.prepared_with(source))
      return intake_.graphs && is_present(prepared->folder / graph_offsets_name);
    return !has_entries_of_nodes(array) &&
           (is_set_ || source.id_column == "none" || array.type().kind == NpyType::Kind::boolean);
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
      bool is_of_graphs = false;
      if (is_in_feature_table(source, flag)) {
        splits.at(i) = file.read_mask(features_->table(), features_->splits().id);
      } else if (is_array(source.path)) {
        const Array array = intake_.arrays.open(source, part);
        is_of_graphs = lists_graphs(source, array);
        const GraphsAsNodes scope(intake_, is_of_graphs);
        splits.at(i) = file.read(array);
      } else {
        Table table = intake_.table(source, {flag});
        is_of_graphs = table.is_of_graphs = has_rows_of_graphs(intake_, table, source, is_set_);
        const GraphsAsNodes scope(intake_, is_of_graphs);
        splits.at(i) = file.read(std::move(table), splits);
      }
      splits.at(i) = as_labelled(std::move(splits.at(i)), is_of_graphs,
                                 source.path.empty() ? sources_.features.path : source.path);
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
  bool are_of_graphs_ = false;  ///< Whether the labels' file has a row for each graph.
  bool is_set_ = false;
  std::vector<bool> is_in_split_;  ///< By graph, where the splits list nodes.
};

}  // namespace sagebrush::detail

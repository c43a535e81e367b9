#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <future>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "sagebrush/data/detail/prepared_folder.hpp"
#include "sagebrush/data/detail/split_overlap.hpp"
#include "sagebrush/import/detail/graph_stage.hpp"
#include "sagebrush/import/detail/row_stage.hpp"
#include "sagebrush/import/nodes/feature_matrix.hpp"
#include "sagebrush/import/nodes/feature_table.hpp"
#include "sagebrush/import/nodes/label_file.hpp"
#include "sagebrush/import/nodes/splits.hpp"

namespace sagebrush::detail {

/// Imports loose files. Features come first, because they say who the nodes are.
class FileImporter {
 public:
  FileImporter(ImportJob& job, const ImportSources& sources)
      : job_(job), sources_(sources), intake_(job, sources), nodes_(intake_.nodes) {}

  void run() {
    check_request();
    DraftFolder folder(job_.out, prepared_folder, job_.options.overwrite);
    const std::filesystem::path& draft = folder.draft();
    FeatureConverter features(read_all_but_features(draft), job_.options.dtype, job_.options.fill);
    nodes_ = Nodes("", 0);
    RowStage rows(job_, features, sources_.edges.path);
    rows.check_memory(0);
    rows.check_space(draft);
    rows.finish(draft, task_);
    folder.commit();
  }

 private:
  void check_request() const {
    RowStage::check_request(job_);
    if (sources_.edges.path.empty()) fail(job_.out, ": no edges are given; name them (--edges)");
    for (const SourceFile* file :
         {&sources_.edges, &sources_.features, &sources_.labels, &sources_.train, &sources_.val,
          &sources_.test, &sources_.splits, &sources_.edge_weights, &sources_.edge_features}) {
      if (file->path.empty()) continue;
      if (has_name(file->path)) check_folder_spares(job_.out, file->path);
    }
    const auto& [train, val, test] = sources_.split;
    if (const bool valid = train > 0 && val >= 0 && test >= 0 && train + val + test < 1.000001;
        !valid)
      fail(job_.out, ": the shares of the splits must be positive, and add up to at most 1");
    if (is_given(sources_.splits) && is_given(sources_.train))
      fail(job_.out, ": the splits are given twice; give --splits, or --train, --val and --test");
    if (!is_given(sources_.train) && (is_given(sources_.val) || is_given(sources_.test)))
      fail(job_.out, ": some splits are given, but not the one to train on; add it (--train)");
  }

  /// False for a scratch file. A wrong path throws, and so fails before the work starts.
  static bool has_name(const std::filesystem::path& path) {
    std::error_code ignored;
    return std::filesystem::is_directory(path, ignored) ||
           open_finished(path).status().st_nlink != 0;
  }

  static bool is_given(const SourceFile& file) {
    return !file.path.empty() || !file.columns.empty();
  }

  /// Writes the draft's other files, and returns the features.
  Array read_all_but_features(const std::filesystem::path& draft) {
    EdgeFile edges(intake_);
    const std::optional<Array> features = open_features(edges);
    if (sources_.nodes) {
      if (!nodes_.is_open() && nodes_.size() != *sources_.nodes)
        fail(nodes_.origin(), ": it has ", nodes_.size(), " rows, but there are said to be ",
             *sources_.nodes, " nodes; give each a row");
      intake_.count_nodes("the given count", *sources_.nodes);
    }
    if (const auto count = edges.node_count()) intake_.count_nodes(sources_.edges.path, *count);
    open_labels();
    if (!nodes_.is_open()) intake_.need(8 * nodes_.size(), nodes_.origin(), "its nodes");

    GraphStage graph(intake_);
    const Table* doubted = sources_.nodes || edges.node_count() ? nullptr : numbered_table();
    edges.read([&](auto ends, auto weights) {
      graph.add(ends, weights);
      if (doubted && std::count(ends.begin(), ends.end(), nodes_.size() - 1) != 0)
        doubted = nullptr;
    });
    if (doubted != nullptr) doubted->refuse_doubtful_first_row();
    if (nodes_.is_open()) {
      if (labels_) labels_->add_nodes();
      nodes_.close(sources_.edges.path);
    }
    graph.make_room(labels_ ? labels_->bytes() : 12 * nodes_.size());
    if (nodes_.size() == 0)
      fail(sources_.edges.path,
           ": it has no edges, and so no nodes; check that this is the right file");
    // Many ids are written beside the stages that follow, parts of which leave a core idle.
    const auto when = nodes_.size() >= 1U << 20U ? std::launch::async : std::launch::deferred;
    std::future<void> ids = std::async(when, [&] {
      if (nodes_.is_plain()) return;
      write_names(draft / node_ids_name, nodes_.size(),
                  [&](NodeId node) { return nodes_.id(node); });
    });
    if (feature_table_) write_names(draft / feature_names_name, feature_table_->names());
    write_labels_and_splits(draft);
    return_freed_memory();
    graph.write(draft, !sources_.edge_features.path.empty());
    write_edge_features(draft);
    ids.get();
    return features ? *features : ones();
  }

  /// The table that counted the nodes, if its first row could be the header that pandas numbers.
  /// An edge of the last node shows that it is not.
  const Table* numbered_table() {
    if (!nodes_.is_counted()) return nullptr;
    const Table* table = nullptr;
    if (label_table_ && sources_.features.path.empty()) table = label_table_.get();
    if (feature_table_) table = &feature_table_->table();
    if (table == nullptr || !table->may_have_numbered_header()) return nullptr;
    return table->width() > 1 && table->profile(0).counts_up() ? nullptr : table;
  }

  std::optional<Array> open_features(const EdgeFile& edges) {
    const SourceFile& source = sources_.features;
    if (source.path.empty()) return std::nullopt;
    if (!ArrayFile::recognises(source.path)) return read_feature_table();
    const ArrayFile file(source.path, job_.scratch);
    Array array = open_array(file, source, "features");
    if (array.shape().empty())
      fail(array.path(), ": this is one number, not rows; give it a shape [nodes, ...]");
    if (file.row_names().empty() || source.id_column == "none") {
      intake_.count_nodes(array.path(), array.shape()[0]);
    } else {
      list_files(file, edges.names_nodes_in_words());
    }
    return array;
  }

  /// A file's name is its node's id. If the edges have numbers, the one that ends the name is.
  void list_files(const ArrayFile& folder, bool in_words) {
    for (const std::string_view name : folder.row_names()) {
      const auto number =
          in_words
              ? parse_whole(name)
              : parse_digits<std::int64_t>(name.substr(name.find_last_not_of("0123456789") + 1));
      if (name.find_first_of("\r\n") != std::string_view::npos ||
          !nodes_.list(number ? Name{*number} : Name{0, name})) {
        fail(folder.path(), ": the name ", in_quotes(name), " gives its node no id of its own; ",
             "rename it, or take the files in their order (--features-id none)");
      }
    }
    intake_.close_list(folder.path());
  }

  /// Its numbers wait in a scratch file.
  Array read_feature_table() {
    const std::filesystem::path& path = sources_.features.path;
    if (const TextFile matrix = intake_.text_file(Blob(path)); MatrixMarket::recognises(matrix))
      return read_feature_matrix(intake_, matrix);
    feature_table_ = std::make_unique<FeatureTable>(intake_, Blob(path));
    FeatureTable& table = *feature_table_;
    File file = scratch_file(job_.scratch);
    const auto write = [&](std::size_t at, auto bytes) { file.write(at, bytes); };
    Appender<float> out(write, 0);
    table.read([&](std::span<const float> row) {
      for (const float value : row) out.push(value);
    });
    out.flush();
    return spooled_rows(path, std::move(file), {nodes_.size(), table.width()});
  }

  Array ones() {
    job_.note("no features were given, so every node has the one feature 1; ",
              "train will use a trainable embedding in its place");
    const auto read = [](std::size_t at, std::span<std::byte> out) {
      constexpr auto one = std::bit_cast<std::array<std::byte, sizeof(float)>>(1.0F);
      for (std::byte& byte : out) byte = one.at(at++ % one.size());
    };
    return {Blob("ones", nodes_.size() * sizeof(float), read),
            NpyType::of<float>(),
            {nodes_.size(), 1}};
  }

  /// Whether a part comes from the features' table. Throws if it should, and there is none.
  bool is_in_feature_table(const SourceFile& file, std::string_view flag) const {
    if (file.path.empty() && !file.columns.empty() && !feature_table_) {
      fail(job_.out, ": ", flag, "-columns is given, but no table; give ", flag,
           " a file, or --features a table");
    }
    return feature_table_ && (file.path.empty() || file.path == sources_.features.path);
  }

  void open_labels() {
    const SourceFile& source = sources_.labels;
    if (is_in_feature_table(source, "--labels")) {
      if (!feature_table_->labels().values.empty()) {
        labels_ =
            std::make_unique<LabelFile>(intake_, feature_table_->table(), feature_table_->labels());
      } else if (!source.path.empty()) {
        fail(source.path, ": no column is known to have the labels; name it (--labels-columns)");
      }
    } else if (!source.path.empty() && ArrayFile::recognises(source.path)) {
      const ArrayFile file(source.path, job_.scratch);
      labels_ = std::make_unique<LabelFile>(intake_, open_array(file, source, "labels"));
      if (const auto names = file.npz_member("class_names"); names && source.array.empty())
        labels_->name_classes(*names);
    } else if (!source.path.empty()) {
      label_table_ =
          std::make_unique<Table>(intake_.table(Blob(source.path), source, {"--labels", 1, true}));
      Table& table = *label_table_;
      const NodeColumns columns = LabelFile::columns_of(table, source);
      if (!nodes_.is_open() && !nodes_.is_counted() && source.id_column.empty() &&
          columns.id == 0 && has_index_column(table) && table.profile(0).counts_up()) {
        fail(table.path(), ": its first column could be ids of ", nodes_.origin(), ", or could ",
             "only count the rows; say which with --labels-id 1 or --labels-id none");
      }
      if (table.width() > 1) {
        job_.note(table.path(), ": ",
                  columns.values.size() == 1 ? table.describe(columns.values[0]) + " has the labels"
                                             : text(columns.values.size(), " columns are targets"),
                  "; ", describe_ids(table, columns));
      }
      labels_ = std::make_unique<LabelFile>(intake_, table, columns);
    }
  }

  void write_labels_and_splits(const std::filesystem::path& draft) {
    const std::size_t nodes = nodes_.size();
    const ImportedLabels labels =
        labels_ ? labels_->read() : ImportedLabels{std::vector<Label>(nodes, -1)};
    if (!labels_) job_.note("no labels were given, so no node has one");
    if (labels.targets.empty()) {
      save_npy(draft / "labels.npy", labels.classes);
    } else {
      const std::size_t width = labels.targets.size() / nodes;
      save_npy(draft / "labels.npy", labels.targets,
               width == 1 ? Extents{nodes} : Extents{nodes, width});
    }
    write_names(draft / class_names_name, labels.names);
    task_ = labels.task;
    const SplitLists splits = find_splits(labels.classes);
    SplitOverlap overlap(nodes);
    for (std::size_t i = 0; i < splits.size(); ++i) {
      if (i == 0 || !splits.at(i).empty())
        save_npy(draft / text(split_parts.at(i), "_idx.npy"), splits.at(i));
      const std::filesystem::path& source = parts_.at(i)->path;
      overlap.add(text(split_parts.at(i), source.empty() ? "" : text(" (", source, ")")),
                  splits.at(i));
    }
    if (overlap.found()) job_.warn(overlap.description(), split_overlap_cure);
  }

  SplitLists find_splits(std::span<const Label> classes) {
    const SourceFile& source = sources_.splits;
    const bool with_features = is_in_feature_table(source, "--splits");
    if (is_given(sources_.train)) return read_split_files();
    if (with_features && !feature_table_->splits().values.empty())
      return read_split_names(intake_, feature_table_->table(), feature_table_->splits());
    if (!source.path.empty()) {
      Table table = intake_.table(Blob(source.path), source, {"--splits"});
      return read_split_names(intake_, table, split_columns_of(table, source));
    }
    if (const auto column = label_table_ ? label_table_->find(Meaning::split) : std::nullopt) {
      job_.note(label_table_->path(), ": ", label_table_->describe(*column), " has the splits");
      return read_split_names(intake_, *label_table_, {labels_->id_column(), {*column}});
    }
    SplitLists splits = random_split(classes, sources_.split, job_.options.seed);
    if (labels_) {
      job_.note("no splits were given, so each class was split at random, with the seed ",
                job_.options.seed, ": ", splits[0].size(), " nodes to train, ", splits[1].size(),
                " to validate and ", splits[2].size(), " to test");
    }
    return splits;
  }

  SplitLists read_split_files() {
    SplitLists splits;
    for (std::size_t i = 0; i < splits.size(); ++i) {
      const SourceFile& source = *parts_.at(i);
      if (!is_given(source)) continue;
      const char* const part = split_parts.at(i);
      SplitFile file(intake_, source, part);
      if (is_in_feature_table(source, text("--", part))) {
        splits.at(i) = file.read_mask(feature_table_->table(), feature_table_->splits().id);
      } else if (ArrayFile::recognises(source.path)) {
        splits.at(i) = file.read(open_array(ArrayFile(source.path, job_.scratch), source, part));
      } else {
        splits.at(i) = file.read(Blob(source.path), splits);
      }
    }
    return splits;
  }

  void write_edge_features(const std::filesystem::path& draft) {
    const SourceFile& source = sources_.edge_features;
    if (source.path.empty()) return;
    FeatureConverter rows(ArrayFile(source.path, job_.scratch).open(source.array), std::nullopt,
                          job_.options.fill);
    if (const std::size_t edges = job_.summary.edge_counts.listed; rows.format().rows != edges) {
      fail(source.path, ": it has ", rows.format().rows, " rows, but there are ", edges,
           " edges; give each a row");
    }
    const auto progress = job_.stage("edge features");
    RowMover(rows, draft / edge_features_name, progress).write({}, 0);
    if (const std::string note = rows.filling_note(); !note.empty()) job_.note(note);
  }

  ImportJob& job_;
  const ImportSources& sources_;
  std::array<const SourceFile*, 3> parts_{&sources_.train, &sources_.val, &sources_.test};
  Intake intake_;
  Nodes& nodes_;
  std::unique_ptr<FeatureTable> feature_table_;
  std::unique_ptr<Table> label_table_;
  std::unique_ptr<LabelFile> labels_;
  std::optional<Task> task_;
};

}  // namespace sagebrush::detail

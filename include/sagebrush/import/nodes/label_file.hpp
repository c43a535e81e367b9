#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/data/detail/node_labels.hpp"
#include "sagebrush/import/formats/npy_text.hpp"
#include "sagebrush/import/nodes/node_table.hpp"

namespace sagebrush::detail {

struct ImportedLabels {
  /// For each node its class, or 0 if it has targets, or -1.
  std::vector<Label> classes{};
  std::vector<std::string> names{};  ///< Of the classes or the targets, if they have any.
  std::vector<float> targets{};      ///< A row for each node. Empty if there are classes.
  std::optional<Task> task{};        ///< Nothing if the labels fit none without being told.
};

/// Reads labels from a table or an array.
class LabelFile {
 public:
  LabelFile(Intake& intake, Array array)
      : intake_(intake), path_(array.path()), array_(std::move(array)) {
    const Extents& shape = array_->shape();
    if (shape.empty() || shape.size() > 2 || array_->size() == 0) {
      fail(path_, ": the shape is ", shape_text(shape),
           "; give each node one class number, or a row of targets");
    }
    width_ = shape.size() == 2 ? shape[1] : 1;
    intake.count_nodes(path_, shape[0]);
  }

  /// Names the class numbers of an array by an .npy file of text. Labels do without names, so a
  /// file that does not fit is only noted.
  void name_classes(const Blob& file) {
    try {
      intake_.need(saturating_mul(file.size(), 40), file.path(), "the names");
      names_ = read_npy_text(file);
    } catch (const Error& error) {
      intake_.job.note("the class names were left out: ", error.what());
    }
  }

  /// The table must outlive this.
  LabelFile(Intake& intake, Table& table, NodeColumns columns)
      : intake_(intake),
        path_(table.path()),
        table_(&table),
        columns_(std::move(columns)),
        width_(columns_.values.size()) {
    if (table.width() == 2) table.allow_missing_last();
    if (!intake.nodes.is_open()) return;
    if (!columns_.id) {
      if (table.layout().first_row_is_doubtful && !first_label_recurs())
        table.refuse_doubtful_first_row();
      // Only the edges can tell whether empty lines stand for nodes.
      const RowCount count = count_rows(table);
      if (count.rows == count.lines || table.width() != 1) intake.count_nodes(path_, count.rows);
    }
  }

  /// For a table that has only labels.
  static NodeColumns columns_of(const Table& table, const SourceFile& file) {
    if (table.layout().rows.empty())
      fail(table.path(), ": it has no rows; check that this is the right file");
    if (table.layout().rows.size() == 1 && table.width() > 2 && table.layout().names.empty())
      fail(table.path(), ": all its labels are in one line; give each node a line of its own");
    std::vector<std::size_t> values = named_columns(table, file, "--labels");
    for (const Meaning meaning : {Meaning::label, Meaning::target}) {
      if (const auto named = table.find(meaning); named && values.empty()) values = {*named};
    }
    const std::optional<std::size_t> id =
        find_id_column(table, file, values, table.width() == 2 || !values.empty());
    if (values.empty()) {
      values = other_columns(table, id);
      std::erase(values, table.find(Meaning::split));
    }
    if (values.empty())
      fail(table.path(), ": no column is left for labels; name it (--labels-columns, --labels-id)");
    // A title such as "Label file" passes for a header.
    if (const ColumnProfile first = table.profile(0);
        !id && file.id_column.empty() && file.columns.empty() && table.width() > 1 &&
        values[0] == 0 && first.rows > 2 && first.is_whole() && first.distinct == first.rows) {
      fail(table.path(), ": ", table.describe(0),
           " could be ids or labels; say which with --labels-id and --labels-columns");
    }
    return {id, values};
  }

  std::optional<std::size_t> id_column() const { return columns_.id; }

  /// While the nodes are open, those that have a label and no edge join them.
  void add_nodes() {
    if (table_ == nullptr || !columns_.id) return;
    check_row_numbers();
    const std::size_t before = intake_.nodes.size();
    std::size_t rows = 0;
    for (table_->rewind(); table_->next(); ++rows) {
      const std::size_t known = intake_.nodes.size();
      intake_.nodes.code(table_->name((*table_)[*columns_.id], "id"));
      first_is_new_ = first_is_new_ || (rows == 0 && intake_.nodes.size() != known);
    }
    if (first_is_new_ && table_->layout().first_row_is_doubtful && !first_label_recurs())
      table_->refuse_doubtful_first_row();
    if (first_is_new_ && table_->may_have_numbered_header()) table_->refuse_doubtful_first_row();
    const std::size_t added = intake_.nodes.size() - before;
    if (added == rows && before != 0) {
      fail(path_, ": none of its ids is in ", intake_.sources.edges.path,
           "; name the column of ids (--labels-id), and spell them alike in both");
    }
    if (added != 0) intake_.job.note(path_, ": nodes that have a label and no edge: ", added);
  }

  /// What reading the labels and then the splits takes.
  std::size_t bytes() const { return saturating_mul(intake_.nodes.size(), 4 * (width_ + 3)); }

  ImportedLabels read() {
    const std::size_t nodes = intake_.nodes.size();
    intake_.need(bytes(), path_, "the labels and splits");
    ImportedLabels labels{.classes = std::vector<Label>(nodes, -1)};
    if (array_) labels.targets = array_->read_all<float>();
    if (array_ || read_numbers(labels.targets)) {
      interpret(labels);
    } else {
      labels.targets = std::vector<float>();
      read_names(labels);
    }
    if (!names_.empty() && labels.names.empty() && labels.targets.empty()) attach_names(labels);
    settle_task(labels);
    const auto missing = std::count_if(labels.classes.begin(), labels.classes.end(),
                                       [](Label label) { return label < 0; });
    if (missing != 0) {
      intake_.job.note(path_, ": ", missing, " of ", nodes, " nodes have no label",
                       first_missing_.empty() ? "" : ", such as by " + first_missing_);
    }
    return labels;
  }

 private:
  std::optional<Task> task() const {
    return intake_.sources.task ? intake_.sources.task : intake_.job.options.task;
  }
  std::string_view field(std::size_t i) const { return (*table_)[columns_.values[i]]; }

  void settle_task(ImportedLabels& labels) const {
    // Columns are the targets, or else the classes of one-hot rows.
    if (table_ != nullptr && (width_ != 1 || !labels.targets.empty()))
      labels.names = column_names(*table_, columns_.values);
    if (labels.targets.empty()) {
      labels.task = Task::multiclass;
      check_class_numbers(path_, labels.classes);
      note_unused_classes(labels);
    } else if (const std::optional<Task> given = task()) {
      check_targets(path_, *given, labels.targets, width_);
      labels.task = given;
    } else {
      const Task guess = suggested_task(labels.targets, width_);
      if (fit_task(guess, labels.targets, width_)) {
        labels.task = guess;
      } else {
        labels.names.clear();
      }
    }
  }

  void note_unused_classes(const ImportedLabels& labels) const {
    const std::size_t classes = Labels(labels.classes).classes();
    if (!labels.names.empty() || classes < 16) return;
    std::vector<bool> has_node(classes);
    for (const Label label : labels.classes) {
      if (label >= 0) has_node[static_cast<std::size_t>(label)] = true;
    }
    const auto used = static_cast<std::size_t>(std::count(has_node.begin(), has_node.end(), true));
    if (2 * used >= classes) return;
    intake_.job.warn(path_, ": its labels make ", classes, " classes, of which only ", used,
                     " have a node; for targets, say --task regression; for codes, ",
                     array_ ? "number the classes from 0" : "say --task multiclass");
  }

  /// R numbers its rows from 1 and pandas from 0. As the ids of edges that count from the other,
  /// they would move every label by one node.
  void check_row_numbers() {
    if (!intake_.sources.labels.id_column.empty()) return;
    const ColumnProfile ids = table_->profile(columns_.id.value_or(0));
    if (!ids.counts_up()) return;
    const Nodes& nodes = intake_.nodes;
    const auto rows = static_cast<std::int64_t>(count_rows(*table_).rows);
    const std::int64_t first = ids.wholes[0];
    const bool is_shifted =
        first == 0 ? !nodes.has(0) && nodes.has(rows) : nodes.has(0) && !nodes.has(rows);
    if (!is_shifted || std::cmp_greater(nodes.size(), rows)) return;
    fail(path_, ": its ids count from ", first, ", and those of ", intake_.sources.edges.path,
         " from ", 1 - first, "; say --labels-id none --first-id ", 1 - first,
         " if they only number the rows, or else --labels-id ", columns_.id.value_or(0) + 1);
  }

  bool first_label_recurs() {
    table_->rewind();
    table_->next();
    const std::string first(field(0));
    while (table_->next()) {
      if (field(0) == first) return true;
    }
    return false;
  }

  bool is_absent(std::string_view label) {
    if (!is_missing(label)) return false;
    if (first_missing_.empty())
      first_missing_ = text(in_quotes(label), " in line ", table_->line());
    return true;
  }

  [[noreturn]] void refuse_second_label(NodeId node) const {
    table_->refuse("gives node ", intake_.nodes.id(node).shown(),
                   " a second label; give each node ",
                   "one row, with a column for each target, or give the layout (--labels-id, ",
                   "--labels-delimiter)");
  }

  /// Whether the labels are one column, some of which is not numbers.
  bool has_words() {
    if (width_ != 1 || task().value_or(Task::multiclass) != Task::multiclass) return false;
    for (table_->rewind(); table_->next();) {
      if (is_missing(field(0)) || table_->number(field(0))) continue;
      first_word_ = text(in_quotes(field(0)), " in line ", table_->line());
      return true;
    }
    return false;
  }

  /// False if the labels are to be read as names.
  bool read_numbers(std::vector<float>& values) {
    if ((width_ == 1 && task() == Task::multiclass) || has_words()) return false;
    values.assign(intake_.nodes.size() * width_, std::numeric_limits<float>::quiet_NaN());
    for_each_node(intake_, *table_, columns_.id, "labels", [&](NodeId node) {
      for (std::size_t i = 0; i < width_; ++i) {
        if (is_absent(field(i))) continue;
        std::optional<double> number = table_->number(field(i));
        if (const std::optional<bool> truth = parse_truth(field(i))) number = *truth ? 1 : 0;
        if (!number || !std::isfinite(static_cast<float>(*number))) {
          table_->refuse("has ", in_quotes(field(i)), " in ", table_->describe(columns_.values[i]),
                         ", which is no finite number; mend it, or name the one column of classes ",
                         "(--labels-columns, --labels-id, --labels-delimiter)");
        }
        float& value = values[(node * width_) + i];
        if (!std::isnan(value) && value != static_cast<float>(*number)) refuse_second_label(node);
        value = static_cast<float>(*number);
      }
    });
    return true;
  }

  void read_names(ImportedLabels& labels) {
    IdTable names(path_, std::min(intake_.room() / 8, MiB(64)));
    std::vector<IdTable::Code> codes(labels.classes.size(), no_node);
    for_each_node(intake_, *table_, columns_.id, "labels", [&](NodeId node) {
      if (is_absent(field(0))) return;
      const IdTable::Code code = names.add(table_->name(field(0), "label"));
      if (codes[node] != no_node && codes[node] != code) refuse_second_label(node);
      codes[node] = code;
    });
    const std::vector<IdTable::Code> order = names.sorted();
    names.number(order);
    for (const IdTable::Code code : order) labels.names.push_back(names.name(code).spelling());
    for (std::size_t node = 0; node < codes.size(); ++node) {
      if (codes[node] != no_node)
        labels.classes[node] = static_cast<Label>(names.number_of(codes[node]));
    }
    note_lookalikes(labels.names);
    if (!first_word_.empty() && names.word_count() < names.size()) {
      intake_.job.note(path_, ": some labels are numbers and some are words, such as ", first_word_,
                       "; each is the name of a class");
    }
  }

  void note_lookalikes(const std::vector<std::string>& names) const {
    if (names.size() > 1024) return;  // These are no names that someone typed.
    std::map<std::string, std::string_view> seen;
    for (const std::string& name : names) {
      const auto [earlier, is_new] = seen.emplace(folded(name), name);
      if (is_new || kind_of(name) != FieldKind::text) continue;
      intake_.job.note(path_, ": ", in_quotes(earlier->second), " and ", in_quotes(name),
                       " look alike, but are two classes");
      return;
    }
  }

  void attach_names(ImportedLabels& labels) {
    const auto has_name = [&](Label label) { return std::cmp_less(label, names_.size()); };
    if (std::all_of(labels.classes.begin(), labels.classes.end(), has_name) &&
        std::all_of(names_.begin(), names_.end(), can_be_name)) {
      labels.names = std::move(names_);
    } else {
      intake_.job.note(path_, ": the class names were left out, because a class has none, or one ",
                       "that is too long or has a control character");
    }
  }

  /// Whole numbers in one column are classes, unless the task says otherwise.
  void interpret(ImportedLabels& labels) const {
    std::size_t present = 0;
    bool whole = true;
    bool signs = true;
    float least = 0;
    float largest = 0;
    for (std::size_t i = 0; i < labels.targets.size(); ++i) {
      const float value = labels.targets[i];
      if (std::isnan(value)) continue;
      if (std::isinf(value))
        fail(path_, ": row ", i / width_, " has ", value, "; mark what is missing with NaN");
      labels.classes[i / width_] = 0;
      ++present;
      whole = whole && value == std::floor(value);
      signs = signs && std::abs(value) == 1;
      least = std::min(least, value);
      largest = std::max(largest, value);
    }
    if (width_ != 1) {
      interpret_columns(labels, whole && (least < 0 || largest > 1));
      return;
    }
    if (!whole || task().value_or(Task::multiclass) != Task::multiclass) return;
    if (largest >= 0x1p24F || (largest >= 0x1p16F && largest > static_cast<float>(present))) {
      fail(path_, ": its labels go up to ", largest, ", too far for class numbers; say --task ",
           array_ ? "regression, or number the classes from 0" : "multiclass or --task regression");
    }
    signs = signs && least == -1 && largest == 1;
    if (signs) {
      labels.names = {"-1", "1"};
      intake_.job.note(path_, ": -1 and 1 were taken as the names of two classes");
    } else if (least < -1) {
      intake_.job.note(path_, ": negative labels mean none; for targets, say --task regression");
    }
    for (std::size_t node = 0; node < labels.classes.size(); ++node) {
      if (labels.classes[node] < 0) continue;
      labels.classes[node] =
          static_cast<Label>(std::max(labels.targets[node], signs ? 0.0F : -1.0F));
    }
    labels.targets = std::vector<float>();
  }

  /// Several columns are targets, unless the task makes them the classes of one-hot rows.
  void interpret_columns(ImportedLabels& labels, bool may_be_classes) const {
    if (may_be_classes && !task()) {
      fail(path_, ": its ", width_,
           " columns of whole numbers could be targets, or could hold ids and classes; say --task "
           "regression",
           array_ ? ", or save one column"
                  : ", or name the columns (--labels-id, --labels-columns)");
    }
    if (task() != Task::multiclass) return;
    for (std::size_t node = 0; node < labels.classes.size(); ++node) {
      if (labels.classes[node] < 0) continue;
      const auto row = std::span(labels.targets).subspan(node * width_, width_);
      const auto hot = std::find(row.begin(), row.end(), 1.0F);
      const bool has_class = hot != row.end();
      if (std::count(row.begin(), row.end(), 0.0F) + (has_class ? 1 : 0) != std::ssize(row)) {
        fail(path_, ": node ", intake_.nodes.id(static_cast<NodeId>(node)).shown(),
             " is not one-hot; give it one 1 and otherwise 0, or leave --task multiclass out");
      }
      labels.classes[node] = has_class ? static_cast<Label>(hot - row.begin()) : -1;
    }
    labels.targets = std::vector<float>();
  }

  Intake& intake_;
  std::filesystem::path path_;
  std::optional<Array> array_;
  Table* table_ = nullptr;
  NodeColumns columns_;
  std::size_t width_ = 1;
  std::vector<std::string> names_;
  bool first_is_new_ = false;
  std::string first_missing_;
  std::string first_word_;
};

}  // namespace sagebrush::detail

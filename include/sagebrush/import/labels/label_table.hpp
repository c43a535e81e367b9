#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/import/labels/label_cells.hpp"

namespace sagebrush::detail {

/// Matches the rows of a table of labels to the nodes.
class LabelTable {
 public:
  /// The table must outlive this.
  LabelTable(Intake& intake, Table& table, NodeColumns columns)
      : intake_(intake), table_(table), columns_(std::move(columns)) {
    if (table.width() == 2) table.allow_missing_last();
    if (!intake.nodes.is_open() || columns_.id) return;
    if (table.layout().first_row_is_doubtful && !first_label_recurs())
      table.refuse_doubtful_first_row();
    // Only the edges can tell whether empty lines stand for nodes.
    const RowCount count = count_rows(table);
    if (count.rows == count.lines || table.width() != 1)
      intake.count_nodes(table.path(), count.rows);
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
    if (!columns_.id) return;
    check_row_numbers();
    const std::size_t before = intake_.nodes.size();
    const std::string example = before == 0 ? "" : intake_.nodes.any_id().shown();
    std::size_t rows = 0;
    bool first_is_new = false;
    for (table_.rewind(); table_.next(); ++rows) {
      const std::size_t known = intake_.nodes.size();
      intake_.nodes.code(table_.name(table_[*columns_.id], "id"));
      first_is_new = first_is_new || (rows == 0 && intake_.nodes.size() != known);
    }
    if (first_is_new && table_.layout().first_row_is_doubtful && !first_label_recurs())
      table_.refuse_doubtful_first_row();
    if (first_is_new && table_.may_have_numbered_header()) table_.refuse_doubtful_first_row();
    const std::size_t added = intake_.nodes.size() - before;
    if (added == rows && before != 0) {
      fail(table_.path(), ": none of its ids is in ", intake_.sources.edges.path,
           ", whose ids are such as ", example,
           "; name the column of ids (--labels-id), and spell them alike in both");
    }
    if (added != 0)
      intake_.job.note(table_.path(), ": nodes that have a label and no edge: ", added);
  }

  std::size_t width() const { return columns_.values.size(); }

  ImportedLabels read() {
    LabelCells cells(intake_, table_, columns_);
    ImportedLabels labels = cells.read();
    if (const std::size_t missing = labels.classes.size() - labels.labelled(); missing != 0) {
      intake_.job.note(
          table_.path(), ": ", missing, " of ", labels.classes.size(), " ", intake_.nodes.unit(),
          "s have no label",
          cells.first_missing().empty() ? "" : ", such as by " + cells.first_missing());
    }
    return labels;
  }

 private:
  /// R numbers its rows from 1 and pandas from 0. As the ids of edges that count from the other,
  /// they would move every label by one node.
  void check_row_numbers() {
    if (!intake_.sources.labels.id_column.empty()) return;
    const ColumnProfile ids = table_.profile(columns_.id.value_or(0));
    if (!ids.counts_up()) return;
    const Nodes& nodes = intake_.nodes;
    const auto rows = static_cast<std::int64_t>(count_rows(table_).rows);
    const std::int64_t first = ids.wholes[0];
    const bool is_shifted =
        first == 0 ? !nodes.has({0}) && nodes.has({rows}) : nodes.has({0}) && !nodes.has({rows});
    if (!is_shifted || std::cmp_greater(nodes.size(), rows)) return;
    fail(table_.path(), ": its ids count from ", first, ", and those of ",
         intake_.sources.edges.path, " from ", 1 - first, "; say --labels-id none --first-id ",
         1 - first, " if they only number the rows, or else --labels-id ",
         columns_.id.value_or(0) + 1);
  }

  bool first_label_recurs() {
    table_.rewind();
    table_.next();
    const std::string first(table_[columns_.values[0]]);
    while (table_.next()) {
      if (table_[columns_.values[0]] == first) return true;
    }
    return false;
  }

  Intake& intake_;
  Table& table_;
  NodeColumns columns_;
};

}  // namespace sagebrush::detail

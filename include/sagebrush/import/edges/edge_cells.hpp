#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sagebrush/import/nodes/node_table.hpp"
#include "sagebrush/import/times/time_column.hpp"

namespace sagebrush::detail {

/// The edges of one file, once the graph is built.
struct EdgesOfFile {
  Intake* intake = nullptr;
  std::size_t count = 0;

  /// For each listed edge, and then for each one's added reverse, whether the graph has it.
  std::vector<bool> kept{};
};

/// A value for each listed edge: an array, a column of the edges' table, or a table of its own.
class EdgeCells {
 public:
  EdgeCells(const EdgesOfFile& edges, const SourceFile& file, const std::string& flag)
      : count_(edges.count) {
    Intake& intake = *edges.intake;
    if (!file.path.empty() && is_array(file.path)) {
      check_one_each(array.emplace(intake.arrays.open(file, flag.substr(2))), count_, "edge");
      return;
    }
    const Table& rows = table.emplace(file.path.empty() ? intake.edge_table_again()
                                                        : intake.table(file, {flag, 1, true}));
    const std::vector<std::size_t> columns = file.columns.empty()
                                                 ? other_columns(rows, std::nullopt)
                                                 : named_columns(rows, file.columns, flag);
    if (columns.size() != 1)
      fail(rows.path(), ": ", flag, " takes one of its columns; say which (", flag, "-columns)");
    column = columns[0];
    rows.check_readable(column);
  }

  /// Moves `rows`, which is `table`, to each edge in turn.
  void for_each_row(Table& rows, FunctionRef<void(std::size_t)> visit) const {
    std::size_t row = 0;
    for (rows.rewind(); rows.next();) {
      if (rows.is_graph() && rows[1].empty()) continue;
      if (row < count_) visit(row);
      ++row;
    }
    if (row != count_)
      fail(rows.path(), ": it has ", row, " rows, but there are ", count_,
           " edges; give each a row");
  }

  /// One of the two.
  std::optional<Array> array;
  std::optional<Table> table;
  std::size_t column = 0;

 private:
  std::size_t count_;
};

}  // namespace sagebrush::detail

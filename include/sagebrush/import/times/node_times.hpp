#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/import/nodes/feature_table.hpp"
#include "sagebrush/import/times/time_column.hpp"

namespace sagebrush::detail {

inline NodeColumns time_columns_of(const Table& table, const SourceFile& file) {
  std::vector<std::size_t> values = named_columns(table, file, "--nodes-time");
  const std::vector<TimeProfile> profiles = TimeProfile::of(table);
  for (std::size_t i = 0; i < profiles.size() && file.columns.empty(); ++i) {
    if (profiles[i].is_possible()) values.push_back(i);
  }
  const std::optional<std::size_t> id = find_id_column(table, file, values, true);
  return {id, values.empty() ? other_columns(table, id) : values};
}

inline void read_node_times(Intake& intake, Table& table, const NodeColumns& columns) {
  if (columns.values.size() != 1)
    fail(table.path(), ": one column has the times; say which (--nodes-time-columns)");
  std::vector<bool> has_row;
  const auto each_row = [&](FunctionRef<void(std::size_t)> store) {
    has_row.assign(intake.nodes.size(), false);
    for_each_node(intake, table, columns.id, "times", [&](NodeId node) {
      if (has_row[node])
        table.refuse("repeats the id ", intake.nodes.id(node).shown(), "; give each one time");
      has_row[node] = true;
      store(node);
    });
  };
  TimeColumn column(table, columns.values[0], intake.sources.date_order);
  column.read(each_row, intake.node_times);
  intake.job.note(column.description());
  const auto lacking = std::ranges::find(has_row, false);
  if (lacking == has_row.end()) return;
  fail(table.path(), ": it has no time for node ",
       intake.nodes.id(static_cast<NodeId>(lacking - has_row.begin())).shown(),
       "; give each node one, with -inf for those that are always there");
}

/// Fills `intake.node_times`, if any are given. The nodes are known, and `features` may be null.
inline void read_node_times(Intake& intake, FeatureTable* features) {
  const SourceFile& file = intake.sources.node_times;
  if (!is_given(file)) return;
  intake.need(28 * intake.nodes.size(), intake.job.out, "the nodes' times");
  intake.node_times.assign(intake.nodes.size(), always_there);
  if (features != nullptr && !features->times().values.empty()) {
    read_node_times(intake, features->table(), features->times());
  } else if (file.path.empty()) {
    fail(intake.job.out, ": --nodes-time names ", in_quotes(file.columns[0]),
         ", which is no file, and no table of features has it as a column; give it a file");
  } else if (is_array(file.path)) {
    intake.nodes.check_order(file.path);
    intake.check_row_order(file, "--nodes-time");
    read_time_array(intake.arrays.open(file, "times"), "node", intake.node_times);
  } else {
    Table table = intake.table(file, {"--nodes-time", 1, true});
    const NodeColumns columns = time_columns_of(table, file);
    if (!columns.id) intake.check_row_order(file, "--nodes-time");
    read_node_times(intake, table, columns);
  }
}

}  // namespace sagebrush::detail

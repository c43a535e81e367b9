#pragma once

// Tables with a row for each node: of features, labels or splits.

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/import/detail/intake.hpp"

namespace sagebrush::detail {

/// Which of a table's columns are read.
struct NodeColumns {
  std::optional<std::size_t> id{};  ///< Without it, the rows are the nodes in order.
  std::vector<std::size_t> values{};
};

/// For a note.
inline std::string describe_ids(const Table& table, const NodeColumns& columns) {
  return columns.id ? table.describe(*columns.id) + " has the ids"
                    : text("there are no ids, so the rows are the ",
                           table.is_of_graphs ? "graphs" : "nodes", " in order");
}

inline bool has_column(const std::vector<std::size_t>& columns, std::size_t column) {
  return std::find(columns.begin(), columns.end(), column) != columns.end();
}

/// Each is a name, a number, or a range of numbers such as "2-9".
inline std::vector<std::size_t> named_columns(const Table& table,
                                              const std::vector<std::string>& given,
                                              const std::string& option) {
  const std::vector<std::string>& names = table.layout().names;
  std::vector<std::size_t> columns;
  for (const std::string_view name : given) {
    const std::size_t dash = std::min(name.find('-'), name.size());
    const auto low = parse_digits<std::size_t>(name.substr(0, dash));
    const auto high = parse_digits<std::size_t>(name.substr(std::min(dash + 1, name.size())));
    if (low && high && *low >= 1 && *low <= *high && *high <= table.width() &&
        std::find(names.begin(), names.end(), name) == names.end()) {
      for (std::size_t column = *low; column <= *high; ++column) columns.push_back(column - 1);
    } else {
      columns.push_back(table.column(name, option));
    }
  }
  return columns;
}

inline std::vector<std::size_t> named_columns(const Table& table, const SourceFile& file,
                                              const std::string& flag) {
  return named_columns(table, file.columns, flag + "-columns");
}

/// Whether the first column is the row numbers that pandas and R write.
inline bool has_index_column(const Table& table) {
  return table.width() > 1 && table.find(Meaning::index) == 0;
}

/// Whether a column that no name marks as ids holds them. Throws if it cannot tell.
inline bool looks_like_ids(const Table& table, std::size_t column, bool expected) {
  ColumnProfile profile = table.profile(column);
  const bool varied = 2 * profile.distinct > profile.rows;
  if (profile.words != 0) return varied;
  if (!profile.is_whole() || !varied) return false;
  const std::vector<std::string>& names = table.layout().names;
  const auto stem = [&](std::size_t i) {
    return names[i].substr(0, names[i].find_last_not_of("0123456789") + 1);
  };
  if (!names.empty() && stem(column) == stem(column + 1)) return false;
  std::sort(profile.wholes.begin(), profile.wholes.end());
  if (profile.rows > 2 && profile.wholes.front() == 0 && profile.wholes.back() == 1) return false;
  if (expected || profile.counts_up()) return true;
  if (10 * profile.distinct < 9 * profile.rows) return false;
  fail(table.path(), ": ", table.describe(column), " has whole numbers that all differ, which ",
       "could be ids or values; say which with ", table.flag(), "-id ", column + 1, " or ",
       table.flag(), "-id none");
}

inline bool has_no_repeats(const Table& table, std::size_t column) {
  const ColumnProfile profile = table.profile(column);
  return profile.distinct == profile.rows;
}

inline bool has_plain_id(const Table& table) {
  return std::ranges::any_of(table.layout().names,
                             [](const std::string& name) { return folded(name) == "id"; });
}

/// The first column, apart from `taken`, whose name suits and whose first values all differ.
inline std::optional<std::size_t> find_key(const Table& table,
                                           const std::vector<std::size_t>& taken,
                                           FunctionRef<bool(const std::string&)> suits) {
  const std::vector<std::string>& names = table.layout().names;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (suits(names[i]) && !has_column(taken, i) && has_no_repeats(table, i)) return i;
  }
  return std::nullopt;
}

/// The column whose name says that it has the ids, if there is one.
inline std::optional<std::size_t> find_named_ids(const Table& table,
                                                 const std::vector<std::size_t>& taken) {
  const std::vector<std::string>& names = table.layout().names;
  const auto is_own = [&](const std::string& name) { return names_ids_of(name, table.node_type); };
  if (const auto own = has_plain_id(table) ? std::nullopt : find_key(table, taken, is_own))
    return own;
  for (const bool takes_name : {false, true}) {
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (meaning_of(names[i]) == Meaning::id && !has_column(taken, i) &&
          folded(names[i]).ends_with("name") == takes_name) {
        return i;
      }
    }
  }
  // As in `Price,Product ID`. A first column that could itself be ids takes precedence.
  if (names.empty() || has_index_column(table) || folded(names[0]).ends_with("id") ||
      table.profile(0).words != 0 || (table.profile(0).is_whole() && has_no_repeats(table, 0)))
    return std::nullopt;
  return find_key(table, taken, [](const std::string& name) {
    return names_ids(name) && is_known_kind(kind_of_end(name));
  });
}

/// `taken` are columns that hold something else. `expected` says that such a table usually has ids.
inline std::optional<std::size_t> find_id_column(const Table& table, const SourceFile& file,
                                                 const std::vector<std::size_t>& taken,
                                                 bool expected) {
  if (file.id_column == "none") return std::nullopt;
  if (!file.id_column.empty()) return table.column(file.id_column, table.flag() + "-id");
  if (table.width() < 2) return std::nullopt;
  if (table.is_of_graphs && table.graph_column) return table.graph_column;
  const std::vector<std::string>& names = table.layout().names;
  if (const auto named = find_named_ids(table, taken)) return named;
  const std::size_t start = has_index_column(table) ? 1 : 0;
  const std::size_t first = start == table.graph_column ? start + 1 : start;
  const bool may_be = first + 1 < table.width() && !has_column(taken, first) &&
                      (names.empty() || meaning_of(names[first]) != Meaning::label);
  if (may_be &&
      looks_like_ids(table, first,
                     expected || (!names.empty() && folded(names[first]).ends_with("id"))))
    return first;
  if (start == 0) return std::nullopt;
  // A spreadsheet's first column may be an empty margin.
  const ColumnProfile index = table.profile(0);
  const bool is_margin = index.distinct == 1 && index.words == 0 && index.wholes.empty();
  return is_margin ? std::nullopt : std::optional<std::size_t>(0);
}

/// The columns that are not ids, of nodes or of graphs.
inline std::vector<std::size_t> other_columns(const Table& table, std::optional<std::size_t> id) {
  const std::vector<std::string>& names = table.layout().names;
  std::vector<std::size_t> columns;
  for (std::size_t i = has_index_column(table) ? 1 : 0; i < table.width(); ++i) {
    // pandas adds such a column each time that a table is read and saved.
    const bool is_old_index = i < names.size() && folded(names[i]).starts_with("unnamed0");
    if (i != id && !is_old_index && (i != table.graph_column || table.width() == 1))
      columns.push_back(i);
  }
  return columns;
}

/// What the header calls these columns, or nothing if there is none. Models match columns by these
/// names, so each is made fit for one line, and a repeat gets a number, as in pandas: `a`, `a.1`.
inline std::vector<std::string> column_names(const Table& table,
                                             const std::vector<std::size_t>& columns) {
  const std::vector<std::string>& header = table.layout().names;
  std::vector<std::string> names;
  if (header.empty()) return names;
  std::map<std::string, std::size_t> repeats;
  for (const std::size_t column : columns) {
    std::string stem = header.at(column).substr(0, longest_name);
    std::replace_if(stem.begin(), stem.end(), [](unsigned char c) { return c < ' '; }, ' ');
    if (stem.empty()) stem = "unnamed";
    std::string name = stem;
    while (!repeats.try_emplace(name, 0).second) name = text(stem, ".", ++repeats[stem]);
    names.push_back(std::move(name));
  }
  return names;
}

struct RowCount {
  std::size_t rows = 0;
  std::size_t lines = 0;  ///< From the first row to the last.
};

inline RowCount count_rows(Table& table) {
  RowCount count;
  for (table.rewind(); table.next(); ++count.rows)
    count.lines =
        table.has_parts() ? count.rows + 1 : table.line() - table.layout().rows[0].line + 1;
  return count;
}

inline void note_local_ids(const Intake& intake, const std::filesystem::path& path) {
  intake.job.note(path, ": the nodes' ids repeat from graph to graph, so each became graph:id");
}

/// Notices whether each graph numbers its own nodes. The table lists all the nodes.
inline void find_local_ids(Intake& intake, Table& table, std::size_t id) {
  IdTable seen(table.path(), intake.room() / 3 * 2);
  for (table.rewind(); !intake.local_id && table.next();) {
    const std::size_t before = seen.size();
    const Name name = table.name(table[id], "id");
    seen.add(name);
    if (seen.size() == before) intake.local_id = name.shown();
  }
  if (intake.local_id) note_local_ids(intake, table.path());
}

/// The id that a column of this row gives a node. It lasts as long as the row and `joined`.
inline Name node_id_in(const Intake& intake, Table& table, std::size_t column,
                       std::string& joined) {
  const Name id = table.name(table[column], "id");
  if (!intake.local_id || !table.graph_column || table.is_of_graphs) return id;
  joined = table.name(table[*table.graph_column], "id").spelling() + ":" + id.spelling();
  return {0, joined};
}

inline Name node_id_in(Intake& intake, Table& table, std::size_t column) {
  return node_id_in(intake, table, column, intake.joined_id);
}

/// Moves the table to each row in turn, and calls `visit` with its node. `what` is such as
/// "labels".
inline void for_each_node(Intake& intake, Table& table, std::optional<std::size_t> id,
                          const char* what, FunctionRef<void(NodeId)> visit) {
  Nodes& nodes = intake.nodes;
  std::size_t rows = 0;
  if (id) {
    Strays strays(table.path(), table.unit(), nodes, intake.sources.drop_unknown);
    strays.expect_few(intake.edges_name_graphs);
    for (table.rewind(); table.next(); ++rows) {
      const Name name = node_id_in(intake, table, *id);
      const NodeId node = nodes.node(nodes.code(name));
      if (node == no_node) strays.enter(table.part_path());
      node == no_node ? strays.add(table.line(), name) : visit(node);
    }
    strays.report(intake.job, rows, what);
    return;
  }
  nodes.check_order(table.path());
  // In a single column, an empty line may be a node's empty field.
  const RowCount count = count_rows(table);
  const bool by_line =
      count.rows != nodes.size() && count.lines == nodes.size() && table.width() == 1;
  if (count.rows != nodes.size() && !by_line) {
    fail(table.path(), ": it has ", count.rows, " rows and no column of ids, but by ",
         nodes.origin(), " there are ", nodes.size(), " ", nodes.unit(),
         "s; give each a row, with NA for what is ", "missing, or give the layout (", table.flag(),
         "-header, ", table.flag(), "-id)");
  }
  for (table.rewind(); rows < count.rows && table.next(); ++rows) {
    const std::size_t node = by_line ? table.line() - table.layout().rows[0].line : rows;
    if (node < nodes.size()) visit(static_cast<NodeId>(node));
  }
}

}  // namespace sagebrush::detail

#pragma once

// Reads the nodes to train, validate and test on.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sagebrush/data/detail/random_split.hpp"
#include "sagebrush/import/labels/label_array.hpp"
#include "sagebrush/import/nodes/node_table.hpp"

namespace sagebrush::detail {

inline constexpr std::array<const char*, 3> split_parts = {"train", "val", "test"};

inline NodeColumns split_columns_of(const Table& table, const SourceFile& file) {
  std::vector<std::size_t> values = named_columns(table, file, "--splits");
  if (const auto named = table.find(Meaning::split); named && values.empty()) values = {*named};
  const std::optional<std::size_t> id = find_id_column(table, file, values, true);
  return {id, values.empty() ? other_columns(table, id) : values};
}

/// From a column that names each node's split.
inline SplitLists read_split_names(Intake& intake, Table& table, const NodeColumns& columns) {
  if (columns.values.size() != 1) {
    fail(table.path(),
         ": one column names the splits; say which (--splits-columns, --splits-id). If each ",
         "column is a mask, give the file to --train, --val and --test, with --train-columns and "
         "so on");
  }
  SplitLists splits;
  std::vector<bool> is_listed(splits.size() * intake.nodes.size());
  for_each_node(intake, table, columns.id, "rows", [&](NodeId node) {
    const std::string_view field = table[columns.values[0]];
    if (const std::optional<std::size_t> split = split_named(field)) {
      const std::size_t at = (node * splits.size()) + *split;
      if (!is_listed[at]) splits.at(*split).push_back(node);
      is_listed[at] = true;
    } else if (!is_missing(field) && folded(field) != "none") {
      table.refuse("has the split ", in_quotes(field), "; write train, val, test or none, or give ",
                   "the layout (--splits-columns, --splits-header)");
    }
  });
  return splits;
}

/// Reads one split: node ids, or a mask.
class SplitFile {
 public:
  /// `part` is one of `split_parts`.
  SplitFile(Intake& intake, const SourceFile& file, const char* part)
      : intake_(intake), file_(file), part_(part), flag_(text("--", part)) {}

  std::vector<NodeId> read(const Array& array) {
    const Extents& shape = array.shape();
    const std::size_t nodes = intake_.nodes.size();
    if (!intake_.nodes.are_graphs() || file_.id_column != "none")
      intake_.nodes.check_order(array.path());
    const auto is_flag = [](std::size_t, std::int64_t value) { return value == 0 || value == 1; };
    const bool is_mask = array.type().kind == NpyType::Kind::boolean ||
                         (array.size() > 2 && for_each_element<std::int64_t>(array, is_flag));
    const bool is_list =
        shape.size() == 1 || (shape.size() == 2 && (shape[0] == 1 || shape[1] == 1));
    const bool has_masks = is_mask && shape.size() == 2 && (shape[0] == nodes || shape[1] == nodes);
    if (!has_masks && (!is_list || (is_mask && array.size() != nodes))) {
      fail(array.path(), ": the shape is ", shape_text(shape), "; a split is a list of ids, or a ",
           "mask with an entry for each of the ", nodes, " ", intake_.nodes.unit(), "s");
    }
    is_mask ? read_mask(array, is_list ? 0 : choose_mask(array)) : read_list(array);
    return std::move(chosen_);
  }

  /// `earlier` are the splits that were read before.
  std::vector<NodeId> read(Table table, const SplitLists& earlier = {}) {
    if (table.layout().rows.empty()) return {};
    const bool is_one_line = table.layout().rows.size() == 1 && file_.columns.empty() &&
                             table.layout().names.empty() && table.width() > 1;
    NodeColumns columns{.values = named_columns(table, file_, flag_)};
    if (!is_one_line) columns.id = find_id_column(table, file_, columns.values, true);
    if (columns.values.empty()) columns.values = other_columns(table, columns.id);
    if (!is_one_line && columns.values.size() != 1) {
      if (!columns.id)
        fail(table.path(), ": it has several columns; name one (", flag_, "-columns)");
      columns = {.values = {*columns.id}};
    }
    if (!is_one_line && is_mask(table, columns.values) && !has_labels(table, columns.values[0])) {
      if (!columns.id) intake_.check_row_order(file_, flag_);
      add_flagged(table, columns.id, columns.values[0]);
    } else {
      if (columns.id && file_.columns.empty())
        columns.values = {ids_among(table, *columns.id, columns.values[0])};
      read_ids(table, columns.values, is_one_line && is_mask(table, columns.values));
      if (table.may_have_numbered_header()) check_numbered_row(table, earlier);
    }
    return std::move(chosen_);
  }

  /// Whether it was a list of numbers in a MATLAB file, where they may count from 1.
  bool is_matlab_list() const { return is_list_ && intake_.arrays.file(file_).is_matlab(); }

  /// From a column of another part's table.
  std::vector<NodeId> read_mask(Table& table, std::optional<std::size_t> id) {
    if (file_.columns.size() != 1)
      fail(table.path(), ": one column is the ", part_, " mask; name it (", flag_, "-columns)");
    add_flagged(table, id, table.column(file_.columns[0], flag_ + "-columns"));
    return std::move(chosen_);
  }

 private:
  static bool has_labels(const Table& table, std::size_t column) {
    const std::vector<std::string>& names = table.layout().names;
    return !names.empty() && (meaning_of(names[column]) == Meaning::label ||
                              is_among(folded(names[column]), {"target", "y"}));
  }

  /// Beside ids, a column that is no mask is their labels. Beside row numbers, it is the ids. The
  /// index that pandas writes may be either.
  std::size_t ids_among(const Table& table, std::size_t first, std::size_t other) const {
    const bool counts_up = table.profile(first).counts_up();
    const bool is_index =
        first == 0 && (has_index_column(table) || (table.conversion().is_map && counts_up));
    if (!is_index || first == other || has_labels(table, other) || !file_.id_column.empty())
      return first;
    if (!table.conversion().is_map && (counts_up || table.layout().names[other] == "0"))
      return other;
    fail(table.path(), ": ", table.describe(first), " or ", table.describe(other),
         " could have the ids; say which with ", flag_, "-columns ", table.key(first), " or ",
         table.key(other));
  }

  /// The header `0` that pandas writes would put node 0 in every split.
  void check_numbered_row(const Table& table, const SplitLists& earlier) {
    const NodeId zero = intake_.nodes.node(intake_.nodes.code({0}));
    for (const std::vector<NodeId>& split : earlier) {
      if (std::find(split.begin(), split.end(), zero) != split.end())
        table.refuse_doubtful_first_row();
    }
    intake_.note_numbered_row(table);
  }

  void add_flagged(Table& table, std::optional<std::size_t> id, std::size_t column) {
    std::vector<bool> is_chosen(intake_.nodes.size());
    for_each_node(intake_, table, id, "rows", [&](NodeId node) {
      const std::optional<bool> flag = flag_in(table[column]);
      if (!flag) table.refuse("has ", in_quotes(table[column]), " in a mask; write 0 or 1");
      if (*flag && !is_chosen[node]) chosen_.push_back(node);
      is_chosen[node] = is_chosen[node] || *flag;
    });
  }

  static std::optional<bool> flag_in(std::string_view field) {
    const std::optional<double> number = parse_number(field);
    if (number == 0 || number == 1) return number == 1;
    return parse_truth(field);
  }

  static bool is_mask(Table& table, const std::vector<std::size_t>& columns) {
    std::size_t count = 0;
    for (table.rewind(); table.next(); count += columns.size()) {
      for (const std::size_t column : columns) {
        if (!flag_in(table[column])) return false;
        if (parse_truth(table[column])) count += 2;
      }
    }
    return count > 2;
  }

  void read_ids(Table& table, const std::vector<std::size_t>& columns, bool as_mask) {
    if (as_mask) {
      intake_.nodes.check_order(table.path());
      intake_.check_row_order(file_, flag_);
      intake_.count_nodes(table.path(), columns.size());
    }
    Strays strays(table.path(), table.unit(), intake_.nodes, intake_.sources.drop_unknown);
    strays.expect_few(intake_.edges_name_graphs);
    std::size_t count = 0;
    for (table.rewind(); table.next(); count += columns.size()) {
      for (const std::size_t column : columns) {
        if (!as_mask) {
          const Name id = node_id_in(intake_, table, column);
          if (table.has_parts()) strays.enter(table.part_path());
          add(strays, table.line(), id, intake_.nodes.code(id));
        } else if (flag_in(table[column]) == true) {
          chosen_.push_back(static_cast<NodeId>(column));
        }
      }
    }
    strays.report(intake_.job, count, "entries");
  }

  void add(Strays& strays, std::size_t place, const Name& id, Nodes::Code code) {
    if (code == no_node) {
      strays.add(place, id);
      return;
    }
    const NodeId node = intake_.nodes.node(code);
    taken_.resize(intake_.nodes.size());
    if (!taken_[node]) {
      chosen_.push_back(node);
    } else if (!std::exchange(has_repeats_, true)) {
      intake_.job.note(file_.path, ": it repeats ", intake_.nodes.unit(), "s, such as ", id.shown(),
                       "; each counts once");
    }
    taken_[node] = true;
  }

  void read_list(const Array& array) {
    Strays strays(array.path(), "row", intake_.nodes, intake_.sources.drop_unknown);
    is_list_ = true;
    const bool are_rows = intake_.prepared_with(file_) != nullptr ||
                          (intake_.nodes.are_graphs() && file_.id_column == "none");
    chosen_.reserve(std::min(array.size(), intake_.nodes.size()));
    for_each_element<std::int64_t>(array, [&](std::size_t i, std::int64_t id) {
      add(strays, i, {id},
          are_rows ? intake_.nodes.code_of_row(static_cast<std::size_t>(id))
                   : intake_.code_in_array(id));
      return true;
    });
    strays.report(intake_.job, array.size(), "entries");
  }

  /// Benchmarks keep several splits side by side.
  std::size_t choose_mask(const Array& array) const {
    const std::size_t masks = array.size() / intake_.nodes.size();
    const auto& given = file_.columns.empty() ? intake_.sources.train.columns : file_.columns;
    const std::size_t which = given.empty() ? 1 : parse_digits<std::size_t>(given[0]).value_or(0);
    if (which == 0 || which > masks)
      fail(array.path(), ": it has ", masks, " masks; give ", flag_, "-columns one from 1 to that");
    intake_.job.note(array.path(), ": of its ", masks, " masks, number ", which, " is the ", part_,
                     " split (see --train-columns)");
    return which - 1;
  }

  void read_mask(const Array& array, std::size_t which) {
    const std::size_t nodes = intake_.nodes.size();
    const std::size_t masks = array.size() / nodes;
    const bool by_node = array.shape()[0] == nodes;
    intake_.check_row_order(file_, flag_);
    std::vector<bool> mask(nodes);
    for_each_element<std::int64_t>(array, [&](std::size_t i, std::int64_t value) {
      if (value != 0 && (by_node ? i % masks : i / nodes) == which)
        mask[by_node ? i / masks : i % nodes] = true;
      return true;
    });
    chosen_.reserve(static_cast<std::size_t>(std::count(mask.begin(), mask.end(), true)));
    for (NodeId node = 0; node < nodes; ++node) {
      if (mask[node]) chosen_.push_back(node);
    }
  }

  Intake& intake_;
  const SourceFile& file_;
  const char* part_;
  std::string flag_;
  std::vector<NodeId> chosen_;
  std::vector<bool> taken_;
  bool has_repeats_ = false;
  bool is_list_ = false;  ///< Of numbers in an array.
};

}  // namespace sagebrush::detail

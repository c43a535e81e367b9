#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/import/nodes/node_table.hpp"
#include "sagebrush/import/text/cells.hpp"
#include "sagebrush/import/times/time_column.hpp"

namespace sagebrush::detail {

/// Which columns of an edge list hold what. Throws if it cannot tell.
class EdgeColumns {
 public:
  EdgeColumns(Intake& intake, const Table& table) : intake_(intake), table_(table) {
    if (table.layout().rows.empty()) return;
    take_values();
    intake.sources.edges.columns.empty() ? guess_columns() : take_columns();
    for (const std::size_t column : {source, target, weight.value_or(source)})
      table.check_readable(column);
    check_values();
    check_tuples();
    check_lists();
    if (!intake.sources.edge_weights.path.empty()) weight.reset();
    find_direction();
    note_choice();
  }

  std::size_t source = 0;
  std::size_t target = 1;
  std::optional<std::size_t> weight;
  std::optional<std::size_t> relation;
  std::optional<std::size_t> direction;  ///< Gephi's Type: Directed or Undirected.
  bool are_undirected = false;           ///< By the first row of that column.

 private:
  /// Finds the columns that are neither ends nor weights.
  void take_values() {
    const ImportSources& sources = intake_.sources;
    for (const EdgeValuePart& part : edge_value_parts) {
      const SourceFile& file = sources.edge_values.*part.member;
      if (!file.path.empty()) continue;
      for (const std::size_t column : named_columns(table_, file.columns, part.flag))
        taken_.push_back(column);
    }
    const std::vector<std::string>& names = table_.layout().names;
    if (!is_among(sources.relation_column, {"", "none"})) {
      relation = table_.column(sources.relation_column, "--edges-relation");
    } else if (sources.relation_column.empty() && sources.edges.columns.empty() && taken_.empty() &&
               names.size() == 3 && names_relations(names[1])) {
      relation = 1;
    }
    if (relation) taken_.push_back(*relation);
  }

  void check_values() {
    if (weight && has_column(taken_, *weight)) weight.reset();
    for (const std::size_t column : {source, target}) {
      if (has_column(taken_, column))
        fail(table_.path(), ": ", table_.describe(column),
             " has an end of the edges, so it cannot ",
             "have their times, labels, splits or relations too; check those flags and "
             "--edges-columns");
    }
  }

  /// The first column from `column` on that may hold an end.
  std::size_t free_from(std::size_t column) const {
    const auto is_free = [&](std::size_t i) {
      return !has_column(taken_, i) && !(times_[i].is_named && times_[i].is_likely());
    };
    std::size_t found = column;
    while (found < table_.width() && !is_free(found)) ++found;
    return found < table_.width() ? found : std::min(column, table_.width() - 1);
  }

  /// Python prints a tuple with the marks that part columns.
  void check_tuples() const {
    const SampledRecord& row = table_.layout().rows[0];
    Splitter split;
    const std::string_view first = split(row.text, table_.layout().delimiter)[0];
    if (table_.is_converted() || !intake_.sources.edges.columns.empty() ||
        !row.text.starts_with('(') || first.find(')') < first.size())
      return;
    fail(table_.path(), ": line ", row.line, ", ", in_quotes(row.text), ", has a bracket that ",
         "spans columns; write plain ids, or say what parts them (--edges-delimiter)");
  }

  void take_columns() {
    const std::vector<std::string>& given = intake_.sources.edges.columns;
    if (given.size() < 2 || given.size() > 3) {
      fail(table_.path(), ": ", given.size(), " columns are named; give --edges-columns the ",
           "source, the destination and, if wanted, the weight");
    }
    source = table_.column(given[0], "--edges-columns");
    target = table_.column(given[1], "--edges-columns");
    if (given.size() == 3) weight = table_.column(given[2], "--edges-columns");
  }

  void guess_columns() {
    const std::vector<std::string>& names = table_.layout().names;
    if (names.empty()) {
      guess_unnamed_columns();
      return;
    }
    const auto from = table_.find(Meaning::source);
    const auto to = table_.find(Meaning::target);
    const bool may_number_edges =
        meaning_of(names[0]) == Meaning::index || is_among(folded(names[0]), {"id", "edgeid"});
    const bool has_index = table_.width() > 2 && may_number_edges &&
                           table_.profile(0).distinct == table_.profile(0).rows &&
                           table_.find(Meaning::weight) != 2;
    source = has_index ? 1 : 0;
    if (table_.graph_column == source && source + 2 < table_.width()) ++source;
    if (table_.width() > 2) source = std::min(free_from(source), table_.width() - 2);
    target = free_from(source + 1);
    if (from && to) {
      source = *from;
      target = *to;
    } else if (from == target || to == source) {
      std::swap(source, target);
    } else if (!from && !to && starts_with_event_ids()) {
      take_ends_of_events();
    } else if (!from && may_count_rows(source)) {
      refuse_counter();
    } else if (!from && !to) {
      check_no_id_follows();
    }
    weight = table_.find(Meaning::weight);
    if (!weight && target + 2 == names.size() && source < target && folded(names.back()) == "w")
      weight = target + 1;
    if (weight == source || weight == target) refuse_columns("its names do not show the ends");
    if (!from && table_.width() > 4 && names[0].empty() && table_.profile(0).words != 0)
      refuse_columns("it looks like a matrix, but its rows and its columns have different names");
  }

  static std::string columns_flag(std::size_t from, std::size_t to) {
    return text("--edges-columns ", from + 1, ",", to + 1);
  }

  /// The columns after the source that are named as ids, but not as those of events.
  std::vector<std::size_t> later_ids() const {
    const std::vector<std::string>& names = table_.layout().names;
    std::vector<std::size_t> columns;
    for (std::size_t i = source + 1; i < names.size(); ++i) {
      if (names_ids(names[i]) && !names_event_ids(names[i]) && !has_column(taken_, i) &&
          i != table_.graph_column)
        columns.push_back(i);
    }
    return columns;
  }

  /// As in `Order ID,Customer ID,Product ID`. In `order_id,product_id,count`, orders are nodes.
  bool starts_with_event_ids() const {
    return names_event_ids(table_.layout().names[source]) && later_ids().size() >= 2;
  }

  void take_ends_of_events() {
    const std::vector<std::size_t> ids = later_ids();
    if (ids.size() > 2) {
      fail(table_.path(), ": any two of its ", ids.size() + 1,
           " columns of ids could be the ends; ", "name them, as in ", columns_flag(ids[0], ids[1]),
           " for ", table_.describe(ids[0]), " and ", table_.describe(ids[1]));
    }
    if (const ColumnProfile first = table_.profile(source); first.distinct != first.rows) {
      fail(table_.path(), ": ", table_.describe(source), " repeats, so it may be an end; name the ",
           "ends, as in ", columns_flag(source, ids[0]), " or ", columns_flag(ids[0], ids[1]));
    }
    source = ids[0];
    target = ids[1];
  }

  /// In `Customer ID,Action,Product ID`, the second column is hardly an end.
  void check_no_id_follows() const {
    const std::vector<std::string>& names = table_.layout().names;
    const std::vector<std::size_t> ids = later_ids();
    if (!names_ids(names[source]) || ids.empty() || ids[0] <= target) return;
    // Two ends may come before other ids, as in `user_id,friend,place,visit_id`.
    const bool is_attribute = kind_of_end(names[target]) == kind_of_end(names[source]);
    if (ids[0] != target + 1 && !is_attribute && !name_known_kinds(names[source], names[ids[0]]))
      return;
    fail(table_.path(), ": ", table_.describe(target), " or ", table_.describe(ids[0]),
         " could be the destinations; name the ends, as in ", columns_flag(source, ids[0]),
         is_attribute || ids[0] != target + 1
             ? ""
             : text(", or say that the first has relations (--edges-relation ", target + 1, ")"));
  }

  [[noreturn]] void refuse_counter() const {
    if (is_known_kind(kind_of_end(table_.layout().names[source]))) check_no_id_follows();
    fail(table_.path(), ": ", table_.describe(source),
         " could be sources, or could only count the rows; name the ends, as in ",
         columns_flag(source, target), " or ", columns_flag(target, target + 1));
  }

  /// Whether a column counts up, and the two after it could be the ends instead.
  bool may_count_rows(std::size_t column) const {
    if (target != column + 1 || has_column(taken_, column + 2)) return false;
    if (column + 2 >= table_.width() || table_.find(Meaning::weight) == column + 2) return false;
    const std::vector<std::string>& names = table_.layout().names;
    if (times_[column + 2].is_possible() || name_known_kinds(names[column], names[target]))
      return false;
    const ColumnProfile counter = table_.profile(column);
    return counter.rows >= 4 && counter.counts_up();
  }

  void take_free_columns() {
    source = free_from(0);
    target = free_from(source + 1);
    if (table_.width() > taken_.size() + 2)
      refuse_columns("it has no header, and more columns than the ends and those that are named");
  }

  void guess_unnamed_columns() {
    if (table_.width() == 2) return;
    if (!taken_.empty()) {
      take_free_columns();
      return;
    }
    if (table_.width() == 3 && times_[2].has_dates()) refuse_times();
    if (table_.width() > 3 && table_.layout().rows.size() == 2 &&
        table_.profile(table_.width() - 1).is_whole()) {
      fail(table_.path(),
           ": its two lines may be the sources and the destinations; save it transposed, ",
           "with a line for each edge, or name the ends (--edges-columns)");
    }
    if (table_.width() > 3)
      refuse_columns(text("it has ", table_.width(), " columns and no header"));
    const ColumnProfile third = table_.profile(2);
    const ColumnProfile first = table_.profile(0);
    const bool has_tag = first.rows > 1 && first.distinct == 1 && first.words != 0 &&
                         table_.profile(1).is_whole() && third.is_whole();  // As in DIMACS.
    const std::vector<SampledRecord>& rows = table_.layout().rows;
    if (trimmed(rows[0].text).ends_with('}')) {
      for (const SampledRecord& row : rows) {
        if (row.text.find("'weight':") != std::string::npos) weight = 2;
      }
    } else if (third.words != 0 || has_tag ||
               (first.words == 0 && table_.profile(1).words == third.rows)) {
      refuse_columns(
          "it has three columns, with words, so any two could be the ends (for triples, say "
          "--edges-relation 2)");
    } else if (third.rows >= 4 && third.is_whole() && first.counts_up() && third.distinct > 1) {
      refuse_columns("its first column could be sources, or could only count the rows");
    } else if (times_[2].has_large_numbers()) {
      refuse_times();
    } else if (intake_.has_types) {
      intake_.job.note(table_.path(),
                       ": column 3 was left out (see --edges-label 3, --edges-time 3 "
                       "and, for weights, --edges-columns 1,2,3)");
    } else {
      weight = 2;
    }
    if (weight && !intake_.sources.drop_weights)
      intake_.job.note(table_.path(), ": column 3 was taken as the edges' weights",
                       " (for times, say --edges-time 3)");
  }

  [[noreturn]] void refuse_times() const {
    refuse_columns("its third column could be weights or times (--edges-time 3)");
  }

  [[noreturn]] void refuse_columns(std::string_view problem) const {
    fail(table_.path(), ": ", problem, "; name the source and the destination, as in ",
         "--edges-columns 1,2, or with weights 1,2,3",
         table_.width() > 3 && !table_.is_converted()
             ? ", or give the layout (--edges-format adjlist, matrix or metis)"
             : "");
  }

  /// As pandas's groupby(...).apply(list) gives them.
  void check_lists() const {
    bool are_lists = true;
    table_.for_each_sampled([&](Fields row) {
      are_lists =
          are_lists && target < row.size() && is_bracketed(row[target]) && !is_bracketed(row[0]);
    });
    if (!are_lists) return;
    fail(table_.path(), ": ", table_.describe(target),
         " holds lists; give each edge a row of its own, as pandas's explode does");
  }

  void find_direction() {
    const std::vector<std::string>& names = table_.layout().names;
    for (std::size_t i = 0; i < names.size() && !direction; ++i) {
      if (!is_among(folded(names[i]), {"type", "direction"})) continue;
      Splitter split;
      const Fields first = split(table_.layout().rows[0].text, table_.layout().delimiter);
      const std::string word = i < first.size() ? folded(first[i]) : "";
      if (is_among(word, {"directed", "undirected"})) direction = i;
      are_undirected = word == "undirected";
    }
  }

  void note_choice() const {
    if (table_.layout().names.empty()) return;
    const SourceFile& features = intake_.sources.edge_features;
    std::vector<bool> is_used(table_.width());
    for (const auto column :
         {std::optional(source), std::optional(target), weight, direction, table_.graph_column}) {
      if (column) is_used[*column] = true;
    }
    for (const std::size_t column : taken_) is_used[column] = true;
    const bool has_features = are_same_files(features, intake_.sources.edges);
    if (features.path.empty() || has_features) {
      for (const std::size_t column : named_columns(table_, features, "--edge-features"))
        is_used[column] = true;
    }
    const bool takes_rest = has_features && features.columns.empty();
    std::vector<std::string_view> others;
    for (std::size_t i = has_index_column(table_) ? 1 : 0; i < is_used.size(); ++i) {
      if (!is_used[i] && !takes_rest) others.emplace_back(table_.layout().names[i]);
    }
    if (others.empty() && (table_.width() == 2 || table_.is_graph())) return;
    intake_.job.note(table_.path(), ": edges go from ", table_.describe(source), " to ",
                     table_.describe(target),
                     weight ? ", with weights from " + table_.describe(*weight) : "",
                     others.empty() ? ""
                                    : "; these columns were left out: " + some_in_quotes(others) +
                                          " (see --edge-features-columns)");
    for (std::size_t i = 0; i < is_used.size(); ++i) {
      if (!is_used[i]) suggest_flag(i);
    }
  }

  /// For a column that was left out.
  void suggest_flag(std::size_t column) const {
    const std::string& name = table_.layout().names[column];
    const EdgeValues& values = intake_.sources.edge_values;
    const auto suggest = [&](bool suits, const char* what, const char* flag) {
      if (suits)
        intake_.job.note(table_.path(), ": ", table_.describe(column), " looks like ", what,
                         "; to use it, say ", flag, " ", table_.key(column));
    };
    suggest(times_[column].is_possible() && !is_given(values.times), "times", "--edges-time");
    suggest((meaning_of(name) == Meaning::label || folded(name) == "rating") &&
                !is_given(values.labels) && !table_.is_graph(),
            "labels", "--edges-label");
    suggest(meaning_of(name) == Meaning::split, "a split", "--edges-split");
    suggest(names_relations(name) && intake_.sources.relation_column.empty(), "relations",
            "--edges-relation");
  }

  Intake& intake_;
  const Table& table_;
  std::vector<TimeProfile> times_ = TimeProfile::of(table_);
  std::vector<std::size_t> taken_;  ///< By times, labels, splits and relations.
};

/// Throws if a flag names a column of edges that are no table.
inline void check_edge_columns(const Intake& intake) {
  const std::vector<std::string> columns = intake.edge_value_columns();
  if (intake.edge_text || columns.empty()) return;
  fail(intake.sources.edges.path, ": it is no table, so it has no column ", in_quotes(columns[0]),
       ", and there is no such file either; name an array with a value for each edge");
}

}  // namespace sagebrush::detail

#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/import/detail/request.hpp"
#include "sagebrush/import/nodes/feature_columns.hpp"
#include "sagebrush/import/times/time_column.hpp"

namespace sagebrush::detail {

/// Reads a table with a row of features for each node. It may have their ids, labels and splits
/// too.
class FeatureTable {
 public:
  FeatureTable(Intake& intake, Table table)
      : intake_(intake),
        file_(intake.sources.features),
        table_(std::move(table)),
        lists_(ListProfile::of(table_)),
        categorical_(categorical_columns()),
        features_(choose_columns()),
        columns_(intake, table_, "--features", features_.values, categorical_) {}

  Table& table() { return table_; }

  /// 0 for a table that only lists the nodes, or their labels.
  std::size_t width() const { return columns_.width(); }
  std::vector<std::string> names() const { return columns_.names(); }

  /// Their values are empty unless this table is to give them.
  NodeColumns labels() const { return {features_.id, labels_}; }
  NodeColumns splits() const { return {features_.id, splits_}; }
  NodeColumns graphs() const { return {features_.id, graphs_}; }
  NodeColumns times() const { return {features_.id, times_}; }

  /// Visits each node's row. Unless the nodes are known, they are this table's, in its order.
  void read(FunctionRef<void(std::size_t node, std::span<const float>)> visit) {
    if (features_.id && table_.graph_column && intake_.nodes.is_open())
      find_local_ids(intake_, table_, *features_.id);
    if (features_.id && !intake_.local_id) count_numbered_nodes(*features_.id);
    const auto progress = intake_.job.stage("table");
    std::size_t rows = 0;
    const auto take = [&](std::size_t node) {
      visit(node, columns_.read_row());
      if (rows++ % ceil_div(edges_per_report, width() + 1) == 0)
        report_share(progress, table_.progress());
    };
    if (features_.id && !intake_.nodes.is_open()) {
      read_by_id(take);
    } else {
      read_in_order(take);
    }
    columns_.report();
  }

  /// Advice that names another column, if that has all of these ids.
  std::string column_with(const std::set<std::string, std::less<>>& ids) {
    if (table_.is_graph())
      return "if its edges give places in the list of nodes, replace those by the ids";
    std::vector<std::size_t> found(table_.width());
    for (table_.rewind(); table_.next();) {
      for (std::size_t i = 0; i < found.size(); ++i) found[i] += ids.count(table_[i]);
    }
    const auto best = std::ranges::find(found, ids.size());
    if (best == found.end()) return {};
    const auto column = static_cast<std::size_t>(best - found.begin());
    return text(table_.describe(column), " of ", table_.path(), " has them, so say --features-id ",
                table_.key(column));
  }

 private:
  std::vector<std::size_t> categorical_columns() const {
    const std::vector<std::string>& given = intake_.sources.categorical;
    std::vector<std::size_t> columns = named_columns(table_, given, "--features-categorical");
    for (const std::size_t column : table_.conversion().categorical) {
      if (!has_column(columns, column)) columns.push_back(column);
    }
    return columns;
  }

  NodeColumns choose_columns() {
    if (table_.layout().rows.empty())
      fail(table_.path(), ": it has no rows; check that this is the right file");
    std::vector<std::size_t> taken = find_others();
    const std::set<std::size_t> others(taken.begin(), taken.end());
    NodeColumns chosen{.values = named_columns(table_, file_, "--features")};
    taken.insert(taken.end(), chosen.values.begin(), chosen.values.end());
    taken.insert(taken.end(), categorical_.begin(), categorical_.end());
    if (lists_[0].is_lists()) taken.push_back(0);
    chosen.id = table_.is_graph() && file_.id_column.empty()
                    ? 0
                    : find_id_column(table_, file_, taken, is_linqs() || ends_in_words());
    if (file_.columns.empty()) {
      chosen.values = other_columns(table_, chosen.id);
      std::erase_if(chosen.values, [&](std::size_t column) { return others.contains(column); });
    }
    for (const std::size_t column : categorical_) {
      if (others.contains(column) || column == chosen.id) {
        fail(table_.path(), ": ", table_.describe(column), " has the ids, labels or splits, so it ",
             "cannot be a feature too; leave it out of --features-categorical");
      }
      if (!has_column(chosen.values, column)) chosen.values.push_back(column);
    }
    if (chosen.values.empty() && !table_.is_graph())
      fail(table_.path(), ": no column is left for features; give it as ",
           graphs_.empty() || !labels_.empty() ? "--labels" : "--graphs", " instead");
    if (!chosen.values.empty()) {
      intake_.job.note(
          table_.path(), ": ", chosen.values.size(),
          chosen.values.size() == 1 ? " column has the features; " : " columns are features; ",
          describe_ids(table_, chosen));
    }
    return chosen;
  }

  /// Where the number of nodes is given, or one file of arrays has both the edges and the labels,
  /// the nodes' order is that of their numbers, however this table is sorted.
  void count_numbered_nodes(std::size_t column) {
    const ImportSources& sources = intake_.sources;
    const bool is_bundle = (are_same_files(sources.edges, sources.labels) ||
                            are_same_files(sources.edges, sources.train)) &&
                           is_array(sources.edges.path);
    const ColumnProfile ids = table_.profile(column);
    if ((!sources.nodes && !is_bundle) || !intake_.nodes.is_open() || !ids.is_whole()) return;
    if (ids.counts_up() && ids.wholes[0] == 1) return;  // R's row numbers.
    const std::size_t nodes = sources.nodes ? *sources.nodes : count_rows(table_).rows;
    const auto [least, largest] = std::ranges::minmax(ids.wholes);
    if (least < 0 || std::cmp_greater(largest, nodes) || (ids.counts_up() && sources.first_id))
      return;
    intake_.count_nodes(sources.nodes ? "the given count" : table_.path(), nodes);
    intake_.has_ids = true;
  }

  [[noreturn]] void refuse_repeat(const Name& id) const {
    table_.refuse("repeats the id ", id.shown(), "; give each node one row, or name the column of ",
                  "ids (--features-id) or of graphs (--graphs-columns)",
                  table_.width() <= 3
                      ? ", or say that each row is one value (--features-format triples)"
                      : "");
  }

  void read_by_id(FunctionRef<void(std::size_t)> take) {
    const Nodes& nodes = intake_.nodes;
    std::vector<bool> has_row(nodes.size());
    for_each_node(intake_, table_, features_.id, "rows", [&](NodeId node) {
      if (has_row[node]) refuse_repeat(nodes.id(node));
      has_row[node] = true;
      take(node);
    });
    const auto lacking = std::ranges::find(has_row, false);
    if (lacking == has_row.end()) return;
    fail(table_.path(), ": it has no row for node ",
         nodes.id(static_cast<NodeId>(lacking - has_row.begin())).shown(), " of ", nodes.origin(),
         "; give each node a row");
  }

  void read_in_order(FunctionRef<void(std::size_t)> take) {
    std::size_t rows = 0;
    std::string first_word;
    for (table_.rewind(); table_.next(); take(rows++)) {
      if (!features_.id) continue;
      const Name id = node_id_in(intake_, table_, *features_.id);
      if (!id.is_number() && first_word.empty())
        first_word = text(id.shown(), " in ", table_.place());
      if (!intake_.nodes.list(id)) refuse_repeat(id);
    }
    if (rows >= 4 && !first_word.empty() && intake_.nodes.word_count() == 1 &&
        !intake_.sources.mixed_ids) {
      fail(table_.path(), ": the ids are whole numbers but for ", first_word,
           "; remove it if it is a total or a footer, or say that it is meant (--mixed-ids)");
    }
    features_.id ? intake_.close_list(table_.path()) : intake_.count_nodes(table_.path(), rows);
    intake_.has_ids = features_.id &&
                      (features_.id != 0 || !has_index_column(table_) || !file_.id_column.empty());
    if (intake_.nodes.is_counted()) features_.id.reset();
  }

  bool is_linqs() const { return kind_of_file(table_.path()) == ".content"; }

  /// By its name, or a last one that has only `train`, `val` and `test`.
  std::optional<std::size_t> split_column() const {
    if (const auto named = table_.find(Meaning::split)) return named;
    const std::size_t last = table_.width() - 1;
    bool has_train = false;
    bool has_other = false;
    table_.for_each_sampled([&](Fields row) {
      if (last >= row.size() || is_missing(row[last])) return;
      has_train = has_train || folded(row[last]) == "train";
      has_other = has_other || (!split_named(row[last]) && row[last] != "none");
    });
    return has_train && !has_other && table_.find(Meaning::label) != last ? std::optional(last)
                                                                          : std::nullopt;
  }

  /// Apart from the splits, and only if that leaves a column of features before it.
  std::size_t last_column() const {
    const std::size_t last = table_.width() - 1;
    return last > 2 && split_column() == last ? last - 1 : last;
  }

  /// The attributes of a graph's nodes have no order.
  bool ends_in_words() const {
    const ColumnProfile last = table_.profile(last_column());
    return !table_.is_graph() && last_column() > 1 && 2 * last.words > last.rows &&
           !lists_[last_column()].is_lists();
  }

  bool is_here(const SourceFile& other) const {
    return other.path.empty() || are_same_files(other, file_);
  }

  /// The columns of labels and splits. As features, they would give the answers away.
  std::vector<std::size_t> find_others() {
    const ImportSources& sources = intake_.sources;
    std::vector<std::size_t> taken;
    const auto take = [&](const SourceFile& other, const char* flag) {
      std::vector<std::size_t> columns;
      if (is_here(other) && !is_declined(other)) columns = named_columns(table_, other, flag);
      taken.insert(taken.end(), columns.begin(), columns.end());
      return columns;
    };
    labels_ = take(sources.labels, "--labels");
    splits_ = take(sources.splits, "--splits");
    graphs_ = take(sources.graphs, "--graphs");
    times_ = take(sources.node_times, "--nodes-time");
    take(sources.train, "--train");
    take(sources.val, "--val");
    take(sources.test, "--test");

    const auto adopt = [&](std::optional<std::size_t> column, std::vector<std::size_t>& part,
                           bool is_wanted, const char* what) {
      if (!column || has_column(taken, *column) || column == given_id()) return;
      if (has_column(named_columns(table_, file_, "--features"), *column) ||
          has_column(categorical_, *column))
        return;
      taken.push_back(*column);
      is_wanted = is_wanted && part.empty();
      if (is_wanted) part = {*column};
      intake_.job.note(table_.path(), ": ", table_.describe(*column),
                       is_wanted ? " has the " : " was left out, because it looks like ", what);
    };
    adopt(table_.graph_column ? table_.graph_column : table_.find(Meaning::graph), graphs_,
          wants_graphs(), "ids of graphs");
    table_.graph_column = graphs_.empty() ? std::nullopt : std::optional(graphs_[0]);
    adopt(split_column(), splits_,
          is_here(sources.splits) && !is_declined(sources.splits) && !is_given(sources.train),
          "splits");
    for (const std::size_t column : time_columns(taken))
      adopt(column, times_, false, "times (see --nodes-time and --features-columns)");
    adopt(label_column(wants_labels()), labels_, wants_labels(), "labels");
    const std::vector<std::string>& names = table_.layout().names;
    for (std::size_t i = 0; i < names.size(); ++i) {
      const std::string name = folded(names[i]);
      if (is_among(name, {"trainmask", "valmask", "validmask", "testmask"}) ||
          (table_.is_graph() && is_among(name, {"val", "test"})))
        adopt(i, splits_, false, "a split (see --train-columns)");
      if (name == "timeset") adopt(i, splits_, false, "Gephi's times");
    }
    return taken;
  }

  /// Those that are surely times. One that only has such a name, as `year` does, stays a feature.
  std::vector<std::size_t> time_columns(const std::vector<std::size_t>& taken) const {
    const std::vector<TimeProfile> profiles = TimeProfile::of(table_);
    std::vector<std::size_t> columns;
    std::optional<std::size_t> doubtful;
    for (std::size_t i = 0; i < profiles.size(); ++i) {
      if (!profiles[i].is_possible() || has_column(taken, i)) continue;
      // Dates in the first column may be the ids.
      if (profiles[i].is_likely() && (i != 0 || profiles[i].is_named)) {
        columns.push_back(i);
      } else if (profiles[i].is_named && !doubtful) {
        doubtful = i;
      }
    }
    if (doubtful && file_.columns.empty() && !has_column(categorical_, *doubtful))
      intake_.job.note(table_.path(), ": ", table_.describe(*doubtful),
                       " is a feature; if it has the nodes' times, say --nodes-time ",
                       table_.key(*doubtful));
    return columns;
  }

  bool wants_labels() const {
    const SourceFile& labels = intake_.sources.labels;
    return is_here(labels) && !is_declined(labels) && labels_.empty();
  }

  bool wants_graphs() const {
    const ImportSources& sources = intake_.sources;
    return is_here(sources.graphs) && !is_declined(sources.graphs) &&
           !is_given(sources.graph_offsets);
  }

  std::optional<std::size_t> given_id() const {
    if (file_.id_column.empty() || file_.id_column == "none") return std::nullopt;
    return table_.column(file_.id_column, "--features-id");
  }

  /// A last column of words is taken for the labels only if nothing else gives them.
  std::optional<std::size_t> label_column(bool are_wanted) const {
    if (const auto named = table_.find(Meaning::label)) return named;
    const std::vector<std::string>& names = table_.layout().names;
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (folded(names[i]) == "target") return i;
    }
    const std::size_t last = last_column();
    if (!names.empty() && meaning_of(names[last]) == Meaning::id) return std::nullopt;
    // Beside an x that is one number, a y is a coordinate.
    const auto x =
        std::ranges::find(names, "x", [](const std::string& name) { return folded(name); });
    if (!names.empty() && last > 1 && folded(names[last]) == "y" &&
        (x == names.end() || lists_[static_cast<std::size_t>(x - names.begin())].is_lists()))
      return last;
    return is_linqs() || (are_wanted && ends_in_words()) ? std::optional(last) : std::nullopt;
  }

  Intake& intake_;
  const SourceFile& file_;
  Table table_;
  std::vector<ListProfile> lists_;
  std::vector<std::size_t> categorical_;
  std::vector<std::size_t> labels_;
  std::vector<std::size_t> splits_;
  std::vector<std::size_t> graphs_;
  std::vector<std::size_t> times_;
  NodeColumns features_;
  FeatureColumns columns_;
};

}  // namespace sagebrush::detail

#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/import/edges/edge_file.hpp"
#include "sagebrush/import/nodes/column_precision.hpp"
#include "sagebrush/import/nodes/node_table.hpp"

namespace sagebrush::detail {

/// Reads features from text. The table may have the nodes' ids, labels and splits too.
class FeatureTable {
 public:
  FeatureTable(Intake& intake, Blob blob)
      : intake_(intake),
        file_(intake.sources.features),
        table_(intake.table(std::move(blob), file_, {"--features", 1, true})) {
    if (table_.layout().rows.empty())
      fail(table_.path(), ": it has no rows; check that this is the right file");
    std::vector<std::size_t> taken = find_others();
    features_.values = named_columns(table_, file_, "--features");
    taken.insert(taken.end(), features_.values.begin(), features_.values.end());
    features_.id = find_id_column(table_, file_, taken, is_linqs() || ends_in_words());
    if (file_.columns.empty()) {
      features_.values = other_columns(table_, features_.id);
      std::erase_if(features_.values,
                    [&](std::size_t column) { return has_column(taken, column); });
    }
    if (features_.values.empty())
      fail(table_.path(), ": no column is left for features; give it as --labels instead");
    intake.job.note(table_.path(), ": ", features_.values.size(), " columns are features; ",
                    describe_ids(table_, features_));
  }

  Table& table() { return table_; }
  std::size_t width() const { return features_.values.size(); }
  std::vector<std::string> names() const { return column_names(table_, features_.values); }

  /// Their values are empty unless this table is to give them.
  NodeColumns labels() const { return {features_.id, labels_}; }
  NodeColumns splits() const { return {features_.id, splits_}; }

  /// Visits each row, and settles who the nodes are.
  void read(FunctionRef<void(std::span<const float>)> visit) {
    const auto progress = intake_.job.stage("table");
    std::vector<float> row(width());
    std::vector<ColumnPrecision> precisions(width());
    std::size_t rows = 0;
    for (; table_.next(); ++rows) {
      if (features_.id) {
        const Name id = table_.name(table_[*features_.id], "id");
        if (!id.is_number() && first_word_.empty())
          first_word_ = text(id.shown(), " in line ", table_.line());
        if (!intake_.nodes.list(id)) {
          table_.refuse("repeats the id ", id.shown(), "; give each node one row, or name the ",
                        "column of ids (--features-id)");
        }
      }
      for (std::size_t i = 0; i < row.size(); ++i)
        row[i] = value_in(features_.values[i], precisions[i]);
      visit(row);
      if (rows % ceil_div(edges_per_report, width()) == 0) report_lines(progress, table_.lines());
    }
    if (rows >= 4 && intake_.nodes.word_count() == 1 && !intake_.sources.mixed_ids) {
      fail(table_.path(), ": the ids are whole numbers but for ", first_word_,
           "; remove it if it is a total or a footer, or say that it is meant (--mixed-ids)");
    }
    features_.id ? intake_.close_list(table_.path()) : intake_.count_nodes(table_.path(), rows);
    if (intake_.nodes.is_counted()) features_.id.reset();
    if (filled_ != 0) {
      intake_.job.note(table_.path(), ": ", filled_, " values that were missing or not finite ",
                       "were filled in, the first in line ", first_filled_);
    }
    warn_of_rounding(precisions);
  }

 private:
  DType stored_type() const { return intake_.job.options.dtype.value_or(DType::float32); }

  void warn_of_rounding(const std::vector<ColumnPrecision>& precisions) const {
    const auto is_lost = [&](const ColumnPrecision& column) {
      return column.is_lost(stored_type());
    };
    const auto first = std::find_if(precisions.begin(), precisions.end(), is_lost);
    if (first == precisions.end()) return;
    const auto more = std::count_if(first + 1, precisions.end(), is_lost);
    const std::size_t column =
        features_.values[static_cast<std::size_t>(first - precisions.begin())];
    intake_.job.warn(table_.path(), ": the values in ", table_.describe(column), " lie within ",
                     first->span(), " of each other near ", first->least(),
                     ", and are rounded by up to ", first->error(stored_type()),
                     " when they are stored",
                     more == 0 ? "" : text(" (and so in ", more, " more columns)"),
                     "; subtract a fixed base from them",
                     size_of(stored_type()) < sizeof(float) ? ", or store float32" : "");
  }

  bool is_linqs() const { return kind_of_file(table_.path()) == ".content"; }

  bool ends_in_words() const {
    const ColumnProfile last = table_.profile(table_.width() - 1);
    return table_.width() > 2 && 2 * last.words > last.rows;
  }

  /// The columns of labels and splits. As features, they would give the answers away.
  std::vector<std::size_t> find_others() {
    const ImportSources& sources = intake_.sources;
    std::vector<std::size_t> taken;
    const auto take = [&](const SourceFile& other, const char* flag) {
      const bool here = other.path.empty() || other.path == file_.path;
      std::vector<std::size_t> columns;
      if (here) columns = named_columns(table_, other, flag);
      taken.insert(taken.end(), columns.begin(), columns.end());
      return columns;
    };
    labels_ = take(sources.labels, "--labels");
    splits_ = take(sources.splits, "--splits");
    take(sources.train, "--train");
    take(sources.val, "--val");
    take(sources.test, "--test");

    const auto adopt = [&](std::optional<std::size_t> column, std::vector<std::size_t>& part,
                           bool is_wanted, const char* what) {
      if (!column || has_column(taken, *column) || column == given_id()) return;
      if (has_column(named_columns(table_, file_, "--features"), *column)) return;
      taken.push_back(*column);
      is_wanted = is_wanted && part.empty();
      if (is_wanted) part = {*column};
      intake_.job.note(table_.path(), ": ", table_.describe(*column),
                       is_wanted ? " has the " : " was left out, because it looks like ", what);
    };
    const auto is_here = [&](const SourceFile& f) {
      return f.path.empty() || f.path == file_.path;
    };
    adopt(table_.find(Meaning::split), splits_,
          is_here(sources.splits) && sources.train.path.empty(), "splits");
    adopt(label_column(), labels_, is_here(sources.labels), "labels");
    const std::vector<std::string>& names = table_.layout().names;
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (is_among(folded(names[i]), {"trainmask", "valmask", "testmask"}))
        adopt(i, splits_, false, "a split (see --train-columns)");
    }
    return taken;
  }

  std::optional<std::size_t> given_id() const {
    if (file_.id_column.empty() || file_.id_column == "none") return std::nullopt;
    return table_.column(file_.id_column, "--features-id");
  }

  std::optional<std::size_t> label_column() const {
    if (const auto named = table_.find(Meaning::label)) return named;
    const std::vector<std::string>& names = table_.layout().names;
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (folded(names[i]) == "target") return i;
    }
    const std::size_t last = table_.width() - 1;
    if (!names.empty() && meaning_of(names[last]) == Meaning::id) return std::nullopt;
    // Beside an x, a y is a coordinate.
    const auto is_x = [](const std::string& name) { return folded(name) == "x"; };
    if (names.size() > 2 && folded(names[last]) == "y" &&
        std::none_of(names.begin(), names.end(), is_x))
      return last;
    return is_linqs() || ends_in_words() ? std::optional(last) : std::nullopt;
  }

  float value_in(std::size_t column, ColumnPrecision& precision) {
    const std::string_view field = table_[column];
    const std::optional<double> number = table_.number(field);
    if (number && std::isfinite(static_cast<float>(*number))) {
      precision.add(*number, stored_type());
      return static_cast<float>(*number);
    }
    if (const std::optional<bool> truth = parse_truth(field)) return *truth ? 1 : 0;
    if (!number && !is_missing(field)) {
      table_.refuse("has ", in_quotes(field), " in ", table_.describe(column), ", which is no ",
                    "number; mend it, or give the layout (--features-columns, --features-id, ",
                    "--labels-columns, --features-decimal)");
    }
    const std::optional<float>& fill = intake_.job.options.fill;
    if (!fill) {
      table_.refuse("has ", field.empty() ? "nothing" : in_quotes(field), " in ",
                    table_.describe(column), ", where a finite float32 belongs; mend it, or give ",
                    "such features a value (--fill 0)");
    }
    if (filled_++ == 0) first_filled_ = table_.line();
    return *fill;
  }

  Intake& intake_;
  const SourceFile& file_;
  Table table_;
  NodeColumns features_;
  std::vector<std::size_t> labels_;
  std::vector<std::size_t> splits_;
  std::string first_word_;  ///< Among the ids.
  std::size_t filled_ = 0;
  std::size_t first_filled_ = 0;
};

}  // namespace sagebrush::detail

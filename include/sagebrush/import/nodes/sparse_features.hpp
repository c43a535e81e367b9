#pragma once

// Features that a text lists value by value: a MatrixMarket matrix, or triples.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/import/nodes/categories.hpp"
#include "sagebrush/import/nodes/node_table.hpp"
#include "sagebrush/import/nodes/row_spool.hpp"
#include "sagebrush/import/text/matrix_market.hpp"

namespace sagebrush::detail {

inline Array read_feature_matrix(Intake& intake, const TextFile& source) {
  const std::filesystem::path& path = source.blob.path();
  MatrixMarket matrix(source);
  const Extents shape{matrix.rows(), matrix.columns()};
  const std::size_t count = element_count(shape);
  if (count == 0 || count > GiB(1024)) {
    fail(path, ": the matrix is ", shape_text(shape), "; give features from 1 to 2^40 values");
  }
  intake.count_nodes(path, matrix.rows());
  intake.need(matrix.columns() * sizeof(float), path, "its rows");

  RowSpool spool(intake.job.scratch, matrix.columns());
  spool.clear(matrix.rows());
  const auto progress = intake.job.stage("table");
  std::size_t done = 0;
  matrix.scan([&](std::size_t row, std::size_t column, double value) {
    spool.add(row, column, static_cast<float>(value));
    if (++done % edges_per_report == 0) report_share(progress, matrix.lines().progress());
  });
  return spool.finish(path, matrix.rows());
}

/// A table with a row for each value: the node, the feature, and perhaps the value. It does not
/// decide who the nodes are, since a node whose features are all 0 has no row.
class FeatureTriples {
 public:
  /// Throws if the table may as well have a row for each node.
  static bool recognises(const Table& table, const ImportSources& sources) {
    if (sources.feature_format != FeatureFormat::automatic)
      return sources.feature_format == FeatureFormat::triples;
    const std::size_t first = has_index_column(table) ? 1 : 0;
    if (table.width() < first + 2 || table.width() > first + 3) return false;
    const ColumnProfile ids = table.profile(first);
    const bool repeats = ids.distinct < ids.rows;
    if (!table.layout().names.empty()) {
      const std::string name = folded(table.layout().names[first + 1]);
      return is_among(name, {"featureid", "featureidx", "featureindex", "featid"}) ||
             (repeats && meaning_of(table.layout().names[first]) == Meaning::id &&
              is_among(name, {"feature", "col", "column", "word", "term"}));
    }
    if (table.width() != 3 || !repeats || ids.rows < 4 || !ids.is_whole() || ids.distinct < 2 ||
        !std::ranges::is_sorted(ids.wholes) || !sources.features.id_column.empty())
      return false;
    const ColumnProfile features = table.profile(1);
    std::set<std::pair<std::int64_t, std::int64_t>> places;
    for (std::size_t i = 0; features.is_whole() && i < features.rows; ++i)
      places.emplace(ids.wholes[i], features.wholes[i]);
    if (places.size() != ids.rows) return false;
    fail(table.path(), ": its rows could be nodes, or triples of a node, a feature and a value; ",
         "say which with --features-format table or triples");
  }

  FeatureTriples(Intake& intake, Table table)
      : intake_(intake),
        table_(std::move(table)),
        columns_(named_columns(table_, intake.sources.features, "--features")),
        features_(intake, table_) {
    if (!intake.sources.categorical.empty() || !intake.sources.features.id_column.empty()) {
      fail(table_.path(), ": it holds triples, whose columns only --features-columns can name; ",
           "if each row is a node, say --features-format table");
    }
    if (columns_.empty()) columns_ = other_columns(table_, std::nullopt);
    if (columns_.size() < 2 || columns_.size() > 3) {
      fail(table_.path(), ": triples have 2 or 3 columns, not ", columns_.size(),
           "; give --features-columns the node, the feature and any value");
    }
    intake.job.note(table_.path(), ": each row gives a node, in ", table_.describe(columns_[0]),
                    ", one feature, in ", table_.describe(columns_[1]));
  }

  /// While the nodes are open, those that have a feature and no edge join them.
  void add_nodes() {
    const std::size_t before = intake_.nodes.size();
    bool has_known = false;
    for (table_.rewind(); table_.next() && !has_known;)
      has_known = intake_.nodes.has(table_.name(table_[columns_[0]], "id"));
    if (!has_known && before != 0) {
      fail(table_.path(), ": none of its ids is in ", intake_.sources.edges.path,
           "; name the node's column first (--features-columns), and spell them alike in both");
    }
    for (table_.rewind(); table_.next();)
      intake_.nodes.code(table_.name(table_[columns_[0]], "id"));
  }

  /// Call it once, when the nodes are known.
  Array read() {
    for (table_.rewind(); table_.next();) features_.add(feature());
    features_.close(true);
    check_dense_size(intake_, table_, intake_.nodes.size(), features_.size());
    RowSpool spool(intake_.job.scratch, features_.size());
    spool.clear(intake_.nodes.size());
    for_each_node(intake_, table_, columns_[0], "rows",
                  [&](NodeId node) { spool.add(node, features_.place(feature()), value()); });
    return spool.finish(table_.path(), intake_.nodes.size());
  }

  std::vector<std::string> names() const {
    std::vector<std::string> names;
    features_.append_names("feature=", names);
    return names;
  }

 private:
  Name feature() { return table_.name(table_[columns_[1]], "feature"); }

  float value() {
    if (columns_.size() == 2) return 1;
    const std::string_view field = table_[columns_[2]];
    const std::optional<double> number = table_.number(field);
    if (number && std::isfinite(static_cast<float>(*number))) return static_cast<float>(*number);
    const std::optional<float>& fill = intake_.job.options.fill;
    const bool is_gap = number || is_missing(field);
    if (fill && is_gap) return *fill;
    table_.refuse("has ", in_quotes(field), " where a finite float32 belongs; mend it",
                  is_gap ? ", or give such features a value (--fill 0)" : "");
  }

  Intake& intake_;
  Table table_;
  std::vector<std::size_t> columns_;
  Categories features_;
};

}  // namespace sagebrush::detail

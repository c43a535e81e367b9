#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <optional>
#include <sagebrush/import/nodes/category_table.hpp>
#include <span>
#include <string>
#include <vector>

#include "sagebrush/data/detail/name_lists.hpp"
#include "sagebrush/import/detail/feature_converter.hpp"
#include "sagebrush/import/nodes/feature_columns.hpp"
#include "sagebrush/import/nodes/row_spool.hpp"
#include "sagebrush/import/times/time_column.hpp"

namespace sagebrush::detail {

/// An edge's label, split or time would give the answers away as a feature.
inline void leave_out_values(Intake& intake, const Table& table, std::vector<std::size_t>& chosen) {
  const SourceFile& source = intake.sources.edge_features;
  if (source.path.empty() || are_same_files(source, intake.sources.edges)) {
    for (const std::size_t column : named_columns(table, intake.edge_value_columns(), "--edges")) {
      if (std::erase(chosen, column) == 0 || source.columns.empty()) continue;
      fail(table.path(), ": ", table.describe(column), " has the edges' times, labels, splits or ",
           "relations, so it cannot be a feature too; leave it out of --edge-features-columns");
    }
  }
  const std::vector<TimeProfile> profiles = TimeProfile::of(table);
  for (std::size_t i = 0; i < profiles.size() && source.columns.empty(); ++i) {
    if (!profiles[i].is_possible() || !has_column(chosen, i)) continue;
    if (profiles[i].is_likely()) std::erase(chosen, i);
    intake.job.note(table.path(), ": ", table.describe(i), " looks like times, and ",
                    profiles[i].is_likely() ? "was left out of" : "is among",
                    " the features (see --edges-time and --edge-features-columns)");
  }
}

struct ListedEdgeRows {
  Array rows;
  std::vector<std::string> names{};  ///< One for each column, or none.
};

/// Opens a row for each listed edge: of an array, a table, or columns of the edges' own table.
inline ListedEdgeRows open_edge_rows(Intake& intake) {
  const SourceFile& source = intake.sources.edge_features;
  if (!source.path.empty() && is_array(source.path)) {
    const Array array = intake.arrays.open(source, "edge-features");
    const PreparedSource* const prepared = intake.prepared_with(source);
    return {
        array.shape().size() == 1 ? Array(array.bytes(), array.type(), {array.size(), 1}) : array,
        prepared != nullptr && source.path.filename() == edge_features_name
            ? read_names(prepared->folder / edge_feature_names_name)
            : std::vector<std::string>()};
  }
  const SourceFile& file = source.path.empty() ? intake.sources.edges : source;
  Table table = source.path.empty()
                    ? intake.edge_table_again()
                    : intake.table(open_with_categories(intake, file, "--edge-features"), file,
                                   {"--edge-features", 1, true});
  std::vector<std::size_t> chosen = named_columns(table, source, "--edge-features");
  if (chosen.empty()) {
    chosen = other_columns(table, std::nullopt);
    // The ends are no features.
    std::erase(chosen, table.find(Meaning::source));
    std::erase(chosen, table.find(Meaning::target));
  }
  leave_out_values(intake, table, chosen);
  if (chosen.empty() || table.layout().rows.empty())
    fail(table.path(), ": it has no features of edges; give --edge-features another file");
  FeatureColumns columns(intake, table, "--edge-features", chosen, table.conversion().categorical);
  RowSpool spool(intake.job.scratch, columns.width());
  std::size_t rows = 0;
  for (table.rewind(); table.next();) {
    if (!table.is_graph() || !table[1].empty()) spool.put(rows++, columns.read_row());
  }
  columns.report();
  return {spool.finish(table.path(), rows), columns.names()};
}

/// Writes the features of the graph's edges. `kept` has an entry for each listed edge, and may have
/// a second round of them for the reverses that were added. Each that is set gives a row.
inline void write_edge_features(Intake& intake, const ListedEdgeRows& given,
                                const std::vector<bool>& kept, const std::filesystem::path& draft) {
  const Array& listed = given.rows;
  FeatureConverter source(listed, std::nullopt, intake.job.options.fill);
  const RowFormat& format = source.format();
  const std::size_t edges = intake.job.summary.edge_counts.listed;
  if (format.rows != edges) {
    fail(listed.path(), ": it has ", format.rows, " rows, but there are ", edges,
         " edges; give each a row");
  }
  Extents shape = source.shape();
  shape[0] = static_cast<std::size_t>(std::count(kept.begin(), kept.end(), true));
  const NpyType type = visit_dtype(format.dtype, []<class T>(T) { return NpyType::of<T>(); });
  const std::string header = format_npy_header(type, shape);
  write_names(draft / edge_feature_names_name, given.names);
  intake.job.note("the edges' features are ",
                  given.names.empty() ? "rows of shape " + shape_text(std::span(shape).subspan(1))
                                      : some_in_quotes(given.names));
  const File file(draft / edge_features_name, O_WRONLY | O_CREAT | O_EXCL);
  file.write(0, std::as_bytes(std::span(header)));

  const std::size_t width = format.row_bytes();
  const std::size_t chunk = std::max<std::size_t>(KiB(512) / width, 1);
  intake.need(chunk * width, listed.path(), "its rows");
  std::vector<std::byte> rows(chunk * width);
  const auto progress = intake.job.stage("edge features");
  for (std::size_t done = 0, count = 0, at = header.size(); done < kept.size(); done += count) {
    count = std::min(chunk, edges - (done % edges));
    source.read(done % edges * format.row_size(), std::span(rows).first(count * width));
    std::size_t size = 0;
    for (std::size_t i = 0; i < count; ++i) {
      if (!kept[done + i]) continue;
      if (size != i * width) std::copy_n(&rows[i * width], width, &rows[size]);
      size += width;
    }
    file.write(at, std::span(rows).first(size));
    at += size;
    if (done + count == edges && !source.filling_note().empty())
      intake.job.note(source.filling_note());
    progress(done + count, kept.size());
  }
  file.sync();
}

}  // namespace sagebrush::detail

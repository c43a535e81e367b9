#pragma once

// What can be checked before any file is read.

#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <system_error>

#include "sagebrush/import/detail/job.hpp"
#include "sagebrush/import/detail/prepared_source.hpp"
#include "sagebrush/import/detail/table_reader.hpp"

namespace sagebrush::detail {

/// In the order of files_of().
inline constexpr std::array file_flags = {
    "--edges",         "--features",    "--labels",       "--train",         "--val",
    "--test",          "--splits",      "--edge-weights", "--edge-features", "--graphs",
    "--graph-offsets", "--graphs",      "--graphs",       "--nodes-time",    "--edges-time",
    "--edges-label",   "--edges-split", "--edges-train",  "--edges-val",     "--edges-test"};

struct EdgeValuePart {
  const char* flag;
  SourceFile EdgeValues::* member;
};

inline constexpr std::array<EdgeValuePart, 6> edge_value_parts = {
    {{"--edges-time", &EdgeValues::times},
     {"--edges-label", &EdgeValues::labels},
     {"--edges-split", &EdgeValues::splits},
     {"--edges-train", &EdgeValues::train},
     {"--edges-val", &EdgeValues::val},
     {"--edges-test", &EdgeValues::test}}};

/// Columns with no path are those of another part's table.
inline bool is_given(const SourceFile& file) { return !file.path.empty() || !file.columns.empty(); }

/// Whether edges have times, labels or splits. Each is then an event of its own, and no duplicate.
inline bool has_edge_values(const ImportSources& sources) {
  return std::ranges::any_of(edge_value_parts, [&](const EdgeValuePart& part) {
    return is_given(sources.edge_values.*part.member);
  });
}

/// Whether anything but weights goes by the order in which the edges are listed.
inline bool has_edge_rows(const ImportSources& sources) {
  return is_given(sources.edge_features) || has_edge_values(sources);
}

/// Whether the user said that no column has this part, as in `--labels-columns none`.
inline bool is_declined(const SourceFile& file) {
  return file.path.empty() && file.columns.size() == 1 && file.columns[0] == "none";
}

/// Whether a prepared dataset's nodes come from several graphs, which are not to be taken as one.
inline bool joins_graphs(const PreparedSource& prepared, const ImportSources& sources) {
  return is_present(prepared.folder / graph_ids_name) &&
         !is_present(prepared.folder / graph_offsets_name) && !is_declined(sources.graphs);
}

inline bool are_same_files(const SourceFile& a, const SourceFile& b) {
  const auto are_same = [](const std::filesystem::path& x, const std::filesystem::path& y) {
    std::error_code ignored;
    return std::filesystem::equivalent(x, y, ignored);
  };
  return are_same(a.path, b.path) && std::ranges::equal(a.more, b.more, are_same);
}

/// Spark keeps the column that it partitions by in the names of folders, such as `split=train`.
inline void check_partitions(ImportJob& job, const SourceFile& file) {
  for (const std::filesystem::path& folder :
       parts_of(file)[0].lexically_relative(file.path).parent_path()) {
    const std::size_t equals = folder.native().find('=');
    if (equals == std::string::npos) continue;
    const std::string column = folder.native().substr(0, equals);
    const std::string facts =
        text(file.path, ": the column ", in_quotes(column), " is only in the names of its folders");
    if (meaning_of(column) != Meaning::unknown)
      fail(facts, "; save the table without partitioning by it");
    job.warn(facts, ", and was left out");
  }
}

inline void check_file(ImportJob& job, const SourceFile& file, const char* flag) {
  if (!file.unsettled.empty()) fail(file.unsettled);
  const TextFormat& format = file.text;
  const bool has_layout = format.header || format.delimiter || format.decimal || format.skip ||
                          format.comments || !format.encoding.empty();
  if (file.path.empty()) {
    if (has_layout || (!file.id_column.empty() && file.id_column != "none"))
      job.warn("the layout flags of ", flag, " were not used, because ", flag, " names no file");
    return;
  }
  for (std::size_t i = 0; i <= file.more.size(); ++i) {
    const std::filesystem::path& path = i == 0 ? file.path : file.more[i - 1];
    // A wrong path throws here. A scratch file has no name, so no output can replace it.
    if (is_folder(path) || open_finished(path).status().st_nlink != 0)
      check_folder_spares(job.out, path);
  }
  if (!is_array(file.path)) {
    if (!file.array.empty()) {
      fail(file.path, ": this is a table, so it has no array called ", in_quotes(file.array),
           "; name its columns with ", flag, "-columns");
    }
    check_partitions(job, file);
    return;
  }
  if (has_layout)
    job.warn(file.path, ": it is an array, so the layout flags of ", flag, " were not used");
  if (!file.columns.empty() && !is_among(flag, {"--train", "--val", "--test"}))
    fail(file.path, ": it is an array, so ", flag,
         "-columns cannot choose from it; slice it in NumPy");
}

/// A plugin's libraries stay in memory, so every stage has that much less.
inline void reserve_for_plugins(ImportJob& job, const ImportSources& sources) {
  for (const SourceFile* file : files_of(sources)) {
    if (file->path.empty() || (is_folder(file->path) && is_array(file->path))) continue;
    const std::filesystem::path first = parts_of(*file)[0];
    const Plugin* const plugin = Plugin::of(Blob(first));
    if (plugin == nullptr || !job.plugins.insert(plugin->name).second) continue;
    plugin->room(first, job.memory - std::min(job.memory, job.reserve));
    job.reserve += plugin->resident;
  }
}

inline void check_split_shares(const ImportJob& job, const std::array<double, 3>& shares) {
  const auto& [train, val, test] = shares;
  if (const bool valid = train > 0 && val >= 0 && test >= 0 && train + val + test < 1.000001;
      !valid)
    fail(job.out, ": the shares of the splits must be positive, and add up to at most 1");
}

inline void check_edge_values(const ImportJob& job, const EdgeValues& values) {
  for (const EdgeValuePart& part : std::span(edge_value_parts).last(3)) {
    const SourceFile& list = values.*part.member;
    if (is_given(list) && is_given(values.splits))
      fail(job.out, ": the edges' split is given twice; give --edges-split or ", part.flag);
    if (is_given(list) && list.path.empty())
      fail(job.out, ": ", part.flag, " takes a file; for a column, say --edges-split");
  }
}

/// For a graph without types, or for one type or relation.
inline void check_sources(ImportJob& job, const ImportSources& sources) {
  check_edge_values(job, sources.edge_values);
  const auto files = files_of(sources);
  for (std::size_t i = 0; i < files.size(); ++i) check_file(job, *files.at(i), file_flags.at(i));
  if (sources.edges.path.empty()) fail(job.out, ": no edges are given; name them (--edges)");
  check_split_shares(job, sources.split);
  if (is_given(sources.splits) && !is_declined(sources.splits) && is_given(sources.train))
    fail(job.out, ": the splits are given twice; give --splits, or --train, --val and --test");
  if (!is_given(sources.train) && (is_given(sources.val) || is_given(sources.test)))
    fail(job.out, ": some splits are given, but not the one to train on; add it (--train)");
  if (is_given(sources.graphs) && !is_declined(sources.graphs) && is_given(sources.graph_offsets))
    fail(job.out, ": the graphs are given twice; give --graphs or --graph-offsets");
  if (is_given(sources.graph_edges) &&
      (!is_given(sources.graph_nodes) || is_given(sources.graphs) ||
       is_given(sources.graph_offsets)))
    fail(sources.edges.path,
         ": its edges count each graph's nodes from 0, so the graphs must be the folder's own; "
         "leave out --graphs and --graph-offsets");
  if (sources.directed && sources.undirected)
    fail(job.out, ": the edges cannot be both --directed and --undirected; say one");
  if (!sources.labels.id_column.empty() && are_same_files(sources.labels, sources.features))
    fail(sources.labels.path,
         ": it has the features too, so name its ids with --features-id, not --labels-id");
  reserve_for_plugins(job, sources);
}

}  // namespace sagebrush::detail

#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <sagebrush/import/detail/request.hpp>
#include <sagebrush/import/graphs/graph_set.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/graph/build.hpp"
#include "sagebrush/graph/detail/graph_writer.hpp"
#include "sagebrush/import/detail/array_sources.hpp"
#include "sagebrush/import/detail/nodes.hpp"
#include "sagebrush/import/detail/prepared_source.hpp"
#include "sagebrush/import/detail/strays.hpp"
#include "sagebrush/import/detail/table_reader.hpp"
#include "sagebrush/import/sources.hpp"

namespace sagebrush::detail {

/// What the readers of the files share.
struct Intake {
  Intake(ImportJob& import_job, const ImportSources& files, std::string type = {})
      : job(import_job),
        sources(files),
        prepared(PreparedSource::find(files)),
        arrays(import_job),
        nodes(files.edges.path, room() / 3 * 2),
        node_type(std::move(type)) {}

  /// What the budget leaves beside the program.
  std::size_t room() const { return std::max(job.memory, job.reserve + MiB(1)) - job.reserve; }

  /// Throws unless `bytes` fit beside the ids.
  void need(std::size_t bytes, const std::filesystem::path& path, std::string_view what) const {
    const std::size_t all = saturating_add(bytes, nodes.bytes() + job.reserve);
    if (all <= std::max(job.memory, job.reserve + MiB(1))) return;
    fail(path, ": ", what, " need a budget of ", format_bytes(all), ", and it is ",
         format_bytes(job.memory), "; raise it (--memory)");
  }

  TableReader tables() const { return {room() - nodes.bytes(), job.scratch, sources}; }

  /// The prepared dataset that a file belongs to, or null.
  const PreparedSource* prepared_with(const SourceFile& file) const {
    return prepared && prepared->has(file) ? &*prepared : nullptr;
  }

  std::optional<Task> task() const { return sources.task ? sources.task : job.options.task; }

  Table table(const SourceFile& file, TableRole role) const {
    TableText text = tables().open(file, role.flag);
    return table(std::move(text), file, std::move(role));
  }

  /// Opens a table, and tells which of its lines are not taken as rows.
  Table table(TableText source, const SourceFile& file, TableRole role) const {
    const auto expect = [&](const std::vector<std::string>& names) {
      role.column_names.insert(role.column_names.end(), names.begin(), names.end());
    };
    expect(file.columns);
    if (file.id_column != "none") expect({file.id_column});
    if (role.flag == "--features") expect(sources.categorical);
    if (role.flag == "--features" && sources.labels.path.empty()) expect(sources.labels.columns);
    if (role.flag == "--features" && sources.graphs.path.empty()) expect(sources.graphs.columns);
    if (role.flag == "--features" && sources.node_times.path.empty())
      expect(sources.node_times.columns);
    if (role.flag == "--edges") expect(edge_value_columns());
    std::erase(role.column_names, "none");
    Table table(std::move(source), file.text, std::move(role));
    const TableLayout& layout = table.layout();
    const TextFormat& given = file.text;
    if (table.is_converted() && !table.conversion().was_delimited &&
        (given.header || given.delimiter || given.decimal || given.skip || given.comments ||
         (table.flag() == "--edges" && sources.edge_format != EdgeFormat::automatic)))
      job.warn(table.path(), ": it is not delimited text, so the layout flags of ", table.flag(),
               " were not used");
    if (!layout.titles.empty()) {
      const std::size_t more = layout.titles.size() - 1;
      job.note(table.path(), ": line ", layout.titles[0].line, ", ",
               in_quotes(layout.titles[0].text), ", was skipped as a title",
               more == 0 ? "" : text(", with ", more, " more"));
    }
    if (!layout.names.empty() && !table.format().header) {
      job.note(table.path(), ": line ", layout.header_line, ", ", in_quotes(layout.header),
               ", was taken as the header");
    }
    table.graph_column = graph_column_of(table);
    table.node_type = node_type;
    return table;
  }

  /// Opens the edges' table for another pass, and repeats none of its notes.
  Table edge_table_again() const {
    const std::size_t notes = job.summary.notes.size();
    const std::size_t warnings = job.summary.warnings.size();
    Table again = table(edge_text ? *edge_text : tables().open(sources.edges, "--edges"),
                        sources.edges, {"--edges", 2});
    job.summary.notes.resize(notes);
    job.summary.warnings.resize(warnings);
    return again;
  }

  /// The columns of the edges' table that are named as times, labels, splits or relations.
  std::vector<std::string> edge_value_columns() const {
    std::vector<std::string> names;
    for (const EdgeValuePart& part : edge_value_parts) {
      const SourceFile& file = sources.edge_values.*part.member;
      if (file.path.empty()) names.insert(names.end(), file.columns.begin(), file.columns.end());
    }
    if (!is_among(sources.relation_column, {"", "none"})) names.push_back(sources.relation_column);
    return names;
  }

  /// The column that is named as that of the nodes' graphs is, or else like `graph_id`.
  std::optional<std::size_t> graph_column_of(const Table& table) const {
    if (is_declined(sources.graphs)) return std::nullopt;
    const std::vector<std::string>& names = table.layout().names;
    const std::vector<std::string>& given = sources.graphs.columns;
    for (std::size_t i = 0; i < names.size() && given.size() == 1; ++i) {
      if (folded(names[i]) == folded(given[0])) return i;
    }
    return table.find(Meaning::graph);
  }

  /// Throws if a table tells of graphs that nothing else does, since they would become one.
  void check_graphs_are_known(const Table& table, const char* cure) const {
    if (!table.graph_column || graphs) return;
    fail(table.path(), ": ", table.describe(*table.graph_column),
         " names graphs, but nothing says which graph each node is in; ", cure,
         ", or take them as one graph (--graphs none)");
  }

  /// For a first row that may be the header that pandas numbers, where nothing shows that it is.
  void note_numbered_row(const Table& table) const {
    const SampledRecord& row = table.layout().rows[0];
    job.note(table.path(), ": line ", row.line, ", ", in_quotes(row.text), ", was taken as a row; ",
             "if it is a header that pandas numbered, say ", table.flag(), "-header yes");
  }

  /// For edges whose file says that they are undirected.
  void heed_undirected(const std::filesystem::path& path) {
    if (is_undirected || sources.directed) return;
    is_undirected = true;
    job.note(path,
             ": it says that the edges are undirected, so they go both ways (see --directed)");
  }

  /// Makes the nodes `count` rows, or checks that they are that many.
  void count_nodes(const std::filesystem::path& origin, std::size_t count) {
    if (nodes.is_open()) nodes.count(origin, count, sources.first_id.value_or(matrix_first_id));
    if (count == nodes.size()) return;
    fail(origin, ": it has ", count, " rows, but by ", nodes.origin(), " there are ", nodes.size(),
         " ", nodes.unit(), "s; give each ", nodes.unit(), " a row");
  }

  /// For a file that has a row for each node, and no ids. If the features list the ids 0 to N - 1
  /// in another order, its rows may follow either.
  void check_row_order(const SourceFile& file, const std::string& flag) {
    const bool is_settled = file.id_column == "none" || sources.labels.id_column == "none" ||
                            sources.train.id_column == "none";
    if (is_settled || prepared || nodes.is_open() || nodes.is_counted() ||
        sources.features.path.empty() || nodes.word_count() != 0 || !nodes.is_range_from(0))
      return;
    fail(file.path,
         ": it has no ids, so its rows may be the nodes 0, 1, 2, or may follow the order of ",
         nodes.origin(), "; say --nodes ", nodes.size(), " for the first, or ", flag,
         "-id none for the second");
  }

  /// Ends the list of the nodes' ids, which then owe nothing to a matrix.
  void close_list(const std::filesystem::path& origin) {
    nodes.close_list(origin, sources.first_id);
    matrix_first_id = 0;
  }

  /// An array cannot hold words, and does not count from 1 because a matrix's text does.
  bool arrays_hold_rows() const {
    return !nodes.is_open() && (nodes.word_count() != 0 ||
                                (matrix_first_id != 0 && nodes.is_counted() && !sources.first_id));
  }

  Nodes::Code code_in_array(std::int64_t id) {
    return arrays_hold_rows() ? nodes.code_of_row(static_cast<std::size_t>(id)) : nodes.code({id});
  }

  ImportJob& job;
  const ImportSources& sources;
  std::optional<PreparedSource> prepared;
  ArraySources arrays;
  Nodes nodes;
  std::string node_type;  ///< Of those nodes, in a graph with types.
  std::int64_t matrix_first_id = 0;
  bool has_ids =
      false;  ///< Whether the features name their nodes, and do not only number the rows.

  /// Whether the edges go both ways, by the user's word or their file's.
  bool is_undirected = sources.undirected;

  bool has_types = false;
  std::optional<TableText> edge_text;  ///< If the edges are a table, since converting one is slow.
  std::vector<double> node_times;      ///< Until the splits are made.

  /// For each listed edge, whether it was dropped. It is kept only if has_edge_rows(), and may be
  /// short.
  std::vector<bool> dropped_edges;

  IdAdvice id_advice;
  std::string types_advice;  ///< For unknown ids, if the ends of the edges may be of two types.
  std::optional<GraphSet> graphs;
  bool edges_name_graphs = false;  ///< Only they do, so graphs without edges are unknown.
  /// For messages, an id that several graphs have. If there is one, each node's id is `graph:id`.
  std::optional<std::string> local_id;
  std::string joined_id;  ///< The last such id that was read.
};

/// Tells a progress bar what share of a text has been read.
inline void report_share(Progress progress, double share) {
  constexpr std::size_t steps = 10'000;
  progress(static_cast<std::size_t>(share * steps), steps);
}

/// Writes a line for each of `count` names.
inline void write_names(const std::filesystem::path& path, std::size_t count,
                        FunctionRef<Name(NodeId)> name_at) {
  const File file(path, O_WRONLY | O_CREAT | O_EXCL);
  const auto write = [&](std::size_t at, auto bytes) { file.write_behind(at, bytes); };
  Appender<char> out(write, 0);
  std::array<char, 20> digits{};
  for (NodeId i = 0; i < count; ++i) {
    const Name name = name_at(i);
    out.push_all(
        name.is_number()
            ? std::string_view(
                  digits.data(),
                  std::to_chars(digits.data(), digits.data() + digits.size(), name.number).ptr)
            : name.words);
    out.push('\n');
  }
  out.flush();
  file.sync();
}

/// Writes no file if there are no names.
inline void write_names(const std::filesystem::path& path, const std::vector<std::string>& names) {
  if (!names.empty()) write_names(path, names.size(), [&](NodeId i) { return Name{0, names[i]}; });
}

}  // namespace sagebrush::detail

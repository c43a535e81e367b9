#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/graph/detail/graph_writer.hpp"
#include "sagebrush/import/detail/nodes.hpp"
#include "sagebrush/import/formats/sparse_matrix.hpp"
#include "sagebrush/import/formats/usual_names.hpp"
#include "sagebrush/import/sources.hpp"

namespace sagebrush::detail {

/// What the readers of loose files share.
struct Intake {
  Intake(ImportJob& import_job, const ImportSources& files)
      : job(import_job), sources(files), nodes(files.edges.path, room() / 3 * 2) {}

  /// What the budget leaves beside the program.
  std::size_t room() const {
    return std::max(job.memory, ImportJob::reserve + MiB(1)) - ImportJob::reserve;
  }

  /// Throws unless `bytes` fit beside the ids.
  void need(std::size_t bytes, const std::filesystem::path& path, std::string_view what) const {
    const std::size_t all = saturating_add(bytes, nodes.bytes() + ImportJob::reserve);
    if (all <= std::max(job.memory, ImportJob::reserve + MiB(1))) return;
    fail(path, ": ", what, " need a budget of ", format_bytes(all), ", and it is ",
         format_bytes(job.memory), "; raise it (--memory)");
  }

  TextFile text_file(Blob blob) const {
    return {std::move(blob), std::clamp(room() / 16, KiB(256), MiB(64))};
  }

  /// Opens a table, and tells which of its lines are not taken as rows.
  Table table(Blob blob, const SourceFile& file, TableRole role) const {
    Table table(text_file(std::move(blob)), file.text, std::move(role));
    const TableLayout& layout = table.layout();
    if (!layout.titles.empty()) {
      const std::size_t more = layout.titles.size() - 1;
      job.note(table.path(), ": line ", layout.titles[0].line, ", ",
               in_quotes(layout.titles[0].text), ", was skipped as a title",
               more == 0 ? "" : text(", with ", more, " more"));
    }
    if (!layout.names.empty() && !file.text.header) {
      job.note(table.path(), ": line ", layout.header_line, ", ", in_quotes(layout.header),
               ", was taken as the header");
    }
    return table;
  }

  /// For a first row that may be the header that pandas numbers, where nothing shows that it is.
  void note_numbered_row(const Table& table) const {
    const SampledRecord& row = table.layout().rows[0];
    job.note(table.path(), ": line ", row.line, ", ", in_quotes(row.text), ", was taken as a row; ",
             "if it is a header that pandas numbered, say ", table.flag(), "-header yes");
  }

  /// Makes the nodes `count` rows, or checks that they are that many.
  void count_nodes(const std::filesystem::path& origin, std::size_t count) {
    if (nodes.is_open()) nodes.count(origin, count, sources.first_id.value_or(matrix_first_id));
    if (count == nodes.size()) return;
    fail(origin, ": it has ", count, " rows, but by ", nodes.origin(), " there are ", nodes.size(),
         " nodes; give each node a row");
  }

  /// Ends the list of the nodes' ids, which then owe nothing to a matrix.
  void close_list(const std::filesystem::path& origin) {
    nodes.close_list(origin, sources.first_id);
    matrix_first_id = 0;
  }

  /// An array cannot hold words, and does not count from 1 because a matrix's text does.
  Nodes::Code code_in_array(std::int64_t id) {
    const bool is_row =
        !nodes.is_open() && (nodes.word_count() != 0 ||
                             (matrix_first_id != 0 && nodes.is_counted() && !sources.first_id));
    return is_row ? nodes.code_of_row(static_cast<std::size_t>(id)) : nodes.code({id});
  }

  ImportJob& job;
  const ImportSources& sources;
  Nodes nodes;
  std::int64_t matrix_first_id = 0;
};

/// How far a text has been read, for a progress bar.
inline void report_lines(Progress progress, const Lines& lines) {
  constexpr std::size_t steps = 10'000;
  progress(static_cast<std::size_t>(lines.progress() * steps), steps);
}

/// Opens the array that was named, or the file's only one, or the one with a usual name.
inline Array open_array(const ArrayFile& file, const SourceFile& source, std::string_view part) {
  const std::string name =
      source.array.empty() ? usual_array(file, part).value_or("") : source.array;
  if (!file.has(name) && SparseMatrix::is_in(file, name)) return SparseMatrix(file, name).dense();
  return file.open(name);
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

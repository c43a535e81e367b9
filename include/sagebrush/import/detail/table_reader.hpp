#pragma once

// Opens the files that a SourceFile names as one table, whatever their format.

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <filesystem>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "sagebrush/import/formats/adjacency_text.hpp"
#include "sagebrush/import/formats/array_file.hpp"
#include "sagebrush/import/formats/foreign.hpp"
#include "sagebrush/import/formats/graphml.hpp"
#include "sagebrush/import/formats/json_table.hpp"
#include "sagebrush/import/formats/parquet.hpp"
#include "sagebrush/import/sources.hpp"

namespace sagebrush::detail {

inline bool is_folder(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

/// `part-9` comes before `part-10`.
inline void sort_by_number(std::vector<std::filesystem::path>& files) {
  std::sort(files.begin(), files.end(),
            [](const auto& a, const auto& b) { return ::strverscmp(a.c_str(), b.c_str()) < 0; });
}

/// The files in a folder and its subfolders, but for hidden ones and Spark's `_SUCCESS`.
inline std::vector<std::filesystem::path> files_in(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files;
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    if (entry->path().filename().native().find_first_of("._") == 0) {
      entry.disable_recursion_pending();
    } else if (!is_folder(entry->path()) || entry->is_symlink(error)) {
      files.push_back(entry->path());
    }
  }
  if (error) fail_io(folder, "list it", error.value());
  if (files.empty()) fail(folder, ": the folder has no file; check that this is the right one");
  sort_by_number(files);
  return files;
}

/// Every file that `source` names, itself or through a folder.
inline std::vector<std::filesystem::path> parts_of(const SourceFile& source) {
  std::vector<std::filesystem::path> parts;
  for (std::size_t i = 0; i <= source.more.size(); ++i) {
    const std::filesystem::path& path = i == 0 ? source.path : source.more[i - 1];
    for (auto& file : is_folder(path) ? files_in(path) : std::vector{path})
      parts.push_back(std::move(file));
  }
  // A shell puts `part-10` before `part-2`, which would misplace rows that have no ids.
  const auto pattern = [](const std::filesystem::path& path) {
    std::string name = path;
    std::erase_if(name, is_digit);
    return name;
  };
  if (std::ranges::count(parts, pattern(parts[0]), pattern) == std::ssize(parts))
    sort_by_number(parts);
  std::set<std::filesystem::path> seen;
  for (const std::filesystem::path& part : parts) {
    if (!seen.insert(part.lexically_normal()).second)
      fail(part, ": it is given twice; name each part once");
  }
  return parts;
}

/// Whether ArrayFile reads this, and not TableReader. A folder of .npy files is one array.
inline bool is_array(const std::filesystem::path& path) {
  if (!is_folder(path)) {
    refuse_foreign_binary(Blob(path));
    return ArrayFile::recognises(path);
  }
  std::error_code ignored;
  const std::filesystem::directory_iterator entries(path, ignored);
  return std::any_of(begin(entries), end(entries),
                     [](const auto& entry) { return entry.path().extension() == ".npy"; });
}

/// Opens the file for each read, since a table may have more parts than a process may hold open.
inline Blob blob_on_demand(const std::filesystem::path& path) {
  return {path, Blob(path).size(),
          [path](std::size_t at, std::span<std::byte> out) { File(path).read(at, out); }};
}

struct TableReader {
  std::size_t memory;
  std::filesystem::path scratch;
  const ImportSources& sources;

  TextFile text_file(Blob blob, const SourceFile& file, const std::string& flag) const {
    return {std::move(blob), std::clamp(memory / 16, KiB(256), MiB(64)),
            file.text.encoding.empty() ? sources.encoding : file.text.encoding, flag};
  }

  TableText open(const SourceFile& file, const std::string& flag) const {
    const std::vector<std::filesystem::path> paths = parts_of(file);
    std::vector<Blob> blobs;
    for (const std::filesystem::path& path : paths) {
      if (is_array(path))
        fail(path, ": this is an array, and ", flag, " needs tables here; give it one array alone");
      blobs.push_back(paths.size() == 1 ? Blob(path) : blob_on_demand(path));
    }
    return open(blobs, file, flag);
  }

  /// Parts that are not delimited text are converted into one table.
  TableText open(std::span<const Blob> blobs, const SourceFile& file,
                 const std::string& flag) const {
    TableText table;
    std::optional<TableWriter> writer;
    Conversion conversion;
    std::set<std::string> first_names;
    const auto converted = [&]() -> TableWriter& {
      const std::size_t more = blobs.size() - 1;
      if (writer) return *writer;
      return writer.emplace(text(blobs[0].path(), more == 0 ? "" : text(" and ", more, " more")),
                            scratch);
    };
    for (const Blob& blob : blobs) {
      if (blob.size() == 0 && blobs.size() > 1) continue;
      TextFile part = text_file(blob, file, flag);
      if (!convert(part, file.text, converted, conversion)) table.parts.push_back(std::move(part));
      if (writer && !table.parts.empty())
        fail(blob.path(), ": its format is not that of ", blobs[0].path(), "; give ", flag,
             " parts of one format");
      if (writer) check_columns(blob, writer->take_used_names(), first_names);
    }
    if (!writer && table.parts.empty()) table.parts.push_back(text_file(blobs[0], file, flag));
    if (!writer) return table;
    conversion.names = writer->names();
    return {{{writer->finish(), std::clamp(memory / 16, KiB(256), MiB(64)), "", flag}}, conversion};
  }

 private:
  /// A part of JSON lacks the keys that are null in all its rows, so there only a key that seems to
  /// be renamed is refused.
  static void check_columns(const Blob& part, const std::set<std::string>& names,
                            std::set<std::string>& first) {
    if (first.empty()) first = names;
    const bool is_nested =
        std::ranges::includes(first, names) || std::ranges::includes(names, first);
    if (names.empty() || (is_parquet(part) ? names == first : is_nested)) return;
    fail(part.path(), ": its columns are ", some_in_quotes(names), ", but the first part's are ",
         some_in_quotes(first), "; give every part the same columns");
  }

  /// False for delimited text.
  bool convert(const TextFile& file, const TextFormat& format, FunctionRef<TableWriter&()> writer,
               Conversion& conversion) const {
    const std::filesystem::path& path = file.blob.path();
    if (is_parquet(file.blob)) {
      // The budget has been charged for the library already.
      conversion.unread =
          convert_parquet(path, std::max(memory, MiB(8)) + parquet_plugin.resident, writer());
      return true;
    }
    const std::string start = start_of(file);
    const std::string extension = kind_of_file(path);
    if (is_graphml(start)) {
      GraphMl graph(file, memory);
      file.is_of_edges() ? graph.convert_edges(writer(), conversion, sources.directed)
                         : graph.convert_nodes(writer(), conversion);
      return true;
    }
    refuse_foreign_text(path, start);
    if (!format.delimiter && is_json(start, extension) && start.find('\0') == std::string::npos) {
      JsonTable(file, writer(), conversion).convert(start, extension);
      return true;
    }
    conversion.was_delimited = true;
    if (file.flag == "--labels" && sources.label_format == LabelFormat::lists) {
      convert_label_lists(file, format, writer());
      return true;
    }
    if (file.flag != "--edges") return false;
    const EdgeFormat layout = edge_layout(file, format);
    if (layout == EdgeFormat::adjlist) convert_adjacency_list(file, format, writer());
    if (layout == EdgeFormat::matrix)
      conversion.unnamed_nodes = AdjacencyMatrix::convert(file, format, writer());
    conversion.is_graph = layout == EdgeFormat::adjlist || layout == EdgeFormat::matrix;
    return conversion.is_graph;
  }

  EdgeFormat edge_layout(const TextFile& file, const TextFormat& format) const {
    if (sources.edge_format != EdgeFormat::automatic || !sources.edges.columns.empty())
      return sources.edge_format;
    if (is_among(kind_of_file(file.blob.path()), {".adjlist"})) return EdgeFormat::adjlist;
    return AdjacencyMatrix::recognises(file, format) ? EdgeFormat::matrix : EdgeFormat::list;
  }
};

}  // namespace sagebrush::detail

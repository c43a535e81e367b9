#pragma once

// Text with a line for each node: adjacency lists, lists of labels, and adjacency matrices.

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "sagebrush/import/text/table.hpp"
#include "sagebrush/import/text/table_writer.hpp"

namespace sagebrush::detail {

/// The lines of such a text, cut into fields. They may differ in length.
class NodeLines {
 public:
  NodeLines(const TextFile& file, const TextFormat& format)
      : records_(file, format.comments.value_or(true)), delimiter_(format.delimiter.value_or(' ')) {
    records_.skip_through(format.skip.value_or(0));
    if (format.delimiter) return;
    Records sample(file, format.comments.value_or(true));
    sample.skip_through(format.skip.value_or(0));
    for (std::size_t rows = 0, bytes = 0; !is_full_sample(rows, bytes) && sample.next(); ++rows) {
      bytes += sample.text().size();
      const std::size_t mark = sample.is_comment() ? 0 : delimiters.find(delimiter_);
      for (const char rarer : delimiters.substr(0, mark)) {
        if (sample.text().find(rarer) == std::string_view::npos) continue;
        delimiter_ = rarer;
        break;
      }
    }
  }

  bool next() {
    while (records_.next()) {
      if (!records_.is_comment()) return true;
    }
    return false;
  }

  std::string_view line() const { return records_.text(); }
  char delimiter() const { return delimiter_; }

  Fields split(std::string_view words) {
    const Fields fields = split_(words, delimiter_);
    if (fields.size() > Splitter::most_columns)
      refuse("has more than ", Splitter::most_columns, " fields; save an edge list instead");
    return fields;
  }

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    records_.lines().refuse(parts...);
  }

 private:
  Records records_;
  char delimiter_;
  Splitter split_;
};

inline bool is_several_numbers(std::string_view field) {
  return field.find_first_of(", ") != std::string_view::npos &&
         field.find_first_not_of("0123456789, ") == std::string_view::npos;
}

/// Such as `id labels`, or any words above numbers.
inline void refuse_doubtful_header(const TextFile& file, const TextFormat& format) {
  NodeLines lines(file, format);
  if (format.header || !lines.next()) return;
  const std::string line(lines.line());
  const std::string first(lines.split(line)[0]);
  const bool is_named = meaning_of(first) == Meaning::id || meaning_of(first) == Meaning::source;
  if (is_named || (parse_number(first.substr(0, first.find(':'))) == std::nullopt && lines.next() &&
                   parse_number(lines.split(lines.line())[0]))) {
    fail(file.blob.path(), ": its first line, ", in_quotes(line),
         ", could be a header or a row; say which with ", file.flag, "-header yes or no");
  }
}

/// Visits each line's id and the items after it, as in `ann bob cy` or `ann: bob, cy`.
template <class Visit>
void for_each_list(const TextFile& file, const TextFormat& format, Visit visit) {
  NodeLines lines(file, format);
  refuse_doubtful_header(file, format);
  if (format.header == true) lines.next();
  std::vector<std::string_view> items;
  while (lines.next()) {
    std::string_view line = trimmed(lines.line());
    items.clear();
    const std::size_t word = std::min(line.find_first_of(delimiters), line.size());
    if (word > 1 && line[word - 1] == ':') {
      items.push_back(line.substr(0, word - 1));
      line.remove_prefix(word);
    }
    for (const std::string_view field : lines.split(line)) {
      if (field.empty() && items.empty()) lines.refuse("starts with no id; fill it in");
      if (field.find_first_of("{[") == 0 || is_several_numbers(field) ||
          (lines.delimiter() == '\t' && field.find(',') < field.size())) {
        lines.refuse("has ", in_quotes(field), " where one name belongs; write plain names, with ",
                     "the same mark between all of them");
      }
      if (!field.empty()) items.push_back(field);
    }
    visit(items[0], Fields(items).subspan(1));
  }
}

inline void convert_adjacency_list(const TextFile& file, const TextFormat& format,
                                   TableWriter& table) {
  const std::size_t source = table.column("source");
  const std::size_t target = table.column("target");
  for_each_list(file, format, [&](std::string_view id, Fields neighbours) {
    for (std::size_t i = 0; i < std::max<std::size_t>(neighbours.size(), 1); ++i) {
      table.set(source, id);
      if (!neighbours.empty()) table.set(target, neighbours[i]);
      table.end_row();
    }
  });
}

inline void convert_label_lists(const TextFile& file, const TextFormat& format,
                                TableWriter& table) {
  const std::size_t id_column = table.column("id");
  const std::size_t label_column = table.column("label");
  for_each_list(file, format, [&](std::string_view id, Fields labels) {
    std::string cell;
    for (const std::string_view label : labels) (cell += label) += '|';
    table.set(id_column, id);
    table.set(label_column, cell);
    table.end_row();
  });
}

/// A square matrix as text. Its first line and its first column may name the nodes.
class AdjacencyMatrix {
 public:
  /// Whether the first column names the same nodes as the header does.
  static bool recognises(const TextFile& file, const TextFormat& format) {
    NodeLines lines(file, format);
    if (format.header == false || !lines.next()) return false;
    const Fields first = lines.split(lines.line());
    const std::vector<std::string> header(first.begin(), first.end());
    std::set<std::string, std::less<>> names;
    std::size_t rows = 0;
    for (; lines.next(); ++rows) {
      const Fields row = lines.split(lines.line());
      if (rows == 0) names.insert(header.begin() + (has_corner(header, row) ? 1 : 0), header.end());
      if (row.size() < 3 || names.erase(std::string(row[0])) == 0) return false;
      const auto is_word = [](std::string_view cell) { return kind_of(cell) == FieldKind::text; };
      if (std::any_of(row.begin() + 1, row.end(), is_word)) return false;
    }
    // A few lines of numbers are more likely edges.
    return names.empty() && rows >= 2 && (rows > 3 || kind_of(header.back()) == FieldKind::text);
  }

  /// Returns the number of nodes, if the matrix does not name them.
  static std::optional<std::size_t> convert(const TextFile& file, const TextFormat& format,
                                            TableWriter& table) {
    AdjacencyMatrix matrix(file, format, table);
    std::size_t rows = 0;
    for (; matrix.lines_.next(); ++rows) matrix.add_row(rows);
    if (rows == matrix.names_.size()) return matrix.is_named_ ? std::nullopt : std::optional(rows);
    fail(file.blob.path(), ": the matrix has ", rows, " rows and ", matrix.names_.size(),
         " columns, so it is no graph of one kind of node; give a square one, or an edge list");
  }

 private:
  AdjacencyMatrix(const TextFile& file, const TextFormat& format, TableWriter& table)
      : lines_(file, format), table_(table) {
    for (const char* name : {"source", "target", "weight"}) table.column(name);
    NodeLines start(file, format);
    if (!start.next()) return;
    const Fields first = start.split(start.line());
    names_.assign(first.begin(), first.end());
    const auto is_number = [](std::string_view cell) { return kind_of(cell) == FieldKind::number; };
    is_named_ = format.header.value_or(!std::all_of(first.begin(), first.end(), is_number) ||
                                       recognises(file, format));
    if (!is_named_) {
      for (std::size_t i = 0; i < names_.size(); ++i) names_[i] = text(i);
    } else if (lines_.next() && start.next()) {
      const Fields row = start.split(start.line());
      is_labelled_ = row.size() != names_.size() || !is_number(row[0]) || names_[0].empty() ||
                     recognises(file, format);
      if (is_labelled_ && has_corner(names_, row)) names_.erase(names_.begin());
    }
    unseen_.insert(names_.begin(), names_.end());
  }

  /// R writes no cell above the rows' names.
  static bool has_corner(const std::vector<std::string>& header, Fields row) {
    return header.size() >= row.size();
  }

  void add_row(std::size_t index) {
    const Fields row = lines_.split(lines_.line());
    if (row.size() != names_.size() + (is_labelled_ ? 1 : 0))
      lines_.refuse("has ", row.size(), " fields, but there are ", names_.size(),
                    " nodes; mend it");
    if (index >= names_.size()) return;
    const std::string_view id = is_labelled_ ? row[0] : names_[index];
    if (unseen_.erase(std::string(id)) == 0) {
      lines_.refuse("is the row of ", in_quotes(id), ", which has no column, or a row already; ",
                    "give the rows and the columns the same names");
    }
    const Fields cells = row.last(names_.size());
    for (std::size_t i = 0; i < cells.size(); ++i) {
      std::optional<double> weight = is_missing(cells[i]) ? 0 : parse_number(cells[i]);
      if (!weight && lines_.delimiter() != ',') weight = parse_number(cells[i], ',');
      if (const auto truth = weight ? std::nullopt : parse_truth(cells[i])) weight = *truth ? 1 : 0;
      if (!weight) lines_.refuse("has ", in_quotes(cells[i]), ", which is no number; mend it");
      if (*weight == 0) continue;
      table_.set(0, id);
      table_.set(1, names_[i]);
      table_.set_number(2, *weight);
      table_.end_row();
    }
    table_.set(0, id);
    table_.end_row();
  }

  NodeLines lines_;
  TableWriter& table_;
  std::vector<std::string> names_;
  std::set<std::string, std::less<>> unseen_;
  bool is_named_ = false;     ///< Whether the columns are.
  bool is_labelled_ = false;  ///< Whether the rows are.
};

}  // namespace sagebrush::detail

#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/import/text/name.hpp"
#include "sagebrush/import/text/sniffer.hpp"

namespace sagebrush::detail {

/// What is known of a table that was converted from another format, such as Parquet or GraphML.
struct Conversion {
  std::vector<std::string> names{};
  std::vector<std::string> unread{};  ///< Columns of a type that was not converted. They are empty.
  bool is_named = true;               ///< False if the names only number the columns.
  bool is_map = false;                ///< It was a JSON object with a key for each id.

  /// It was a whole graph. Among its edges, a row with no destination declares a node.
  bool is_graph = false;
  bool declares_nodes = false;  ///< All of them, and not only those that have no edge.

  /// For a matrix without names: its size. Its edges then join row numbers.
  std::optional<std::size_t> unnamed_nodes{};
  bool was_delimited = false;  ///< So that the flags for the layout of text were heeded.
  bool is_undirected = false;
  bool has_node_data = false;              ///< Which a table of its edges leaves out.
  std::vector<std::size_t> categorical{};  ///< Columns that are known to hold categories.
};

/// The text of a table: one file, the parts of one, or what a TableWriter made.
struct TableText {
  std::vector<TextFile> parts;
  std::optional<Conversion> conversion{};
};

/// What the first rows show of a column.
struct ColumnProfile {
  std::size_t rows = 0;
  std::size_t words = 0;
  std::size_t distinct = 0;
  std::vector<std::int64_t> wholes;

  bool is_whole() const { return rows != 0 && wholes.size() == rows; }

  /// Whether it goes 0, 1, 2 or 1, 2, 3.
  bool counts_up() const {
    const auto jumps = [](std::int64_t a, std::int64_t b) { return b <= a || b - 1 != a; };
    return is_whole() && (wholes[0] == 0 || wholes[0] == 1) &&
           std::adjacent_find(wholes.begin(), wholes.end(), jumps) == wholes.end();
  }
};

/// Reads delimited text row by row, whatever its dialect. The first part that has rows decides the
/// layout.
class Table {
 public:
  Table(TableText source, TextFormat format, TableRole role)
      : parts_(std::move(source.parts)),
        conversion_(std::move(source.conversion)),
        format_(std::move(format)),
        role_(std::move(role)) {
    conversion_ ? take_layout(*conversion_) : sniff_layout();
    for (std::string& name : layout_.names) name = unicode_of(name, layout_.header_line);
    starts_with_words_ = layout_.width != 0 && profile(0).words != 0;
    rewind();
  }

  const std::filesystem::path& path() const { return parts_[lead_].blob.path(); }
  const TableLayout& layout() const { return layout_; }
  const TextFormat& format() const { return format_; }
  const std::string& flag() const { return role_.flag; }
  std::size_t width() const { return layout_.width; }

  /// For delimited text, it has the defaults.
  const Conversion& conversion() const {
    static const Conversion none;
    return conversion_ ? *conversion_ : none;
  }
  bool is_converted() const { return conversion_.has_value(); }
  bool is_graph() const { return conversion_ && conversion_->is_graph; }

  bool has_parts() const { return parts_.size() > 1; }
  std::size_t part() const { return part_; }
  const std::filesystem::path& part_path() const { return parts_[part_].blob.path(); }
  Lines& lines() { return records_->lines(); }
  double progress() const {
    return (static_cast<double>(part_) + records_->lines().progress()) /
           static_cast<double>(parts_.size());
  }

  void rewind() {
    open_part(lead_);
    records_->skip_through(layout_.header_line);
  }

  /// Lets a row of spaced fields leave out its last, as one of delimited fields may leave it empty.
  void allow_missing_last() { last_is_optional_ = layout_.delimiter == ' '; }

  /// Moves to the next row. False at the end.
  bool next() {
    if (layout_.rows.empty()) return false;
    if (!unicode_.empty()) unicode_.clear();
    while (!next_in_part()) {
      if (part_ + 1 == parts_.size()) return false;
      open_part(part_ + 1);
    }
    return true;
  }

  /// Where the row is in its part: "line" or "row", and which.
  const char* unit() const { return conversion_ ? "row" : "line"; }
  std::size_t line() const { return records_->line(); }

  /// The same, for a message about the whole table.
  std::string place() const {
    return text(unit(), " ", line(), part_ == lead_ ? "" : text(" of ", part_path()));
  }

  std::string_view operator[](std::size_t column) const {
    return column < row_.size() ? row_[column] : std::string_view();
  }

  /// Nothing if the field is no number.
  std::optional<double> number(std::string_view field) {
    return parse_number(field, decimal_for(field));
  }

  /// Throws if the field cannot be one. `what` is such as "id". It lasts as long as the row.
  Name name(std::string_view field, const char* what) {
    if (field.empty()) {
      refuse("has an empty ", what, "; fill it in, or give the layout (",
             conversion_ ? "" : flag() + "-delimiter, ", flag(), "-columns)");
    }
    if (const auto whole = parse_whole(field, decimal_for(field))) {
      if (!looks_rounded(field)) return {*whole};
      refuse("has the ", what, " ", in_quotes(field), ", which has lost its last digits; save the ",
             "column as text or as whole numbers");
    }
    if (!format_.decimal && std::string_view(what) == "id" && parse_number(field) &&
        may_be_thousands(field, '.')) {
      // Among such ids, 1.000 would pass for 1.
      refuse("has the id ", in_quotes(field),
             ", whose point could set off thousands; save the ids ", "without separators, or say ",
             flag(), "-decimal point to keep them as text");
    }
    if (!can_be_name(field)) {
      refuse("has the ", what, " ", in_quotes(field), ", with a control character or over ",
             longest_name, " bytes; check its quotes and line ends");
    }
    return {0, is_ascii(field) ? field : unicode_.emplace_back(unicode_of(field, line()))};
  }

  /// The first column with such a name.
  std::optional<std::size_t> find(Meaning meaning) const {
    for (std::size_t i = 0; i < layout_.names.size(); ++i) {
      if (meaning_of(layout_.names[i]) == meaning) return i;
    }
    return std::nullopt;
  }

  /// By its name, or else its number from 1. `option` is the flag that gave it.
  std::size_t column(std::string_view given, std::string_view option) const {
    const std::string wanted = normalised(given).value_or("?");
    const auto& names = layout_.names;
    const auto number = parse_digits<std::size_t>(wanted);
    auto found = std::find(names.begin(), names.end(), wanted);
    if (found == names.end() && !number) {
      found = std::find_if(names.begin(), names.end(),
                           [&](const std::string& name) { return folded(name) == folded(wanted); });
    }
    if (found != names.end()) return static_cast<std::size_t>(found - names.begin());
    if (number && *number >= 1 && *number <= width()) return *number - 1;
    fail(path(), ": it has no column ", in_quotes(given), "; give ", option,
         names.empty() ? "" : text(" a name from ", in_quotes(layout_.header), " or"),
         " a number from 1 to ", width(),
         names.empty() && !conversion_
             ? text(", or say that it has a header (", flag(), "-header yes)")
             : "");
  }

  /// For a message.
  std::string describe(std::size_t column) const {
    const bool named = column < layout_.names.size() && !layout_.names[column].empty();
    return text("column ", column + 1,
                named ? text(" (", in_quotes(layout_.names[column]), ")") : "");
  }

  /// Throws if the column's values could not be converted.
  void check_readable(std::size_t column) const {
    if (!conversion_ || std::ranges::count(conversion_->unread, conversion_->names[column]) == 0)
      return;
    fail(path(), ": ", describe(column),
         " holds bytes, maps or lists of records, which import does ",
         "not read; save it as numbers or text, or name the other columns (", flag(), "-columns)");
  }

  /// What a flag in a message should call the column: its name if a shell leaves that alone.
  std::string key(std::size_t column) const {
    const std::string name = column < layout_.names.size() ? layout_.names[column] : "";
    const auto is_plain = [](char c) { return c == '_' || (c > 0 && !folded({&c, 1}).empty()); };
    const bool is_usable = !name.empty() && name.size() <= 40 && !is_digit(name[0]) &&
                           std::all_of(name.begin(), name.end(), is_plain);
    return is_usable ? name : text(column + 1);
  }

  /// Visits the fields of each of the first rows.
  template <class Visit>
  void for_each_sampled(Visit visit) const {
    Splitter split;
    for (const SampledRecord& row : layout_.rows) {
      if (conversion_ || row.text != layout_.header) visit(split(row.text, layout_.delimiter));
    }
  }

  ColumnProfile profile(std::size_t column) const {
    ColumnProfile profile;
    std::set<std::string, std::less<>> seen;
    for_each_sampled([&](Fields fields) {
      if (column >= fields.size()) return;
      ++profile.rows;
      seen.emplace(fields[column]);
      if (kind_of(fields[column]) == FieldKind::text) ++profile.words;
      auto whole = parse_whole(fields[column], layout_.decimal == ',' ? ',' : '.');
      if (!whole) whole = parse_digits<std::int64_t>(fields[column]);
      if (whole) profile.wholes.push_back(*whole);
    });
    profile.distinct = seen.size();
    return profile;
  }

  /// Whether the first row is 0, 1, 2 and so on, as pandas names columns, and no flag explains it.
  bool may_have_numbered_header() const {
    if (format_.header || !layout_.names.empty() || layout_.rows.size() < 2) return false;
    Splitter split;
    std::size_t next = 0;
    const Fields first = split(layout_.rows[0].text, layout_.delimiter);
    return std::all_of(first.begin(), first.end(),
                       [&](std::string_view field) { return field == std::to_string(next++); });
  }

  /// Throws an error about this row.
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(part_path(), ": ", unit(), " ", line(), " ", parts...);
  }

  [[noreturn]] void refuse_doubtful_first_row(const char* rival = "a header") const {
    fail(path(), ": line ", layout_.rows[0].line, ", ", in_quotes(layout_.rows[0].text),
         ", could be ", rival, " or a row; say which with ", flag(), "-header yes or no");
  }

  /// The column that names each row's graph, and whether the rows are graphs and not nodes.
  std::optional<std::size_t> graph_column;
  bool is_of_graphs = false;
  std::string node_type;  ///< That its rows are for, in a graph with types.

 private:
  void sniff_layout() {
    for (;; ++lead_) {
      layout_ = Sniffer(parts_[lead_], format_, role_).layout();
      if (!layout_.rows.empty() || lead_ + 1 == parts_.size()) break;
    }
    part_ = lead_;
  }

  void take_layout(const Conversion& conversion) {
    format_ = {.header = conversion.is_named,
               .decimal = '.',
               .comments = false,
               .separator = format_.separator};
    layout_.decimal = '.';
    layout_.width = conversion.names.size();
    if (conversion.is_named) layout_.names = conversion.names;
    for (const std::string& name : layout_.names) layout_.header += name + ",";
    if (!layout_.header.empty()) layout_.header.pop_back();
    Records records(parts_[0], false);
    for (std::size_t bytes = 0; !layout_.has_more_rows && records.next();) {
      layout_.has_more_rows = is_full_sample(layout_.rows.size(), bytes);
      if (!layout_.has_more_rows)
        layout_.rows.push_back({std::string(records.text()), records.line()});
      bytes += records.text().size();
    }
    if (!layout_.rows.empty() && layout_.width < role_.least_columns)
      fail(path(), ": it has one column, and ", role_.least_columns, " are needed; give ", flag(),
           " another file");
  }

  void open_part(std::size_t part) {
    part_ = part;
    records_ = std::make_unique<Records>(parts_[part], format_.comments.value_or(true));
    records_->skip_through(format_.skip.value_or(0));
    is_at_top_ = part != lead_;
  }

  bool next_in_part() {
    while (records_->next()) {
      if (records_->is_comment()) {
        check_comment();
        continue;
      }
      if (part_ == lead_ && line() < layout_.rows[0].line) continue;
      row_ = split_(records_->text(), layout_.delimiter);
      if (conversion_) return true;
      if (is_at_top_ ? is_top_of_part() : is_header_again()) continue;
      if (has_width(row_, width()) || (last_is_optional_ && row_.size() + 1 == width()))
        return true;
      refuse("has ", row_.size(), row_.size() == 1 ? " column" : " columns", ", and others have ",
             width(), ": ", in_quotes(records_->text()), "; ", role_.ragged_advice,
             "mend it, or give the layout (", flag(), "-delimiter, ", flag(), "-skip)");
    }
    return false;
  }

  /// Files that were joined repeat their header.
  bool is_header_again() const {
    const auto is_letter = [](char c) { return c >= 'A' && c != '|'; };
    return width() > 1 && records_->text() == layout_.header &&
           std::any_of(layout_.header.begin(), layout_.header.end(), is_letter);
  }

  /// Whether a later part starts with the first one's titles or header. It may lack them, as the
  /// parts that `split` makes do, but it may not have another header.
  bool is_top_of_part() {
    const auto is_this = [&](const SampledRecord& title) { return title.text == records_->text(); };
    if (std::any_of(layout_.titles.begin(), layout_.titles.end(), is_this)) return true;
    is_at_top_ = false;
    const std::vector<std::string>& names = layout_.names;
    bool is_same = !names.empty() && has_width(row_, width());
    bool is_other = format_.header == true;
    for (std::size_t i = 0; i < std::min(row_.size(), width()); ++i) {
      is_same = is_same && appearance_of(row_[i]) == appearance_of(names[i]);
      if (kind_of(row_[i]) != FieldKind::text || format_.header || is_other) continue;
      is_other = meaning_of(row_[i]) != Meaning::unknown || profile(i).words == 0 ||
                 std::find(names.begin(), names.end(), row_[i]) != names.end();
    }
    if (is_same || records_->text() == layout_.header) return true;
    if (!is_other) return false;
    refuse("is ", in_quotes(records_->text()), ", but ", path(),
           names.empty() ? " has no header" : " has the header " + in_quotes(layout_.header),
           "; give every part the same header, with its columns in the same order");
  }

  /// Hashtags look like comments.
  void check_comment() {
    const std::string_view comment = trimmed(records_->text());
    if (format_.comments || !starts_with_words_ || comment.size() < 2 ||
        std::string_view(" \t#%-=").find(comment[1]) != std::string_view::npos ||
        comment.starts_with("// ") || split_(comment, layout_.delimiter).size() != width()) {
      return;
    }
    refuse("could be a comment or a row: ", in_quotes(comment), "; say which with ", flag(),
           "-comments yes or no");
  }

  std::string unicode_of(std::string_view words, std::size_t line) const {
    if (is_ascii(words)) return std::string(words);
    if (std::optional<std::string> composed = normalised(words)) return std::move(*composed);
    fail(part_path(), ": ", unit(), " ", line, " has ", in_quotes(words),
         ", which is not UTF-8; if Excel saved it, ",
         parts_[part_].encoding_advice("windows-1252"));
  }

  /// The first number that has a mark decides for all.
  char decimal_for(std::string_view field) {
    if (layout_.decimal != 0) return layout_.decimal;
    if (field.size() < 2 || field.find_first_of(".,") == std::string_view::npos) return '.';
    if (layout_.delimiter == ';' && parse_number(field) && may_be_thousands(field, '.')) {
      refuse("has ", in_quotes(field),
             ", whose point could be a decimal mark or set off thousands; say ", flag(),
             "-decimal point, or save the numbers without separators");
    }
    if (parse_number(field)) return layout_.decimal = '.';
    if (!parse_number(field, ',')) return '.';
    if (layout_.delimiter != ';' && may_be_thousands(field)) {
      refuse("has ", in_quotes(field), ", whose comma could be a decimal mark or set off thousands",
             "; say ", flag(), "-decimal comma, or save the numbers without separators");
    }
    return layout_.decimal = ',';
  }

  std::vector<TextFile> parts_;
  std::optional<Conversion> conversion_;
  TextFormat format_;
  TableRole role_;
  TableLayout layout_;
  std::size_t lead_ = 0;  ///< The part that gave the layout.
  std::size_t part_ = 0;
  bool is_at_top_ = false;
  bool starts_with_words_ = false;
  bool last_is_optional_ = false;
  std::unique_ptr<Records> records_;
  Splitter split_;
  Fields row_;
  std::deque<std::string> unicode_;  ///< The row's names that are not ASCII, normalised.
};

}  // namespace sagebrush::detail

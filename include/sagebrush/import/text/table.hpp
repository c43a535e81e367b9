#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/import/text/sniffer.hpp"

namespace sagebrush::detail {

/// A node's id or a class's name: a whole number, or else words.
struct Name {
  std::int64_t number = 0;
  std::string_view words{};

  bool is_number() const { return words.empty(); }
  std::string spelling() const { return is_number() ? std::to_string(number) : std::string(words); }
  std::string shown() const { return is_number() ? std::to_string(number) : in_quotes(words); }
};

inline constexpr std::size_t longest_name = 4096;

inline bool can_be_name(std::string_view words) {
  const auto is_control = [](char c) { return static_cast<unsigned char>(c) < ' ' && c != '\t'; };
  return !words.empty() && words.size() <= longest_name &&
         std::none_of(words.begin(), words.end(), is_control);
}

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

/// Reads delimited text row by row, whatever its dialect.
class Table {
 public:
  Table(TextFile file, const TextFormat& format, TableRole role)
      : file_(std::move(file)),
        format_(format),
        role_(std::move(role)),
        layout_(Sniffer(file_, format_, role_).layout()),
        starts_with_words_(layout_.width != 0 && profile(0).words != 0) {
    rewind();
  }

  const std::filesystem::path& path() const { return file_.blob.path(); }
  const TableLayout& layout() const { return layout_; }
  const std::string& flag() const { return role_.flag; }
  std::size_t width() const { return layout_.width; }
  Lines& lines() { return records().lines(); }

  void rewind() {
    records_ = std::make_unique<Records>(file_, format_.comments.value_or(true));
    records().skip_through(format_.skip.value_or(0));
    records().skip_through(layout_.header_line);
  }

  /// Lets a row of spaced fields leave out its last, as one of delimited fields may leave it empty.
  void allow_missing_last() { last_is_optional_ = layout_.delimiter == ' '; }

  /// Moves to the next row. False at the end.
  bool next() {
    while (!layout_.rows.empty() && records().next()) {
      if (records().is_comment()) {
        check_comment();
        continue;
      }
      // Files that were joined repeat their header.
      if (line() < layout_.rows[0].line || is_header_again()) continue;
      row_ = split_(records().text(), layout_.delimiter);
      if (has_width(row_, width()) || (last_is_optional_ && row_.size() + 1 == width()))
        return true;
      refuse("has ", row_.size(), row_.size() == 1 ? " column" : " columns", ", and others have ",
             width(), ": ", in_quotes(records().text()), "; mend it, or give the layout (", flag(),
             "-delimiter, ", flag(), "-skip", flag() == "--edges" ? ", --edges-format)" : ")");
    }
    return false;
  }

  std::size_t line() const { return records_->line(); }

  std::string_view operator[](std::size_t column) const {
    return column < row_.size() ? row_[column] : std::string_view();
  }

  /// Nothing if the field is no number.
  std::optional<double> number(std::string_view field) {
    return parse_number(field, decimal_for(field));
  }

  /// Throws if the field cannot be one. `what` is such as "id".
  Name name(std::string_view field, const char* what) {
    if (field.empty()) {
      refuse("has an empty ", what, "; fill it in, or give the layout (", flag(), "-delimiter, ",
             flag(), "-columns)");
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
    return {0, field};
  }

  /// The first column with such a name.
  std::optional<std::size_t> find(Meaning meaning) const {
    for (std::size_t i = 0; i < layout_.names.size(); ++i) {
      if (meaning_of(layout_.names[i]) == meaning) return i;
    }
    return std::nullopt;
  }

  /// By its name, or else its number from 1. `option` is the flag that gave it.
  std::size_t column(std::string_view wanted, std::string_view option) const {
    const auto& names = layout_.names;
    const auto number = parse_digits<std::size_t>(wanted);
    auto found = std::find(names.begin(), names.end(), wanted);
    if (found == names.end() && !number) {
      found = std::find_if(names.begin(), names.end(),
                           [&](const std::string& name) { return folded(name) == folded(wanted); });
    }
    if (found != names.end()) return static_cast<std::size_t>(found - names.begin());
    if (number && *number >= 1 && *number <= width()) return *number - 1;
    fail(path(), ": it has no column ", in_quotes(wanted), "; give ", option,
         names.empty() ? "" : text(" a name from ", in_quotes(layout_.header), " or"),
         " a number from 1 to ", width(),
         names.empty() ? text(", or say that it has a header (", flag(), "-header yes)") : "");
  }

  /// For a message.
  std::string describe(std::size_t column) const {
    const bool named = column < layout_.names.size() && !layout_.names[column].empty();
    return text("column ", column + 1,
                named ? text(" (", in_quotes(layout_.names[column]), ")") : "");
  }

  ColumnProfile profile(std::size_t column) const {
    ColumnProfile profile;
    std::set<std::string, std::less<>> seen;
    Splitter split;
    for (const SampledRecord& row : layout_.rows) {
      const Fields fields = split(row.text, layout_.delimiter);
      if (column >= fields.size() || row.text == layout_.header) continue;
      ++profile.rows;
      seen.emplace(fields[column]);
      if (kind_of(fields[column]) == FieldKind::text) ++profile.words;
      auto whole = parse_whole(fields[column], layout_.decimal == ',' ? ',' : '.');
      if (!whole) whole = parse_digits<std::int64_t>(fields[column]);
      if (whole) profile.wholes.push_back(*whole);
    }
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
    fail(path(), ": line ", line(), " ", parts...);
  }

  [[noreturn]] void refuse_doubtful_first_row() const {
    fail(path(), ": line ", layout_.rows[0].line, ", ", in_quotes(layout_.rows[0].text),
         ", could be a header or a row; say which with ", flag(), "-header yes or no");
  }

 private:
  Records& records() { return *records_; }

  bool is_header_again() const {
    const auto is_letter = [](char c) { return c >= 'A' && c != '|'; };
    return width() > 1 && records_->text() == layout_.header &&
           std::any_of(layout_.header.begin(), layout_.header.end(), is_letter);
  }

  /// Hashtags look like comments.
  void check_comment() {
    const std::string_view comment = trimmed(records().text());
    if (format_.comments || !starts_with_words_ || comment.size() < 2 ||
        std::string_view(" \t#%-=").find(comment[1]) != std::string_view::npos ||
        comment.starts_with("// ") || split_(comment, layout_.delimiter).size() != width()) {
      return;
    }
    refuse("could be a comment or a row: ", in_quotes(comment), "; say which with ", flag(),
           "-comments yes or no");
  }

  /// The first number that has a mark decides for all.
  char decimal_for(std::string_view field) {
    if (layout_.decimal != 0) return layout_.decimal;
    if (field.size() < 2 || field.find_first_of(".,") == std::string_view::npos) return '.';
    if (parse_number(field)) return layout_.decimal = '.';
    if (!parse_number(field, ',')) return '.';
    if (layout_.delimiter != ';' && may_be_thousands(field)) {
      refuse("has ", in_quotes(field), ", whose comma could be a decimal mark or set off thousands",
             "; say ", flag(), "-decimal comma, or save the numbers without separators");
    }
    return layout_.decimal = ',';
  }

  TextFile file_;
  TextFormat format_;
  TableRole role_;
  TableLayout layout_;
  bool starts_with_words_;
  bool last_is_optional_ = false;
  std::unique_ptr<Records> records_;
  Splitter split_;
  Fields row_;
};

}  // namespace sagebrush::detail

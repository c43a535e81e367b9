#pragma once

// Cuts text into records, and those into fields, as RFC 4180 does and as people do.

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/import/text/fields.hpp"
#include "sagebrush/import/text/lines.hpp"

namespace sagebrush::detail {

inline constexpr std::string_view delimiters = "\t;|, ";  ///< From the least to the most ambiguous.

/// Lines that are not blank, joined where a quoted field runs over their end.
class Records {
 public:
  static constexpr std::size_t longest_quote = MiB(1);

  Records(const TextFile& file, bool comments) : lines_(file), comments_(comments) {}

  Lines& lines() { return lines_; }
  const Lines& lines() const { return lines_; }

  void skip_through(std::size_t line) {
    for (std::string_view ignored; lines_.number() < line && lines_.next(ignored);) {
    }
  }

  /// False at the end.
  bool next() {
    do {
      if (!lines_.next(text_)) return false;
    } while (text_.find_first_not_of(delimiters) == std::string_view::npos);
    line_ = lines_.number();
    const std::string_view start = trimmed(text_);
    is_comment_ = comments_ && !start.starts_with("#N/A") &&
                  (start[0] == '#' || start[0] == '%' || start.starts_with("//"));
    if (is_comment_) return true;
    if (comments_) drop_remark();
    if (start[0] == '(' || start[0] == '[') drop_brackets();
    if (ends_in_quotes(text_, false)) join_quoted();
    return true;
  }

  std::string_view text() const { return text_; }
  std::size_t line() const { return line_; }  ///< Where it starts.
  bool is_comment() const { return is_comment_; }

 private:
  static bool ends_in_quotes(std::string_view line, bool inside) {
    std::size_t closed = line.size();
    for (std::size_t at = line.find('"'); at < line.size(); at = line.find('"', at + 1)) {
      if (inside) {
        inside = false;
        closed = at;
      } else {
        inside =
            at == 0 || at == closed + 1 || delimiters.find(line[at - 1]) != std::string_view::npos;
      }
    }
    return inside;
  }

  static bool is_numbers(std::string_view text) {
    return text.find_first_not_of("0123456789+-.eE\t;|, ") == std::string_view::npos;
  }

  /// As Python prints a tuple or a list of numbers.
  void drop_brackets() {
    std::string_view inside = trimmed(text_).substr(1);
    if (inside.ends_with(',')) inside.remove_suffix(1);
    if (inside.size() < 2 || (inside.back() != ')' && inside.back() != ']')) return;
    inside.remove_suffix(1);
    if (is_numbers(inside) && inside.find_first_not_of(delimiters) != std::string_view::npos)
      text_ = inside;
  }

  /// Only after numbers: among words, a # may be part of a name.
  void drop_remark() {
    const std::size_t mark = text_.find('#');
    if (mark == std::string_view::npos || mark == 0 || !is_blank(text_[mark - 1])) return;
    const std::string_view before = trimmed(text_.substr(0, mark));
    if (!before.empty() && is_digit(before.back()) && !text_.substr(mark).starts_with("#N/A") &&
        is_numbers(before) && (text_[mark - 1] == ' ' || text_.substr(mark).starts_with("# "))) {
      text_ = before;
    }
  }

  void join_quoted() {
    joined_ = text_;
    for (std::string_view more; joined_.size() <= longest_quote && lines_.next(more);) {
      (joined_ += '\n') += more;
      text_ = joined_;
      if (!ends_in_quotes(more, true)) return;
    }
    fail(lines_.path(), ": line ", line_, " opens a quote that does not close within ",
         format_bytes(longest_quote), "; close it, or remove it");
  }

  Lines lines_;
  bool comments_;
  std::string_view text_;
  std::string joined_;
  std::size_t line_ = 0;
  bool is_comment_ = false;
};

using Fields = std::span<const std::string_view>;

/// Cuts records into fields, without the spaces and quotes around them.
class Splitter {
 public:
  static constexpr std::size_t most_columns = 1U << 20U;

  /// The fields last as long as the record, and until the next call. There is at least one, and
  /// it stops at one more than the most.
  Fields operator()(std::string_view record, char delimiter) {
    fields_.clear();
    unquoted_.clear();
    const bool spaces = delimiter == ' ';
    if (spaces) record = trimmed(record);
    for (std::size_t at = 0; at <= record.size() && fields_.size() <= most_columns; ++at) {
      while (at < record.size() && is_blank(record[at]) && (spaces || record[at] != delimiter))
        ++at;
      const std::size_t start = at;
      if (at < record.size() && record[at] == '"') at = past_quotes(record, at);
      // NetworkX ends each edge with a dictionary.
      if (spaces && at < record.size() && record[at] == '{' && fields_.size() == 2)
        at = record.size();
      while (at < record.size() && record[at] != delimiter && (!spaces || record[at] != '\t')) ++at;
      fields_.push_back(unquoted(trimmed(record.substr(start, at - start)), record.size()));
    }
    return fields_;
  }

 private:
  static std::size_t past_quotes(std::string_view record, std::size_t open) {
    for (std::size_t at = open + 1; (at = record.find('"', at)) < record.size(); at += 2) {
      if (at + 1 == record.size() || record[at + 1] != '"') return at + 1;
    }
    return open;
  }

  std::string_view unquoted(std::string_view field, std::size_t record_size) {
    if (field.size() < 2 || field[0] != field.back() || (field[0] != '"' && field[0] != '\''))
      return field;
    const bool escapes = field[0] == '"';
    field = trimmed(field.substr(1, field.size() - 2));
    if (!escapes || field.find('"') == std::string_view::npos) return field;
    if (unquoted_.empty()) unquoted_.reserve(record_size);  // So that earlier fields stay put.
    const std::size_t start = unquoted_.size();
    for (std::size_t i = 0; i < field.size(); ++i) {
      unquoted_.push_back(field[i]);
      if (field.substr(i).starts_with("\"\"")) ++i;
    }
    return {unquoted_.data() + start, unquoted_.size() - start};
  }

  std::vector<std::string_view> fields_;
  std::vector<char> unquoted_;
};

/// Whether there are `width` fields, apart from empty ones at the end.
inline bool has_width(Fields fields, std::size_t width) {
  if (fields.size() < width) return false;
  const Fields extra = fields.subspan(width);
  return std::all_of(extra.begin(), extra.end(), [](std::string_view f) { return f.empty(); });
}

}  // namespace sagebrush::detail

#pragma once

// Works out a table's layout from its first lines.

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "sagebrush/import/text/column_names.hpp"
#include "sagebrush/import/text/records.hpp"
#include "sagebrush/import/text_format.hpp"

namespace sagebrush::detail {

/// What a table is for.
struct TableRole {
  std::string flag;  ///< Such as "--edges". Messages add "-header" and the like.
  std::size_t least_columns = 1;
  bool numbered_header = false;             ///< Whether "0,1,2" may be the names that pandas gave.
  const char* ragged_advice = "";           ///< What else rows of unequal length may mean.
  std::vector<std::string> column_names{};  ///< That flags give. A line with one is the header.
};

struct SampledRecord {
  std::string text;
  std::size_t line = 0;
};

struct TableLayout {
  char delimiter = ',';
  char decimal = 0;  ///< 0 until a number shows it.
  std::size_t width = 0;
  std::vector<std::string> names;  ///< One for each column, or none.
  std::string header;              ///< As it was written.
  std::size_t header_line = 0;
  std::vector<SampledRecord> titles;
  std::vector<SampledRecord> rows;  ///< The first few.
  bool has_more_rows = false;

  /// The first row is all words, none of which comes again in `rows`. It may be a header.
  bool first_row_is_doubtful = false;
};

/// Whether the mark in a number could as well set off its thousands.
inline bool may_be_thousands(std::string_view number, char mark = ',') {
  if (number.starts_with('-')) number.remove_prefix(1);
  const std::size_t at = number.find(mark);
  return at >= 1 && at <= 3 && number.size() == at + 4 && number[0] != '0';
}

/// A sample is a few lines, however long they are.
inline bool is_full_sample(std::size_t rows, std::size_t bytes) {
  return rows == 200 || (rows >= 4 && bytes > KiB(512));
}

class Sniffer {
 public:
  Sniffer(const TextFile& file, const TextFormat& format, const TableRole& role)
      : path_(file.blob.path()), format_(format), role_(role) {
    Records records(file, format.comments.value_or(true));
    records.skip_through(format.skip.value_or(0));
    for (std::size_t bytes = 0; records.next();) {
      if (is_full_sample(rows_.size(), bytes)) {
        layout_.has_more_rows = true;
        break;
      }
      if (records.line() == 1 && records.text().starts_with("sep=")) continue;  // Excel's hint.
      if (!records.is_comment()) {
        rows_.push_back({std::string(records.text()), records.line()});
        bytes += records.text().size();
      } else if (rows_.empty()) {
        comment_ = {std::string(records.text()), records.line()};
      }
    }
  }

  /// Call it once.
  TableLayout layout() {
    if (rows_.empty()) {
      if (comment_.line != 0 && !format_.comments) {
        fail(path_, ": every line is a comment; if # or % starts its ids, say ", role_.flag,
             "-comments no");
      }
      return layout_;
    }
    layout_.delimiter = format_.delimiter ? *format_.delimiter : find_delimiter();
    find_width();
    std::size_t first = 0;
    while (!format_.skip && first + 1 < rows_.size() && is_title(first)) ++first;
    const std::optional<std::size_t> header =
        has_name_from_flag(first) ? first : find_header(first);
    const auto at = [&](std::size_t i) { return rows_.begin() + static_cast<std::ptrdiff_t>(i); };
    layout_.titles.assign(at(0), at(header.value_or(first)));
    if (header) {
      take_names(rows_[*header]);
    } else if (format_.header.value_or(true)) {
      take_names_from_elsewhere();
    }
    rows_.erase(at(0), at(header ? *header + 1 : first));
    layout_.decimal = format_.decimal ? *format_.decimal : find_decimal();
    layout_.rows = std::move(rows_);
    return std::move(layout_);
  }

 private:
  Fields fields(std::size_t row) { return split_(rows_[row].text, layout_.delimiter); }
  bool fits(std::size_t row) { return has_width(fields(row), layout_.width); }

  static std::size_t count(Fields fields, FieldKind kind) {
    return static_cast<std::size_t>(
        std::count_if(fields.begin(), fields.end(), [&](auto f) { return kind_of(f) == kind; }));
  }

  struct WidthCount {
    std::size_t width = 0;
    std::size_t rows = 0;  ///< That have this width.
    std::size_t split_rows = 0;
  };

  /// The commonest width of at least `least`. Titles come first, so a tie goes to later rows.
  WidthCount shape_with(char delimiter, std::size_t least) {
    std::map<std::size_t, std::size_t> counts;
    WidthCount shape;
    for (const SampledRecord& row : rows_) {
      const std::size_t width = split_(row.text, delimiter).size();
      if (width < least) continue;
      ++shape.split_rows;
      if (++counts[width] >= shape.rows) shape = {width, counts[width], shape.split_rows};
    }
    return shape;
  }

  char find_delimiter() {
    char best = ',';
    std::size_t most = 0;
    for (const char delimiter : delimiters) {
      const WidthCount shape = shape_with(delimiter, 2);
      const bool splits_last = split_(rows_.back().text, delimiter).size() >= 2;
      if (role_.least_columns == 1 && 2 * shape.split_rows <= rows_.size() && !splits_last)
        continue;
      if (delimiter == ' ' && role_.least_columns == 1 && !spaces_make_columns(shape)) continue;
      // Spaces within fields can make as good a table as the real delimiter's, and by chance
      // better.
      const bool wins = delimiter != ' ' ? shape.rows > most
                                         : shape.rows > most + (rows_.size() / 4) ||
                                               (shape.rows >= most && spaces_part_numbers(best));
      if (!wins) continue;
      best = delimiter;
      most = shape.rows;
    }
    return best;
  }

  /// Rather than parting the words of one column's names.
  bool spaces_make_columns(const WidthCount& shape) {
    std::size_t numbered = 0;
    std::set<std::string, std::less<>> ids;
    for (const SampledRecord& row : rows_) {
      const std::string_view first = split_(row.text, ' ')[0];
      numbered += kind_of(first) == FieldKind::number ? 1U : 0U;
      ids.emplace(first);
    }
    if (2 * shape.split_rows < rows_.size()) return false;
    return 2 * numbered >= rows_.size() ||
           (10 * shape.rows >= 8 * rows_.size() && 2 * ids.size() > rows_.size());
  }

  /// Whether, in the later rows, `rival` is only a decimal comma, or one more kind of space.
  bool spaces_part_numbers(char rival) {
    for (std::size_t row = rows_.size() / 2; row < rows_.size(); ++row) {
      const Fields words = split_(rows_[row].text, ' ');
      const std::size_t numbers = count(words, FieldKind::number);
      const std::size_t size = words.size();
      if (rival == '\t') {
        // Two tabs in a row may stand around a missing value.
        const bool has_gap = split_(rows_[row].text, rival).size() > size;
        if (numbers != size || (has_gap && size != role_.least_columns) || size == 1) return false;
        continue;
      }
      for (const std::string_view word : words) {
        if (word.find(rival) != std::string_view::npos && !word.starts_with('{') &&
            (kind_of(word) != FieldKind::number || word.ends_with(',') || word.starts_with(',')))
          return false;
      }
    }
    return true;
  }

  void find_width() {
    std::size_t& width = layout_.width;
    width = shape_with(layout_.delimiter, role_.least_columns).width;
    if (width > Splitter::most_columns) {
      fail(path_, ": it has more than ", Splitter::most_columns,
           " columns; save it as an array, or with a line for each row");
    }
    if (width == 0) {
      fail(path_, ": line ", rows_.back().line, ", ", in_quotes(rows_.back().text),
           ", has one column, and ", role_.least_columns, " are needed; name what parts them (",
           role_.flag, "-delimiter)");
    }
    // Some programs end every line with a delimiter.
    std::size_t used = layout_.has_more_rows ? 2 : role_.least_columns;
    for (std::size_t row = 0; row < rows_.size(); ++row) {
      const Fields all = fields(row);
      while (used < all.size() && used < width && !has_width(all, used)) ++used;
    }
    width = std::min(width, used);
  }

  bool is_title(std::size_t row) {
    const Fields all = fields(row);
    if (kind_of(all[0]) != FieldKind::text) return false;
    return !has_width(all, layout_.width) || (layout_.width > 2 && has_width(all, 1));
  }

  /// Whether one of the row's words comes again below it, other than in a copy of the row.
  bool recurs(std::size_t row) {
    std::set<std::string, std::less<>> words;
    for (const std::string_view field : fields(row)) {
      if (kind_of(field) == FieldKind::text) words.emplace(field);
    }
    for (std::size_t other = row + 1; other < rows_.size(); ++other) {
      if (layout_.width > 1 && rows_[other].text == rows_[row].text) continue;
      for (const std::string_view field : fields(other)) {
        if (words.contains(field)) return true;
      }
    }
    return false;
  }

  bool has_known_names(std::size_t row) {
    const Fields all = fields(row);
    const auto known = [](std::string_view name) {
      return (!name.empty() && meaning_of(name) != Meaning::unknown) ||
             (names_ids(name) && is_known_kind(kind_of_end(name)));
    };
    if (!has_width(all, layout_.width)) return false;
    const bool named =
        count(all, FieldKind::number) == 0
            ? std::ranges::any_of(all, known) || std::ranges::count_if(all, names_ids) > 1
            : meaning_of(all[0]) == Meaning::id;
    return named && !recurs(row);
  }

  /// For each column, whether it holds numbers and no words, below row `above` and apart from its
  /// copies.
  std::vector<bool> numeric_columns(std::size_t above) {
    std::vector<bool> numbers(layout_.width);
    std::vector<bool> words(layout_.width);
    for (std::size_t row = above + 1; row < rows_.size(); ++row) {
      const Fields all = fields(row);
      if (!has_width(all, layout_.width)) continue;
      if (layout_.width > 1 && rows_[row].text == rows_[above].text) continue;
      for (std::size_t i = 0; i < layout_.width; ++i) {
        const FieldKind kind = kind_of(all[i]);
        if (kind == FieldKind::text) words[i] = true;
        if (kind != FieldKind::missing) numbers[i] = !words[i];
      }
    }
    return numbers;
  }

  bool has_name_from_flag(std::size_t row) {
    if (format_.header == false) return false;
    return fits(row) && std::ranges::any_of(fields(row), [&](std::string_view name) {
             return kind_of(name) == FieldKind::text &&
                    std::ranges::count(role_.column_names, name) != 0;
           });
  }

  std::optional<std::size_t> find_header(std::size_t first) {
    if (format_.header == false) return std::nullopt;
    if (format_.header && format_.skip) return first;
    std::size_t numbered = first;
    while (numbered < rows_.size() && count(fields(numbered), FieldKind::number) == 0) ++numbered;
    if (has_known_names(first) && (numbered != first + 2 || !is_above_header(first))) return first;
    // Titles may have as many words as the table has columns.
    for (std::size_t row = first + 1; !format_.skip && row < std::min(first + 4, rows_.size());
         ++row) {
      if (count(fields(row - 1), FieldKind::text) == 0) break;
      if (kind_of(fields(row - 1)[0]) != FieldKind::text && !all_known(row)) break;
      if (count(fields(row), FieldKind::text) == layout_.width && has_known_names(row) &&
          (any(numeric_columns(row)) || has_width(fields(row - 1), 1) || all_known(row)))
        return row;
    }
    if (numbered > first && numbered <= first + (format_.skip ? 1 : 3) && numbered < rows_.size() &&
        is_words(numbered - 1) && !recurs(first)) {
      return numbered - 1;
    }
    if (format_.header || is_header_with_numbers(first) || has_empty_corner(first)) return first;
    layout_.first_row_is_doubtful =
        count(fields(first), FieldKind::text) == layout_.width && !recurs(first);
    return std::nullopt;
  }

  static bool any(const std::vector<bool>& flags) {
    return std::find(flags.begin(), flags.end(), true) != flags.end();
  }

  bool all_known(std::size_t row) {
    const Fields all = fields(row);
    return all.size() > 1 && std::none_of(all.begin(), all.end(), [](std::string_view name) {
             return meaning_of(name) == Meaning::unknown;
           });
  }

  /// Whether the row has a word above a column of numbers.
  bool is_words(std::size_t row) {
    if (!fits(row)) return false;
    const std::vector<bool> numeric = numeric_columns(row);
    const Fields all = fields(row);
    for (std::size_t i = 0; i < layout_.width; ++i) {
      if (numeric[i] && kind_of(all[i]) == FieldKind::text) return true;
    }
    return false;
  }

  /// Of two rows of words, the first is a title, unless all its names are known: then come units.
  bool is_above_header(std::size_t row) {
    return is_words(row + 1) && (!all_known(row) || count(fields(row), FieldKind::missing) != 0 ||
                                 has_known_names(row + 1));
  }

  /// R and pandas give no name to the column of row numbers.
  bool has_empty_corner(std::size_t row) {
    return layout_.width > 1 && row + 1 < rows_.size() && fits(row) && fields(row)[0].empty() &&
           count(fields(row), FieldKind::text) + 1 == layout_.width && !fields(row + 1)[0].empty();
  }

  /// Such as ",0,1,2" or "gene,2019,2020". Throws if it cannot tell.
  bool is_header_with_numbers(std::size_t row) {
    if (!fits(row) || row + 1 == rows_.size()) return false;
    const bool has_words = is_words(row);
    const Fields all = fields(row).first(layout_.width);
    const std::size_t start = kind_of(all[0]) == FieldKind::number ? 0 : 1;
    bool counts_up = all.size() > start;
    for (std::size_t i = start; i < all.size(); ++i)
      counts_up = counts_up && all[i] == std::to_string(i - start);
    if (counts_up && (all[0].empty() || (has_words && all.size() > 3))) return true;
    counts_up = counts_up && role_.numbered_header && all.size() >= start + 2;
    const bool is_long = all.size() >= start + 3;
    if (counts_up && fits(row + 1) &&
        fields(row + 1)[start].find_first_of(".,") != std::string::npos)
      return true;
    // Ids may be words in a few rows and numbers in the rest.
    if (has_words && layout_.has_more_rows && recurs(row)) return false;
    if (!has_words && (!counts_up || !is_long)) return false;
    fail(path_, ": line ", rows_[row].line, ", ", in_quotes(rows_[row].text),
         ", could be a header or a row; say which with ", role_.flag, "-header yes or no");
  }

  void take_names(const SampledRecord& record) {
    const Fields all = split_(record.text, layout_.delimiter);
    layout_.names.assign(all.begin(), all.end());
    layout_.names.resize(layout_.width);
    layout_.header = record.text;
    layout_.header_line = record.line;
  }

  /// R leaves the name of its row names out. NumPy and SNAP put the names in a comment.
  void take_names_from_elsewhere() {
    if (!layout_.titles.empty()) {
      SampledRecord last = layout_.titles.back();
      if (!last.text.starts_with('"') ||
          split_(last.text, layout_.delimiter).size() + 1 != layout_.width) {
        return;
      }
      layout_.titles.pop_back();
      last.text.insert(0, std::string("\"\"") + layout_.delimiter);
      take_names(last);
    } else if (comment_.line != 0) {
      comment_.text.erase(0, comment_.text.find_first_not_of("#%/ \t"));
      const Fields all = split_(comment_.text, layout_.delimiter);
      const bool known = std::any_of(all.begin(), all.end(), [](std::string_view name) {
        return meaning_of(name) > Meaning::index;
      });
      // In prose, such as "edges from SNAP", a known word means nothing.
      const bool prose = layout_.delimiter == ' ' && meaning_of(all[0]) == Meaning::unknown;
      if (all.size() != layout_.width || !known || prose) return;
      take_names(comment_);
    } else {
      return;
    }
    layout_.first_row_is_doubtful = false;
  }

  char find_decimal() {
    for (std::size_t row = 0; row < rows_.size(); ++row) {
      for (const std::string_view field : fields(row)) {
        if (field.find_first_of(".,") == std::string_view::npos) continue;
        if (layout_.delimiter == ';' && parse_number(field) && may_be_thousands(field, '.'))
          continue;
        if (parse_number(field)) return '.';
        if (parse_number(field, ',') && !may_be_thousands(field)) return ',';
      }
    }
    return 0;
  }

  std::filesystem::path path_;
  const TextFormat& format_;
  const TableRole& role_;
  std::vector<SampledRecord> rows_;
  SampledRecord comment_;  ///< The last one before the rows.
  Splitter split_;
  TableLayout layout_;
};

}  // namespace sagebrush::detail

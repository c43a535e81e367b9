#pragma once

// Cells that hold a list: a vector such as `[0.5, 1.5]`, or labels such as `red;blue`.

#include <algorithm>
#include <cstddef>
#include <limits>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "sagebrush/import/text/fields.hpp"

namespace sagebrush::detail {

inline bool is_bracketed(std::string_view cell) {
  return cell.size() >= 2 && ((cell.front() == '[' && cell.back() == ']') ||
                              (cell.front() == '{' && cell.back() == '}'));
}

/// Whether a cell is one number with its thousands set off, such as 1,234,567 or 1.234,5.
inline bool is_grouped_number(std::string_view cell) {
  const auto digits = [&] { return std::min(cell.find_first_not_of("0123456789"), cell.size()); };
  if (cell.starts_with('-')) cell.remove_prefix(1);
  if (digits() == 0 || digits() > 3 || digits() == cell.size() || cell[0] == '0') return false;
  const char mark = cell[digits()];
  for (cell.remove_prefix(digits()); cell.starts_with(mark); cell.remove_prefix(3)) {
    cell.remove_prefix(1);
    if (digits() != 3) return false;
  }
  if (cell.find_first_of(".,") == 0) cell.remove_prefix(1);
  return digits() == cell.size();
}

/// Reads the numbers of a vector, as Python, NumPy and spreadsheets print one. A missing number
/// becomes NaN. False if the cell holds anything else.
inline bool parse_vector(std::string_view cell, std::vector<double>& numbers) {
  numbers.clear();
  // In `0,5 1,5` and `0,5;1,5`, the commas are decimal marks.
  const bool has_decimal_commas =
      cell.find(';') != std::string_view::npos ||
      (!is_bracketed(cell) && cell.find(' ') != std::string_view::npos &&
       cell.find(", ") == std::string_view::npos);
  const std::string_view marks = has_decimal_commas ? "[]{}(); \t\n" : ",[]{}(); \t\n";
  for (std::size_t at = 0; (at = cell.find_first_not_of(marks, at)) < cell.size();) {
    const std::string_view word = cell.substr(at, cell.find_first_of(marks, at) - at);
    at += word.size();
    std::optional<double> number = parse_number(word);
    if (!number) {
      if (word.starts_with("np.") || word == "array" || word == "tensor") continue;
      number = parse_number(word, ',');
    }
    if (const std::optional<bool> truth = number ? std::nullopt : parse_truth(word))
      number = *truth ? 1 : 0;
    if (!number && !is_missing(word)) return false;
    numbers.push_back(number.value_or(std::numeric_limits<double>::quiet_NaN()));
  }
  return !numbers.empty() || is_bracketed(cell);
}

/// As a separator, it stands for the brackets of Python and JSON: `['red', 'blue']`.
inline constexpr char in_brackets = '[';

/// Cuts a cell into its items, without their quotes. With the separator 0 it is one item.
inline void split_cell(std::string_view cell, char separator,
                       std::vector<std::string_view>& items) {
  items.clear();
  if (separator != 0 && is_bracketed(cell)) cell = cell.substr(1, cell.size() - 2);
  // NumPy prints no commas.
  if (separator == in_brackets) separator = cell.find(',') == std::string_view::npos ? '\n' : ',';
  const bool spaces = separator == '\n';
  const std::string_view marks = spaces ? " \n" : std::string_view(&separator, 1);
  while (!(cell = trimmed(cell)).empty()) {
    const std::size_t close = separator != 0 && (cell[0] == '\'' || cell[0] == '"')
                                  ? cell.find(cell[0], 1)
                                  : std::string_view::npos;
    const bool is_quoted = close != std::string_view::npos;
    const std::size_t end = cell.find_first_of(marks, is_quoted ? close : 0);
    std::string_view item = trimmed(cell.substr(0, end));
    if (is_quoted && item.size() == close + 1) item = trimmed(item.substr(1, close - 1));
    if (!item.empty()) items.push_back(item);
    cell.remove_prefix(end == std::string_view::npos ? cell.size() : end + 1);
  }
}

/// Finds what parts the items in a column's cells, if they are lists at all.
class SeparatorFinder {
 public:
  struct Answer {
    char separator = 0;
    bool is_sure = true;  ///< `Bacteria;Firmicutes` may as well be one name.
    std::string example{};
  };

  /// It looks at the first `sample` distinct cells with a mark, and as many without.
  explicit SeparatorFinder(std::size_t sample) : sample_(sample) {}

  void add(std::string_view cell) {
    all_bracketed_ = all_bracketed_ && is_bracketed(cell);
    auto& cells = cell.find_first_of(";|, ") == std::string_view::npos ? single_ : marked_;
    if (cells.size() < sample_ && cell.size() <= 256 && !cells.contains(cell)) cells.emplace(cell);
    is_empty_ = false;
  }

  Answer answer() const {
    if (all_bracketed_ && !is_empty_) return {in_brackets};
    for (const char mark : {';', '|', ',', ' '}) {
      if (const Answer found = answer_for(mark); found.separator != 0) return found;
    }
    return {};
  }

 private:
  /// It is sure of lists of whole numbers, and of lists whose items come in different places, which
  /// the parts of a name do not.
  Answer answer_for(char mark) const {
    std::set<std::string_view> alone(single_.begin(), single_.end());
    std::set<std::string_view> first;
    std::set<std::string_view> later;
    std::vector<std::string_view> items;
    std::string example;
    std::size_t longest = 0;
    for (const std::string& cell : marked_) {
      split_cell(cell, mark, items);
      if (items.empty()) continue;
      (items.size() == 1 ? alone : first).insert(items[0]);
      later.insert(items.begin() + 1, items.end());
      if (items.size() > 1) example = cell;
      longest = std::max(longest, items.size());
    }
    if (later.empty()) return {};
    const auto is_whole = [](std::string_view item) { return parse_whole(item).has_value(); };
    const auto is_alone = [&](std::string_view item) { return alone.contains(item); };
    const auto is_first = [&](std::string_view item) { return first.contains(item); };
    // `1,5` may be one number.
    if (std::ranges::all_of(first, is_whole) && std::ranges::all_of(later, is_whole))
      return {mark, mark != ',' || longest > 2, example};
    if (mark == ' ') return {};
    if (std::ranges::any_of(later, is_first)) return {mark};
    if (std::ranges::any_of(later, is_alone)) return {mark, mark != ',', example};
    if (mark == ',' && std::ranges::none_of(first, is_alone)) return {};
    return {mark, false, example};
  }

  std::size_t sample_;
  std::set<std::string, std::less<>> single_;
  std::set<std::string, std::less<>> marked_;
  bool all_bracketed_ = true;
  bool is_empty_ = true;
};

}  // namespace sagebrush::detail

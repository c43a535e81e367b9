#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/io/detail/blob.hpp"
#include "sagebrush/io/detail/scratch_file.hpp"

namespace sagebrush::detail {

/// Appends the shortest spelling that reads back as the same number. A whole number gets all its
/// digits, since it may be an id, unless its type may have rounded it.
template <class Number>
void append_number(Number value, std::string& out) {
  std::array<char, 32> digits{};
  char* const first = digits.data();
  char* const last = first + digits.size();
  if constexpr (std::floating_point<Number>) {
    constexpr auto exact =
        static_cast<Number>(std::int64_t{1} << std::numeric_limits<Number>::digits);
    if (value == std::floor(value)) {
      out.append(first, std::abs(value) <= exact
                            ? std::to_chars(first, last, static_cast<std::int64_t>(value)).ptr
                            : std::to_chars(first, last, value, std::chars_format::scientific).ptr);
      return;
    }
  }
  out.append(first, std::to_chars(first, last, value).ptr);
}

/// Takes the rows of a Parquet, JSON or XML file, and keeps them in a scratch file as plain CSV
/// with one line for each row. So the rules for tables of text serve every format.
///
///     const std::size_t id = writer.column("id");
///     writer.set(id, "ann");
///     writer.end_row();
class TableWriter {
 public:
  static constexpr std::size_t most_columns = 1U << 20U;

  /// `origin` is the file that messages name.
  TableWriter(std::filesystem::path origin, const std::filesystem::path& scratch)
      : origin_(std::move(origin)), file_(scratch_file(scratch)) {}

  /// Finds a column, or adds it. Earlier rows have no value in a new one.
  std::size_t column(std::string_view name) {
    if (const auto found = places_.find(name); found != places_.end()) {
      is_used_[found->second] = true;
      return found->second;
    }
    name_bytes_ += name.size();
    if (names_.size() == most_columns || name_bytes_ > MiB(16))
      fail(origin_, ": it has too many columns; give each row the same keys, or save an array");
    places_.emplace(name, names_.size());
    names_.emplace_back(name);
    cells_.emplace_back();
    is_used_.push_back(true);
    return names_.size() - 1;
  }

  /// A list is one cell, such as "[0.5, 2]" or "['red', 'blue']". A cell that is not set is
  /// missing.
  void set(std::size_t column, std::string_view words) {
    std::string& cell = start(column);
    cell += '"';
    for (const char c : words) {
      if (c == '"') cell += c;
      cell += c == '\n' || c == '\r' || c == '\0' ? ' ' : c;
    }
    cell += '"';
  }

  template <class Number>
  void set_number(std::size_t column, Number value) {
    append_number(value, start(column));
  }

  void end_row() {
    // A line of commas alone would be skipped as blank.
    if (used_ == 0) pending_ += "\"\"";
    for (std::size_t i = 0; i < used_; ++i) {
      if (i != 0) pending_ += ',';
      pending_ += cells_[i];
      cells_[i].clear();
    }
    pending_ += '\n';
    used_ = 0;
    if (pending_.size() >= KiB(256)) flush();
  }

  const std::vector<std::string>& names() const { return names_; }

  /// The columns that were asked for since the last call, which are those of one part.
  std::set<std::string> take_used_names() {
    std::set<std::string> used;
    for (std::size_t i = 0; i < names_.size(); ++i) {
      if (is_used_[i]) used.insert(names_[i]);
    }
    is_used_.assign(names_.size(), false);
    return used;
  }

  /// Returns the rows. Call it once.
  Blob finish() {
    flush();
    const Blob rows(std::move(file_));
    return {origin_, rows.size(),
            [rows](std::size_t at, std::span<std::byte> out) { rows.read(at, out); }};
  }

 private:
  std::string& start(std::size_t column) {
    used_ = std::max(used_, column + 1);
    cells_[column].clear();
    return cells_[column];
  }

  void flush() {
    file_.write(written_, std::as_bytes(std::span(pending_)));
    written_ += pending_.size();
    pending_.clear();
  }

  std::filesystem::path origin_;
  File file_;
  std::map<std::string, std::size_t, std::less<>> places_;
  std::vector<std::string> names_;
  std::vector<bool> is_used_;
  std::size_t name_bytes_ = 0;
  std::vector<std::string> cells_;
  std::size_t used_ = 0;  ///< One more than the last column that this row has set.
  std::string pending_;
  std::size_t written_ = 0;
};

}  // namespace sagebrush::detail

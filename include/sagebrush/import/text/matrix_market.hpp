#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/import/text/fields.hpp"
#include "sagebrush/import/text/lines.hpp"

namespace sagebrush::detail {

/// Hears an entry of a matrix. Rows and columns count from 0.
using EntryVisitor = FunctionRef<void(std::size_t row, std::size_t column, double value)>;

/// Reads a real, integer or pattern matrix in NIST's MatrixMarket format, sparse or dense.
class MatrixMarket {
 public:
  static bool recognises(const TextFile& file) {
    std::string_view line;
    Lines lines(file);
    return lines.next(line) && line.starts_with('%') &&
           folded(line.substr(0, 40)).starts_with("matrixmarket");
  }

  explicit MatrixMarket(const TextFile& file) : lines_(file) {
    read_banner();
    std::string_view line;
    if (!next(line)) lines_.refuse("is the last, and no size came; copy the file again");
    rows_ = take_count(line);
    columns_ = take_count(line);
    entries_ = dense_ ? saturating_mul(rows_, columns_) : take_count(line);
    if (!trimmed(line).empty()) lines_.refuse("has more than the matrix's size; mend it");
    if (mirror_ != 0 && rows_ != columns_)
      lines_.refuse("gives a symmetric matrix that is not square; mend it");
    if (dense_ && mirror_ != 0) entries_ = ((entries_ - rows_) / 2) + (mirror_ > 0 ? rows_ : 0);
  }

  const Lines& lines() const { return lines_; }
  std::size_t rows() const { return rows_; }
  std::size_t columns() const { return columns_; }
  bool has_values() const { return !pattern_; }

  /// Visits both halves of a symmetric matrix, and none of a dense one's zeros. Call it once.
  void scan(EntryVisitor visit) {
    std::size_t row = first_row_of(0);
    std::size_t column = 0;
    std::size_t done = 0;
    for (std::string_view line; next(line); ++done) {
      if (done == entries_)
        lines_.refuse("is past the ", entries_, " entries that the header gives; mend its count");
      if (!dense_) {
        row = take_index(line, rows_);
        column = take_index(line, columns_);
      }
      const double value = pattern_ ? 1 : take_value(line);
      if (!trimmed(line).empty())
        lines_.refuse("has more numbers than the banner's kind of matrix; mend one of the two");
      if (!dense_ || value != 0) {
        visit(row, column, value);
        if (mirror_ != 0 && row != column) visit(column, row, mirror_ * value);
      }
      if (dense_ && ++row == rows_) row = first_row_of(++column);
    }
    if (done < entries_) {
      fail(lines_.path(), ": the header gives ", entries_, " entries, but the file ends after ",
           done, "; copy it again");
    }
  }

 private:
  /// A dense matrix goes column by column, and leaves out what its symmetry gives.
  std::size_t first_row_of(std::size_t column) const {
    if (mirror_ == 0) return 0;
    return mirror_ < 0 ? column + 1 : column;
  }

  void read_banner() {
    std::string_view line;
    lines_.next(line);
    while (line.starts_with('%')) line.remove_prefix(1);
    const auto take = [&](std::initializer_list<std::string_view> allowed, const char* cure) {
      const std::string_view word = take_word(line);
      std::string plain = folded(word);
      if (!is_among(plain, allowed))
        lines_.refuse("has ", in_quotes(word), " in its MatrixMarket banner; ", cure);
      return plain;
    };
    take({"matrixmarket"}, "start it with %%MatrixMarket");
    take({"matrix"}, "give a matrix");
    dense_ = take({"coordinate", "array"}, "give a coordinate or an array matrix") == "array";
    pattern_ = take({"real", "double", "integer", "unsignedinteger", dense_ ? "real" : "pattern"},
                    "give a real, integer or pattern matrix") == "pattern";
    const std::string symmetry = take({"general", "symmetric", "skewsymmetric", "hermitian"},
                                      "give a general, symmetric or skew-symmetric matrix");
    if (symmetry != "general") mirror_ = symmetry == "skewsymmetric" ? -1 : 1;
  }

  bool next(std::string_view& line) {
    while (lines_.next(line)) {
      line = trimmed(line);
      if (!line.empty() && line[0] != '%') return true;
    }
    return false;
  }

  std::size_t take_count(std::string_view& line) const {
    const std::string_view word = take_word(line);
    const std::optional<std::size_t> count = parse_digits<std::size_t>(word);
    if (!count) lines_.refuse("has ", in_quotes(word), " where a whole number belongs; mend it");
    return *count;
  }

  std::size_t take_index(std::string_view& line, std::size_t extent) const {
    const std::size_t index = take_count(line);
    if (index == 0 || index > extent)
      lines_.refuse("has the index ", index, ", outside 1 to ", extent, "; mend it, or the size");
    return index - 1;
  }

  double take_value(std::string_view& line) const {
    const std::string_view word = take_word(line);
    const std::optional<double> value = parse_number(word);
    if (!value) lines_.refuse("has ", in_quotes(word), " where a value belongs; mend it");
    return *value;
  }

  Lines lines_;
  bool dense_ = false;
  bool pattern_ = false;
  int mirror_ = 0;  ///< The factor between an entry and the one across the diagonal.
  std::size_t rows_ = 0;
  std::size_t columns_ = 0;
  std::size_t entries_ = 0;
};

}  // namespace sagebrush::detail

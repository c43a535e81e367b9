#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/import/nodes/categories.hpp"
#include "sagebrush/import/nodes/column_precision.hpp"
#include "sagebrush/import/nodes/node_table.hpp"

namespace sagebrush::detail {

/// What the first rows show of a column whose cells may be lists of numbers.
struct ListProfile {
  /// For all columns at once, since a table may be wide.
  static std::vector<ListProfile> of(const Table& table) {
    std::vector<ListProfile> columns(table.width());
    std::vector<double> numbers;
    table.for_each_sampled([&](Fields fields) {
      for (std::size_t i = 0; i < std::min(fields.size(), columns.size()); ++i)
        columns[i].add(fields[i], numbers);
    });
    return columns;
  }

  bool is_lists() const { return has_list && !has_word; }
  bool is_words() const { return has_word && !has_number; }

  std::uint32_t length = 0;  ///< Of the first cell.
  bool has_list = false;
  bool has_word = false;
  bool has_number = false;
  bool has_lengths = false;    ///< Several.
  bool may_be_indices = true;  ///< All are whole numbers from 0 on.
  bool has_repeats = false;    ///< Within a cell.

 private:
  void add(std::string_view cell, std::vector<double>& numbers) {
    const FieldKind kind = kind_of(cell);
    has_number = has_number || kind == FieldKind::number;
    if (kind != FieldKind::text) return;
    if (!parse_vector(cell, numbers)) {
      has_word = true;
      return;
    }
    has_lengths = has_lengths || (has_list && numbers.size() != length);
    if (!has_list) length = static_cast<std::uint32_t>(numbers.size());
    has_list = has_list || is_bracketed(cell) || (numbers.size() > 1 && !is_grouped_number(cell));
    const auto is_index = [](double x) { return x >= 0 && x == std::floor(x); };
    may_be_indices = may_be_indices && std::ranges::all_of(numbers, is_index) &&
                     cell.find('.') == std::string_view::npos;
    if (!may_be_indices) return;
    std::ranges::sort(numbers);
    has_repeats = has_repeats || std::ranges::adjacent_find(numbers) != numbers.end();
  }
};

/// Turns some columns of a table's row into float32 features. A column may hold a number, a vector,
/// or categories, each of which gets a channel.
class FeatureColumns {
 public:
  /// `flag` is "--features" or "--edge-features". `categorical` are among `columns`.
  FeatureColumns(Intake& intake, Table& table, std::string flag,
                 const std::vector<std::size_t>& columns,
                 const std::vector<std::size_t>& categorical = {})
      : intake_(intake), table_(table), flag_(std::move(flag)), lists_(ListProfile::of(table)) {
    const std::optional<char> given = table.format().separator;
    const std::vector<char> separators = given ? std::vector<char>(categorical.size(), *given)
                                               : find_separators(table, categorical, flag_);
    std::map<std::size_t, char> separator_of;
    for (std::size_t i = 0; i < categorical.size(); ++i)
      separator_of[categorical[i]] = separators[i];
    for (const std::size_t index : columns) {
      table.check_readable(index);
      Column& column = columns_.emplace_back(Column{index});
      column.has_indices = !separator_of.contains(index) && has_indices(index, columns.size());
      if (column.has_indices || separator_of.contains(index)) {
        column.separator = column.has_indices ? in_brackets : separator_of[index];
        column.categories = std::make_unique<Categories>(intake, table, categorical.size() + 1);
      } else if (lists_[index].is_lists()) {
        column.is_vector = true;
        column.width = lists_[index].length;
      }
    }
    const std::size_t rows = find_categories();
    std::size_t width = 0;
    for (Column& column : columns_) column.start = std::exchange(width, width + column.width);
    if (width != columns.size()) check_dense_size(intake, table, rows, width);
    row_.resize(width);
    precisions_.resize(width);
  }

  std::size_t width() const { return row_.size(); }

  /// Such as "age", "embedding[0]" and "region=north". A table of numbers without a header has
  /// none.
  std::vector<std::string> names() const {
    std::vector<std::size_t> indices;
    indices.reserve(columns_.size());
    for (const Column& column : columns_) indices.push_back(column.index);
    const std::vector<std::string> stems = column_names(table_, indices);
    std::vector<std::string> names;
    const auto is_categorical = [](const Column& column) { return column.categories != nullptr; };
    if (stems.empty() && std::ranges::none_of(columns_, is_categorical)) return names;
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      const Column& column = columns_[i];
      const std::string stem = stems.empty() ? text(column.index + 1) : stems[i];
      if (column.categories) column.categories->append_names(stem + "=", names);
      for (std::size_t j = 0; j < column.width && !column.categories; ++j)
        names.push_back(column.is_vector ? text(stem, "[", j, "]") : stem);
    }
    return names;
  }

  /// Of the table's current row.
  std::span<const float> read_row() {
    for (const Column& column : columns_) {
      const std::string_view field = table_[column.index];
      if (column.categories) {
        std::fill_n(row_.data() + column.start, column.width, 0.0F);
        for_each_item(column, [&](const Name& name) {
          row_[column.start + column.categories->place(name)] = 1;
        });
      } else if (column.is_vector) {
        read_vector(column, field);
      } else {
        read_number(column, field);
      }
    }
    return row_;
  }

  /// After the last row.
  void report() const {
    if (filled_ != 0) {
      intake_.job.note(table_.path(), ": ", filled_, " values that were missing or not finite ",
                       "were filled in, the first in ", first_filled_);
    }
    warn_of_rounding();
  }

 private:
  struct Column {
    std::size_t index;
    std::size_t start = 0;  ///< Of its features in a row.
    std::size_t width = 1;
    bool is_vector = false;
    bool has_indices = false;
    char separator = 0;
    std::unique_ptr<Categories> categories{};
  };

  DType stored_type() const {
    return flag_ == "--features" ? intake_.job.options.dtype.value_or(DType::float32)
                                 : DType::float32;
  }

  /// JSON maps are as often lists of the features that are 1 as they are vectors.
  bool has_indices(std::size_t index, std::size_t columns) const {
    const ListProfile& lists = lists_[index];
    if (flag_ != "--features") return false;
    const FeatureFormat format = intake_.sources.feature_format;
    if (format == FeatureFormat::indices) return lists.is_lists() || columns == 1;
    if (format == FeatureFormat::table || !table_.conversion().is_map || columns != 1 ||
        !lists.is_lists() || !lists.may_be_indices)
      return false;
    if (lists.has_lengths || lists.has_repeats) return lists.has_lengths;
    fail(table_.path(), ": its lists could be vectors, or could name the features that are 1; say ",
         "which with --features-format table or indices");
  }

  template <class Visit>
  void for_each_item(const Column& column, Visit visit) {
    if (is_missing(table_[column.index])) return;
    split_cell(table_[column.index], column.separator, items_);
    for (const std::string_view item : items_) visit(table_.name(item, "category"));
  }

  /// Returns the number of rows, or 0 if no column has categories.
  std::size_t find_categories() {
    std::vector<Column*> categorical;
    for (Column& column : columns_) {
      if (column.categories) categorical.push_back(&column);
    }
    if (categorical.empty()) return 0;
    std::size_t rows = 0;
    std::size_t missing = 0;
    std::string example;
    for (table_.rewind(); table_.next(); ++rows) {
      for (const Column* column : categorical) {
        for_each_item(*column, [&](const Name& name) { column->categories->add(name); });
        if (is_missing(table_[column->index]) && missing++ == 0)
          example = in_quotes(table_[column->index]);
      }
    }
    std::size_t width = 0;
    for (Column* column : categorical) {
      column->categories->close(column->has_indices);
      width += column->width = column->categories->size();
    }
    intake_.job.note(table_.path(), ": ", table_.describe(categorical[0]->index),
                     categorical.size() == 1 ? "" : text(" and ", categorical.size() - 1, " more"),
                     " became ", width, " features that are 0 or 1",
                     missing == 0
                         ? ""
                         : text("; ", missing, " missing values, such as ", example, ", set none"));
    return rows;
  }

  void read_number(const Column& column, std::string_view field) {
    std::optional<double> number = table_.number(field);
    if (const std::optional<bool> truth = number ? std::nullopt : parse_truth(field))
      number = *truth ? 1 : 0;
    if (!number && !is_missing(field)) refuse_word(column, field);
    store(column, column.start, number.value_or(NAN));
  }

  void read_vector(const Column& column, std::string_view field) {
    if (is_missing(field)) {
      numbers_.assign(column.width, NAN);
    } else if (!parse_vector(field, numbers_)) {
      refuse_word(column, field);
    }
    if (numbers_.size() != column.width) {
      table_.refuse(
          "has ", numbers_.size(), " numbers in ", table_.describe(column.index),
          ", and an earlier row has ", column.width, "; give every vector the same length",
          flag_ == "--features" && lists_[column.index].may_be_indices
              ? ", or say that they name the features that are 1 (--features-format indices)"
              : "");
    }
    for (std::size_t i = 0; i < column.width; ++i) store(column, column.start + i, numbers_[i]);
  }

  void store(const Column& column, std::size_t at, double number) {
    row_[at] = static_cast<float>(number);
    if (std::isfinite(row_[at])) {
      precisions_[at].add(number, stored_type_);
      return;
    }
    const std::optional<float>& fill = intake_.job.options.fill;
    if (!fill) {
      const std::string_view field = table_[column.index];
      table_.refuse("has ", field.empty() ? "nothing" : in_quotes(field), " in ",
                    table_.describe(column.index), ", where a finite float32 belongs; mend it, or ",
                    "give such features a value (--fill 0)");
    }
    if (filled_++ == 0) first_filled_ = table_.place();
    row_[at] = *fill;
  }

  /// Words that all differ, such as titles, would get a feature for each node.
  std::string advice_to_leave_out(const Column& column) const {
    const auto is_free_text = [&](const Column& other) {
      return !other.categories && lists_[other.index].is_words() &&
             table_.layout().rows.size() >= 4 && has_no_repeats(table_, other.index);
    };
    constexpr std::size_t most_named = 20;
    if (!is_free_text(column) || columns_.size() > most_named) return {};
    std::string kept;
    std::string words;
    for (const Column& other : columns_) {
      if (is_free_text(other)) continue;
      kept += text(kept.empty() ? "" : ",", table_.key(other.index));
      if (other.categories || lists_[other.index].is_words())
        words += text(words.empty() ? " --features-categorical " : ",", table_.key(other.index));
    }
    return kept.empty() ? "" : text("leave it out (--features-columns ", kept, words, "), ");
  }

  [[noreturn]] void refuse_word(const Column& column, std::string_view field) const {
    std::string cure =
        text("mend it, or give the layout (", flag_, "-columns, ", flag_, "-decimal)");
    if (field.find("...") != std::string_view::npos) {
      cure = "NumPy has shortened it, so save the vectors as an array, or as lists (.tolist())";
    } else if (flag_ == "--features" && lists_[column.index].is_words()) {
      std::string words;
      for (const Column& other : columns_) {
        if (other.categories || other.index == column.index || lists_[other.index].is_words())
          words += text(words.empty() ? "" : ",", table_.key(other.index));
      }
      cure =
          text(advice_to_leave_out(column), "make one-hot features of it (--features-categorical ",
               words, "), take it as the labels (--labels-columns ", table_.key(column.index),
               table_.graph_column
                   ? ""
                   : ") or as the ids of graphs (--graphs-columns " + table_.key(column.index),
               "), or name the columns to read (--features-columns, --features-id",
               table_.is_graph() ? ", --features none)" : ")");
    }
    table_.refuse("has ", in_quotes(field), " in ", table_.describe(column.index),
                  ", which is no number; ", cure);
  }

  void warn_of_rounding() const {
    const auto is_lost = [&](const ColumnPrecision& values) {
      return values.is_lost(stored_type_);
    };
    const auto first = std::ranges::find_if(precisions_, is_lost);
    if (first == precisions_.end()) return;
    const auto more = std::count_if(first + 1, precisions_.end(), is_lost);
    const auto at = static_cast<std::size_t>(first - precisions_.begin());
    const Column& column = *(std::ranges::upper_bound(columns_, at, {}, &Column::start) - 1);
    intake_.job.warn(table_.path(), ": the values in ", table_.describe(column.index),
                     " lie within ", first->span(), " of each other near ", first->least(),
                     ", and are rounded by up to ", first->error(stored_type_),
                     " when they are stored",
                     more == 0 ? "" : text(" (and so in ", more, " more columns)"),
                     "; subtract a fixed base from them",
                     size_of(stored_type_) < sizeof(float) ? ", or store float32" : "");
  }

  Intake& intake_;
  Table& table_;
  std::string flag_;
  DType stored_type_ = stored_type();
  std::vector<ListProfile> lists_;  ///< For each column of the table.
  std::vector<Column> columns_;

  std::vector<float> row_;
  std::vector<ColumnPrecision> precisions_;
  std::vector<double> numbers_;
  std::vector<std::string_view> items_;
  std::size_t filled_ = 0;
  std::string first_filled_;
};

}  // namespace sagebrush::detail

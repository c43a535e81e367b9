#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "sagebrush/import/detail/intake.hpp"
#include "sagebrush/import/text/cells.hpp"

namespace sagebrush::detail {

/// The distinct values of a column, such as classes or regions, numbered in sorted order.
class Categories {
 public:
  static constexpr std::size_t most = Splitter::most_columns;

  /// It shares an eighth of the budget with the others of `columns`.
  Categories(const Intake& intake, const Table& table, std::size_t columns = 1)
      : names_(table.path(), std::clamp(intake.room() / 8 / columns, KiB(4), MiB(256))) {}

  void add(const Name& name) {
    names_.add(name);
    are_indices_ =
        are_indices_ && name.is_number() && name.number >= 0 && name.number < std::int64_t{most};
    if (are_indices_) end_ = std::max(end_, static_cast<std::size_t>(name.number) + 1);
  }

  /// With `as_indices`, small whole numbers are their own places, whether or not all of them occur.
  void close(bool as_indices) {
    are_indices_ = are_indices_ && as_indices;
    order_ = names_.sorted();
    names_.number(order_);
  }

  std::size_t size() const { return are_indices_ ? end_ : order_.size(); }

  /// For a name that was added.
  std::size_t place(const Name& name) const {
    return are_indices_ ? static_cast<std::size_t>(name.number)
                        : names_.number_of(names_.find(name));
  }

  void append_names(const std::string& prefix, std::vector<std::string>& names) const {
    for (std::size_t i = 0; i < size(); ++i)
      names.push_back(prefix + (are_indices_ ? text(i) : names_.name(order_[i]).spelling()));
  }

 private:
  IdTable names_;
  std::vector<IdTable::Code> order_;
  bool are_indices_ = true;
  std::size_t end_ = 0;
};

/// For each column, what parts the items in its cells, or 0 if each cell is one. `flag` is such as
/// "--labels".
inline std::vector<char> find_separators(Table& table, const std::vector<std::size_t>& columns,
                                         const std::string& flag) {
  if (columns.empty()) return {};
  std::vector<SeparatorFinder> finders(
      columns.size(), SeparatorFinder(std::max<std::size_t>(1024 / columns.size(), 16)));
  for (table.rewind(); table.next();) {
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (!is_missing(table[columns[i]])) finders[i].add(table[columns[i]]);
    }
  }
  std::vector<char> separators;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const SeparatorFinder::Answer answer = finders[i].answer();
    separators.push_back(answer.separator);
    if (answer.is_sure) continue;
    fail(table.path(), ": ", in_quotes(answer.example), " in ", table.describe(columns[i]),
         " could be one name or several; say which with ", flag, "-separator none or ", flag,
         "-separator '", std::string(1, answer.separator), "'");
  }
  return separators;
}

/// Throws unless a table of `rows` by `width` float32 values can be kept.
inline void check_dense_size(const Intake& intake, const Table& table, std::size_t rows,
                             std::size_t width) {
  if (width == 0 || width > Categories::most) {
    fail(table.path(), ": it makes ", width, " features, and a table may have from 1 to ",
         Categories::most, "; check its columns, or save an array");
  }
  intake.need(width * 100, table.path(), "its features and their names");
  check_scratch(intake.job.scratch, saturating_mul(rows, width * sizeof(float)),
                text("a table of ", rows, " rows by ", width, " features"));
}

}  // namespace sagebrush::detail

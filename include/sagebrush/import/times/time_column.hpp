#pragma once

// Recognises and reads times, in a column of a table or in an array.

#include <algorithm>
#include <array>
#include <bitset>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/import/sources.hpp"
#include "sagebrush/import/text/dates.hpp"
#include "sagebrush/import/text/table.hpp"
#include "sagebrush/io/formats/array.hpp"

namespace sagebrush::detail {

inline constexpr double always_there = -std::numeric_limits<double>::infinity();

/// Such as `timestamp` and `created_at`.
inline bool names_times(std::string_view name) {
  const std::string word = folded(name);
  const auto ends = [&](std::string_view end) { return name.ends_with(end); };
  return is_among(word, {"time", "times", "ts", "date", "datetime", "unixtime", "year"}) ||
         word.ends_with("timestamp") ||
         std::ranges::any_of(std::array{"_time", "_date", "_at", "Time", "Date"}, ends);
}

/// What the header and the first rows suggest of a column.
struct TimeProfile {
  /// For all columns at once, since a table may be wide.
  static std::vector<TimeProfile> of(const Table& table) {
    std::vector<TimeProfile> columns(table.width());
    const std::vector<std::string>& names = table.layout().names;
    for (std::size_t i = 0; i < std::min(names.size(), columns.size()); ++i)
      columns[i].is_named = names_times(names[i]);
    table.for_each_sampled([&](Fields fields) {
      for (std::size_t i = 0; i < std::min(fields.size(), columns.size()); ++i)
        columns[i].add(fields[i]);
    });
    return columns;
  }

  bool has_dates() const { return has_cell && all_dates; }

  /// Whether the numbers are as large as seconds since 1970 are.
  bool has_large_numbers() const { return has_cell && all_large; }
  bool is_likely() const { return has_dates() || (is_named && has_large_numbers()); }
  bool is_possible() const { return has_dates() || is_named; }

  bool is_named = false;
  bool has_cell = false;
  bool all_dates = true;
  bool all_large = true;

 private:
  void add(std::string_view cell) {
    if ((!all_dates && !all_large) || is_missing(cell)) return;
    has_cell = true;
    all_dates = all_dates && is_date(cell);
    all_large = all_large && parse_number(cell).value_or(0) >= 1e8;
  }
};

/// Reads a column of numbers or of dates. The whole column decides what `01/02/2020` means.
class TimeColumn {
 public:
  /// Moves the table to each row in turn, and passes on where its time goes.
  using EachRow = FunctionRef<void(FunctionRef<void(std::size_t)>)>;

  TimeColumn(Table& table, std::size_t column, DateOrder order) : table_(table), column_(column) {
    table.check_readable(column);
    if (order != DateOrder::automatic) orders_ = 1U << (static_cast<unsigned>(order) - 1);
  }

  void read(EachRow each_row, std::span<double> times) {
    const auto store = [&](std::size_t row) { times[row] = time_in(table_[column_]); };
    each_row(store);
    if (doubtful_.empty()) return;
    if (orders_.count() > 1) {
      fail(table_.path(), ": ", table_.describe(column_), " has dates such as ", doubtful_,
           ", and none shows which number is the day; say which comes first with --dates "
           "day-first, month-first or year-first");
    }
    each_row(store);
  }

  /// After read(), for the summary.
  std::string description() const {
    constexpr std::array orders = {", as dates with the day first",
                                   ", as dates with the month first",
                                   ", as dates with the year first"};
    std::string words = text(table_.path(), ": ", table_.describe(column_), " has the times");
    for (std::size_t i = 0; i < orders.size() && has_date_ && orders_.count() == 1; ++i) {
      if (orders_.test(i)) words += orders.at(i);
    }
    return words;
  }

 private:
  double time_in(std::string_view field) {
    if (is_missing(field)) refuse(field, "; fill it in, or write -inf for what is always there");
    const std::optional<double> number = table_.number(field);
    if (number == always_there) return always_there;
    if (number && !std::isfinite(*number)) refuse(field, "; give a finite time");
    if (number && looks_rounded(field))
      refuse(field, ", which has lost its last digits; save the column as whole numbers");
    const double time = number ? *number : date_in(field);
    (number ? has_number_ : has_date_) = true;
    if (has_number_ && has_date_)
      refuse(field, ", which mixes numbers and dates; write all its times in one way");
    return time;
  }

  double date_in(std::string_view field) {
    const DateReadings readings = DateParser::parse(field);
    if (readings == DateReadings{}) {
      refuse(field,
             ", which is no number or date; write it as 2020-01-31 or 2020-01-31T12:00:00+01:00");
    }
    std::optional<double> time;
    for (std::size_t i = 0; i < readings.size(); ++i) {
      const std::optional<double>& reading = readings.at(i);
      if (!reading) orders_.reset(i);
      if (!orders_.test(i)) continue;
      if (time && time != reading && doubtful_.empty())
        doubtful_ = text(in_quotes(field), " in ", table_.place());
      time = reading;
    }
    if (time) return *time;
    refuse(field,
           ", whose day and month are not in the order of the other rows or of --dates; write all "
           "dates in one way");
  }

  [[noreturn]] void refuse(std::string_view field, const char* problem) const {
    table_.refuse("has ", field.empty() ? "nothing" : in_quotes(field), " for a time in ",
                  table_.describe(column_), problem);
  }

  Table& table_;
  std::size_t column_;
  std::bitset<3> orders_{7};  ///< Those of DateReadings that every date so far allows.
  std::string doubtful_;      ///< The first date that had several readings.
  bool has_number_ = false;
  bool has_date_ = false;
};

/// Throws unless an array is a list of `count` values. `item` is "edge" or "node".
inline void check_one_each(const Array& array, std::size_t count, const char* item) {
  const Extents& shape = array.shape();
  if (array.size() == count && std::ranges::count(shape, count) != 0) return;
  fail(array.path(), ": the shape is ", shape_text(shape), ", but there are ", count, " ", item,
       "s; give each one value");
}

inline void read_time_array(const Array& array, const char* item, std::span<double> times) {
  check_one_each(array, times.size(), item);
  array.read(0, times);
  const auto bad =
      std::ranges::find_if(times, [](double t) { return !std::isfinite(t) && t != always_there; });
  if (bad == times.end()) return;
  fail(array.path(), ": ", item, " ", bad - times.begin(), " has the time ", *bad,
       "; give a finite time, or -inf for what is always there");
}

}  // namespace sagebrush::detail

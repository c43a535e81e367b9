#pragma once

// Reads a date in its usual spellings, such as `2020-01-15T12:30:00Z`, `1/15/20 12:30` and
// `Wed, 15 Jan 2020`.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "sagebrush/import/text/fields.hpp"

namespace sagebrush::detail {

/// Seconds since 1970 in UTC, if the date is day first, month first or year first. A spelling that
/// leaves no doubt has the same three.
using DateReadings = std::array<std::optional<double>, 3>;

class DateParser {
 public:
  /// No reading if `field` is no date. One without a zone is in UTC.
  static DateReadings parse(std::string_view field) {
    DateParser parser(field);
    while (!parser.rest_.empty()) {
      if (!parser.take_token()) return {};
    }
    return parser.readings();
  }

 private:
  struct Number {
    int value = 0;
    std::size_t digits = 0;
  };

  explicit DateParser(std::string_view field) : rest_(field) {}

  bool take(char mark) {
    const bool is_there = rest_.starts_with(mark);
    if (is_there) rest_.remove_prefix(1);
    return is_there;
  }

  std::size_t digits() const {
    return std::min(rest_.find_first_not_of("0123456789"), rest_.size());
  }

  /// -1 unless so many digits follow.
  int take_digits(std::size_t count) {
    if (count == 0 || count > digits()) return -1;
    const int value = parse_digits<int>(rest_.substr(0, count)).value_or(-1);
    rest_.remove_prefix(count);
    return value;
  }

  bool take_token() {
    const char first = rest_[0];
    if (is_digit(first)) return take_number();
    if (hour_ >= 0 && (first == '+' || first == '-')) return take_offset();
    if (std::string_view(" ,-/.").find(first) != std::string_view::npos) return take(first);
    const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
    const std::string word =
        folded({rest_.begin(), std::find_if_not(rest_.begin(), rest_.end(), is_letter)});
    rest_.remove_prefix(word.size());
    return !word.empty() && take_word(word);
  }

  bool take_number() {
    const std::size_t length = digits();
    if (rest_.substr(length).starts_with(':')) return take_clock(length);
    if (length == 8 && count_ == 0) {
      numbers_ = {{{take_digits(4), 4}, {take_digits(2), 2}, {take_digits(2), 2}}};
      count_ = 3;
      return true;
    }
    if (length > 4 || count_ == numbers_.size()) return false;
    numbers_.at(count_++) = {take_digits(length), length};
    return true;
  }

  /// With colons, or without as in `T123000`.
  bool take_clock(std::size_t hour_digits) {
    if (hour_ >= 0 || hour_digits > 2) return false;
    hour_ = take_digits(hour_digits);
    const int minute = take(':') || digits() != 0 ? take_digits(2) : 0;
    const int second = take(':') || digits() != 0 ? take_digits(2) : 0;
    seconds_ += (60 * minute) + second;
    if (rest_.size() > 1 && is_digit(rest_[1]) && (take('.') || take(','))) {
      fraction_ = parse_number("0." + std::string(rest_.substr(0, digits()))).value_or(0);
      rest_.remove_prefix(digits());
    }
    return hour_ >= 0 && hour_ <= 24 && minute >= 0 && minute < 60 && second >= 0 && second <= 60;
  }

  bool take_offset() {
    const int sign = rest_[0] == '-' ? -1 : 1;
    rest_.remove_prefix(1);
    const int hours = take_digits(std::min<std::size_t>(digits(), 2));
    const int minutes = take(':') || digits() != 0 ? take_digits(2) : 0;
    seconds_ -= sign * 60 * ((60 * hours) + minutes);
    return hours >= 0 && hours <= 14 && minutes >= 0 && minutes < 60 && digits() == 0;
  }

  bool take_word(const std::string& word) {
    constexpr std::array<std::string_view, 19> names = {
        "january",   "february",  "march",   "april",    "may",      "june",   "july",
        "august",    "september", "october", "november", "december", "monday", "tuesday",
        "wednesday", "thursday",  "friday",  "saturday", "sunday"};
    if (word == "t") return take_clock(2);
    if (word == "am" || word == "pm") {
      if (hour_ < 1 || hour_ > 12) return false;
      hour_ = (hour_ % 12) + (word == "pm" ? 12 : 0);
      return true;
    }
    for (std::size_t i = 0; i < names.size() && word.size() >= 3; ++i) {
      if (!names.at(i).starts_with(word)) continue;
      if (i >= 12) return true;
      return std::exchange(month_, static_cast<int>(i) + 1) == 0;
    }
    return is_among(word, {"z", "utc", "gmt", "at", "st", "nd", "rd", "th"});
  }

  /// As in POSIX, the years 69 to 99 are of the last century.
  std::optional<double> seconds(Number year, int month, int day) const {
    if ((year.digits != 2 && year.digits != 4) || month > 12 || day > 31) return std::nullopt;
    if (year.digits == 2) year.value += year.value < 69 ? 2000 : 1900;
    const std::chrono::year_month_day date = std::chrono::year(year.value) / month / day;
    if (!date.ok()) return std::nullopt;
    const auto days = static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count());
    return (days * 86'400) + (std::max(hour_, 0) * 3600) + seconds_ + fraction_;
  }

  DateReadings readings() const {
    const auto [a, b, c] = numbers_;
    std::optional<double> only;
    if (month_ != 0) {
      if (count_ == 1 && a.digits == 4) only = seconds(a, month_, 1);
      if (count_ == 2)
        only = a.digits == 4 ? seconds(a, month_, b.value) : seconds(b, month_, a.value);
    } else if (a.digits == 4) {
      if (count_ == 3 || b.digits == 2) only = seconds(a, b.value, count_ == 3 ? c.value : 1);
    } else if (count_ == 3) {
      return {seconds(c, b.value, a.value), seconds(c, a.value, b.value),
              b.digits == 2 && c.digits == 2 ? seconds(a, b.value, c.value) : std::nullopt};
    }
    return {only, only, only};
  }

  std::string_view rest_;
  std::array<Number, 3> numbers_{};
  std::size_t count_ = 0;
  int month_ = 0;    ///< If it is a word.
  int hour_ = -1;    ///< Until there is a clock.
  int seconds_ = 0;  ///< Past the hour, less the zone's offset.
  double fraction_ = 0;
};

inline bool is_date(std::string_view field) {
  return DateParser::parse(field) != DateReadings{} && !parse_number(field);
}

}  // namespace sagebrush::detail

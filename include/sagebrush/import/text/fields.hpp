#pragma once

// What the text between two delimiters stands for.

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

#include "sagebrush/core/error.hpp"
#include "sagebrush/import/text/unicode.hpp"

namespace sagebrush::detail {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_blank(char c) { return c == ' ' || c == '\t'; }

constexpr std::string_view trimmed(std::string_view field) {
  while (!field.empty() && is_blank(field.front())) field.remove_prefix(1);
  while (!field.empty() && is_blank(field.back())) field.remove_suffix(1);
  return field;
}

/// Takes the first word off a line. Empty if there is none.
constexpr std::string_view take_word(std::string_view& line) {
  line = trimmed(line);
  std::size_t length = 0;
  while (length < line.size() && !is_blank(line[length])) ++length;
  const std::string_view word = line.substr(0, length);
  line.remove_prefix(length);
  return word;
}

/// In lower case, and without spaces and punctuation: "Node_ID" is "nodeid".
inline std::string folded(std::string_view name) {
  std::string out;
  for (const char c : name) {
    if (c >= 'A' && c <= 'Z') out += static_cast<char>(c - 'A' + 'a');
    if ((c >= 'a' && c <= 'z') || is_digit(c) || (c & 0x80) != 0) out += c;
  }
  return out;
}

inline bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

/// As pandas, R, Excel and Weka write it.
inline bool is_missing(std::string_view field) {
  if (field.empty()) return true;
  return !is_digit(field.back()) &&
         is_among(field, {"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "-nan", "NAN", "NULL",
                          "null", "None", "?"});
}

inline std::optional<bool> parse_truth(std::string_view field) {
  if (is_among(field, {"True", "true", "TRUE"})) return true;
  if (is_among(field, {"False", "false", "FALSE"})) return false;
  return std::nullopt;
}

/// Nothing unless all of the field is a number, whose decimal mark is `decimal`.
inline std::optional<double> parse_number(std::string_view field, char decimal = '.') {
  if (field.size() == 1 && is_digit(field[0])) return field[0] - '0';
  if (field.starts_with('+') && !field.starts_with("+-")) field.remove_prefix(1);
  if (field.empty()) return std::nullopt;
  std::string respelt;
  if (decimal != '.') {
    if (field.find('.') != std::string_view::npos) return std::nullopt;
    respelt = field;
    std::replace(respelt.begin(), respelt.end(), decimal, '.');
    field = respelt;
  }
  double value = 0;
  const auto [end, error] = std::from_chars(field.data(), field.data() + field.size(), value);
  if (end != field.data() + field.size()) return std::nullopt;
  if (error == std::errc()) return value;
  // Beyond a double's range, at one end or the other.
  const std::size_t exponent = field.find_first_of("eE");
  const bool tiny = exponent != std::string_view::npos
                        ? field[exponent + 1] == '-'
                        : field.find_first_of("123456789") > field.find('.');
  return tiny ? 0 : (field[0] == '-' ? -1 : 1) * std::numeric_limits<double>::infinity();
}

/// Digits, after a minus sign if T has one.
template <class T>
std::optional<T> parse_digits(std::string_view field) {
  T value = 0;
  const auto [end, error] = std::from_chars(field.data(), field.data() + field.size(), value);
  if (error != std::errc() || end != field.data() + field.size()) return std::nullopt;
  return value;
}

/// The whole number that an id spells, exactly: 3, +3, 3.0 and 3.000e+00 are all 3. Codes such as
/// 007 and 12e3 are not numbers.
inline std::optional<std::int64_t> parse_whole(std::string_view field, char decimal = '.') {
  constexpr std::size_t none = std::string_view::npos;
  const bool negative = field.starts_with('-');
  if (negative || field.starts_with('+')) field.remove_prefix(1);
  if (field.empty() || !is_digit(field[0]) || field.size() > 64) return std::nullopt;
  if (field.size() > 1 && field[0] == '0' && is_digit(field[1])) return std::nullopt;
  std::optional<std::int64_t> value = parse_digits<std::int64_t>(field);
  if (!value) {
    const std::size_t e = field.find_first_of("eE");
    const std::size_t mark = field.substr(0, e).find(decimal);
    std::string_view power = e == none ? "+0" : field.substr(e + 1);
    if (mark == none && power.find_first_of("+-") != 0) return std::nullopt;
    if (power.starts_with('+')) power.remove_prefix(1);
    const std::optional<std::int8_t> shift = parse_digits<std::int8_t>(power);
    if (!shift) return std::nullopt;
    std::string digits(field.substr(0, e));
    if (mark != none) digits.erase(mark, 1);
    const auto length = std::max<std::ptrdiff_t>(
        static_cast<std::ptrdiff_t>(std::min(mark, digits.size())) + *shift, 0);
    if (digits.find_first_not_of('0', static_cast<std::size_t>(length)) != none) return {};
    digits.resize(static_cast<std::size_t>(length), '0');
    value = parse_digits<std::int64_t>("0" + digits);
  }
  if (value && negative) return -*value;
  return value;
}

/// Whether a whole number is spelt as Excel and printf's %g shorten a long one: 1.23457E+11. R's
/// 1e+05 and 1.2e+07 are exact.
inline bool looks_rounded(std::string_view whole) {
  if (whole.size() < 8 || (whole[1] != '.' && whole[1] != ',')) return false;
  const std::size_t e = whole.find_first_of("eE");
  if (e == std::string_view::npos || e < 5 || whole[e - 1] == '0') return false;
  const std::size_t decimals = e - 2;
  return parse_number(whole.substr(e + 1)).value_or(0) > static_cast<double>(decimals);
}

enum class FieldKind : std::uint8_t { missing, number, text };

/// With either decimal mark. True and False are numbers.
inline FieldKind kind_of(std::string_view field) {
  if (is_missing(field)) return FieldKind::missing;
  const bool number = parse_number(field) || parse_number(field, ',') || parse_truth(field);
  return number ? FieldKind::number : FieldKind::text;
}

}  // namespace sagebrush::detail
